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

// renaming is [Renaming] for one segment.
func (s *Segment) renaming(rename func() error) error {
	s.indexMu.Lock()
	defer s.unlockIndex()
	s.index.release()
	installed, err := s.log.renaming(rename)
	if installed {
		s.index = nil
	}
	return err
}

// renaming reports whether rename has given the file its plain name. One that failed may
// have got as far as this file, so then it looks whether the old name is still there.
func (f *logFile) renaming(rename func() error) (installed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leavePool()

	err = rename()
	if f.installed() {
		return false, err
	}
	if err != nil {
		there, statErr := vfs.Exists(f.dir.FS, f.path())
		if there || statErr != nil {
			return false, err
		}
	}
	f.suffix.Store(new(segment.Log))
	return true, err
}
