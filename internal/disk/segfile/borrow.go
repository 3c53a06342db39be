package segfile

import (
	"sync"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// Borrow opens the log file anew, for a copy that must see the same bytes to its
// end however long it takes. Only [Dir.Recall] cuts it short.
func (s *Segment) Borrow() (file vfs.File, release func(), err error) {
	if _, err := s.pin(); err != nil {
		return nil, nil, err
	}
	file, err = s.openLog()
	s.fileMu.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	d := s.dir
	d.Pool.Reserve(1)
	giveBack := sync.OnceFunc(func() {
		vfs.CloseQuietly(file)
		d.Pool.Reserve(-1)
	})
	d.lent.Store(&giveBack, nil)
	if d.recalled.Load() {
		giveBack()
	}
	return file, func() {
		giveBack()
		d.lent.Delete(&giveBack)
	}, nil
}

// Recall closes the files that are borrowed, and any that will be.
func (d *Dir) Recall() {
	d.recalled.Store(true)
	for giveBack := range d.lent.Range {
		(*giveBack.(*func()))()
	}
}
