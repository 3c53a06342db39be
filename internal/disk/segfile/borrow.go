package segfile

import (
	"sync"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// Borrow opens the log file anew, for a copy that must see the same bytes to its
// end however long it takes. Only [Dir.CloseBorrowed] closes it early.
func (s *Segment) Borrow() (file vfs.File, release func(), err error) {
	err = s.log.with(func(vfs.File) error {
		file, err = s.log.openAnew()
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	d := s.dir
	d.Pool.Reserve(1)
	closeFile := sync.OnceFunc(func() {
		vfs.CloseQuietly(file)
		d.Pool.Reserve(-1)
	})
	d.borrowed.Store(&closeFile, nil)
	if d.borrowsClosed.Load() {
		closeFile()
	}
	return file, func() {
		closeFile()
		d.borrowed.Delete(&closeFile)
	}, nil
}

// CloseBorrowed closes the files that are borrowed, and any that will be.
func (d *Dir) CloseBorrowed() {
	d.borrowsClosed.Store(true)
	for closeFile := range d.borrowed.Range {
		(*closeFile.(*func()))()
	}
}
