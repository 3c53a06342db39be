package segfile

import (
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// Renaming runs rename, which gives the segments' log files their plain names,
// while none of them is open, as Windows needs, and their readers wait.
func Renaming(segments []*Segment, rename func() error) error {
	if len(segments) == 0 {
		return rename()
	}
	return segments[0].renaming(func() error { return Renaming(segments[1:], rename) })
}

// renaming is [Renaming] for one segment. A failed rename may have got as far as
// this segment's log file, so then it looks whether the old name is still there.
func (s *Segment) renaming(rename func() error) error {
	s.indexMu.Lock()
	defer s.unlockIndex()
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	s.index.release()
	s.closeFile()

	err := rename()
	if s.installed() {
		return err
	}
	if err != nil {
		there, statErr := vfs.Exists(s.dir.FS, s.Path())
		if there || statErr != nil {
			return err
		}
	}
	s.suffix.Store(new(segment.Log))
	s.index = nil
	return err
}
