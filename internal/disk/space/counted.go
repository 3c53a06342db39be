package space

import (
	"io/fs"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// countedFS is a file system whose files are in a ledger, if there is one. Their
// writes are essential unless the caller says otherwise, and draw on no reserve.
type countedFS struct {
	vfs.FS
	ledger *ledger
}

func (s *Space) counted() countedFS { return countedFS{s.FS, s.ledger} }

func (c countedFS) Open(name string, mode vfs.Mode) (vfs.File, error) {
	if mode == vfs.Read {
		return c.FS.Open(name, mode)
	}
	f, err := c.openToWrite(name, mode)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (c countedFS) openToWrite(name string, mode vfs.Mode) (countedFile, error) {
	f, err := c.FS.Open(name, mode)
	if err != nil || c.ledger == nil {
		return countedFile{File: f}, err
	}
	size, err := c.ledger.entry(c.FS, name)
	if err != nil {
		vfs.CloseQuietly(f)
	}
	return countedFile{File: f, name: name, ledger: c.ledger, size: size}, err
}

func (c countedFS) Rename(from, to string) error {
	if c.ledger == nil {
		return c.FS.Rename(from, to)
	}
	return c.ledger.rename(c.FS, from, to)
}

func (c countedFS) Remove(name string) error {
	err := c.FS.Remove(name)
	if c.ledger != nil && vfs.IgnoreMissing(err) == nil {
		c.ledger.remove(name)
	}
	return err
}

type countedFile struct {
	vfs.File
	name   string
	ledger *ledger
	size   *int64 // no less than the file's; the ledger's lock guards it
}

// extend calls change, which may make the file reach as far as end.
func (f countedFile) extend(priority Priority, end int64, change func() error) error {
	if f.ledger == nil {
		return change()
	}
	if err := f.ledger.grow(f.size, end, priority); err != nil {
		return &fs.PathError{Op: "write", Path: f.name, Err: err}
	}
	err := change()
	if err != nil {
		f.ledger.resync(f.size, f.File)
	}
	return err
}

func (f countedFile) write(priority Priority, p []byte, off int64) (n int, err error) {
	err = f.extend(priority, off+int64(len(p)), func() (err error) {
		n, err = f.File.WriteAt(p, off)
		return err
	})
	return n, err
}

func (f countedFile) allocate(priority Priority, off, n int64) error {
	return f.extend(priority, off+n, func() error { return f.File.Allocate(off, n) })
}

func (f countedFile) WriteAt(p []byte, off int64) (int, error) { return f.write(Essential, p, off) }

func (f countedFile) Allocate(off, n int64) error { return f.allocate(Essential, off, n) }

func (f countedFile) Truncate(size int64) error {
	err := f.extend(Upkeep, size, func() error { return f.File.Truncate(size) })
	if f.ledger != nil {
		f.ledger.resync(f.size, f.File)
	}
	return err
}
