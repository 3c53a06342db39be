package view

import (
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
)

// ListedAborts returns what the segments' .txnindex files list below an offset.
func ListedAborts(dir *segfile.Dir, below int64, segments ...*segfile.Segment) ([]sidefile.Abort, error) {
	var all []sidefile.Abort
	for _, seg := range segments {
		aborts, err := sidefile.ReadAborts(dir.FS, dir.File(seg.Base, sidefile.TxnIndexSuffix))
		if err != nil {
			return nil, err
		}
		for _, a := range aborts {
			if a.Marker < below {
				all = append(all, a)
			}
		}
	}
	return all, nil
}
