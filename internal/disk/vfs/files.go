package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
)

// ReadFile returns a file's first bytes, up to limit of them, and ignores the rest.
// It is for formats of a fixed size. A file that can grow needs [ReadWhole].
func ReadFile(fsys FS, name string, limit int64) ([]byte, error) {
	f, err := fsys.Open(name, Read)
	if err != nil {
		return nil, err
	}
	defer CloseQuietly(f)
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	return readStart(f, min(size, limit))
}

// With opens a file, calls use and closes it.
func With(fsys FS, name string, mode Mode, use func(File) error) error {
	f, err := fsys.Open(name, mode)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// Touch creates a file if it is missing.
func Touch(fsys FS, name string) error {
	return With(fsys, name, Create, func(File) error { return nil })
}

// SyncDir makes the names in a directory durable.
func SyncDir(fsys FS, dir string) error {
	d, err := fsys.OpenDir(dir)
	if err != nil {
		return err
	}
	defer CloseQuietly(d)
	return d.Sync()
}

// WriteTail writes data at off and makes it the end of the file.
func WriteTail(f File, data []byte, off int64) error {
	if _, err := f.WriteAt(data, off); err != nil {
		return err
	}
	end := off + int64(len(data))
	if size, err := f.Size(); err != nil || size == end {
		return err
	}
	return f.Truncate(end)
}

// ScratchSuffix ends the name under which [Replace] prepares a file.
const ScratchSuffix = ".tmp"

// Replace durably gives a file new contents. After a crash it holds the old
// ones or the new.
func Replace(fsys FS, name string, data []byte) error {
	temp := name + ScratchSuffix
	err := With(fsys, temp, Create, func(f File) error {
		if err := WriteTail(f, data, 0); err != nil {
			return err
		}
		return f.Sync()
	})
	if err == nil {
		err = fsys.Rename(temp, name)
	}
	if err != nil {
		_ = fsys.Remove(temp) // the next Replace overwrites it anyway
		return err
	}
	return SyncDir(fsys, filepath.Dir(name))
}

// MkdirAll creates dir and any missing parents. See [SyncParents].
func MkdirAll(fsys FS, dir string) error {
	err := fsys.Mkdir(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		err = MkdirAll(fsys, parent)
		if err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	if err != nil {
		if there, statErr := Exists(fsys, dir); !there {
			return errors.Join(err, statErr)
		}
	}
	return nil
}

// SyncParents makes the whole path to dir durable, whoever created it.
func SyncParents(fsys FS, dir string) error {
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		// A directory that we may not read, or nobody may write, is not new.
		if err := SyncDir(fsys, dir); err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
			return err
		}
	}
	return nil
}

// RemoveAll removes a directory, if it is there, and all in it. Links inside it
// are removed and not followed.
func RemoveAll(fsys FS, dir string) error {
	entries, err := fsys.List(dir)
	if err != nil {
		return IgnoreMissing(err)
	}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name)
		err = IgnoreMissing(fsys.Remove(path))
		if err != nil && e.IsDir {
			err = RemoveAll(fsys, path)
		}
		if err != nil {
			return err
		}
	}
	return fsys.Remove(dir)
}

// CloseQuietly closes something whose Close has nothing to report: a file that
// was only read, or one that is being given up after an error.
func CloseQuietly(c io.Closer) { _ = c.Close() }
