package segfile

import (
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// Renaming runs rename, which gives the segments' log files their plain names,
// while none of them is open, as Windows needs, and their readers wait.
func Renaming(segments []*Segment, rename func() error) error {
	for _, s := range segments {
		s.indexMu.Lock()
		defer s.indexMu.Unlock()
		s.fileMu.Lock()
		defer s.fileMu.Unlock()
		s.index.release()
		s.closeFile()
	}
	err := rename()
	for _, s := range segments {
		if s.installed() {
			continue
		}
		if err != nil {
			if there, statErr := vfs.Exists(s.dir.FS, s.Path()); there || statErr != nil {
				continue
			}
		}
		s.suffix.Store(new(segment.Log))
		s.index = nil
	}
	return err
}
