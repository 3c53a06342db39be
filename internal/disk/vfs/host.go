package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/furrow/furrow/log/logerr"
)

// Host is the operating system's file system.
var Host FS = host{}

type host struct{ perm Perm }

var openFlags = [...]int{
	Read:      os.O_RDONLY,
	Write:     os.O_RDWR,
	Create:    os.O_RDWR | os.O_CREATE,
	CreateNew: os.O_RDWR | os.O_CREATE | os.O_EXCL,
}

func (h host) Open(name string, mode Mode) (File, error) {
	f, err := openFile(name, openFlags[mode], h.perm.file())
	if err != nil {
		return nil, classify(err)
	}
	return &hostFile{File: f, writable: mode != Read}, nil
}

func (host) SetModTime(name string, t time.Time) error {
	return classify(os.Chtimes(name, time.Time{}, t))
}

func (host) List(dir string) ([]Entry, error) {
	found, err := readDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, e := range found {
		entries[i] = Entry{Name: e.Name(), IsDir: e.IsDir()}
		if e.Type()&fs.ModeSymlink != 0 {
			info, err := os.Stat(filepath.Join(dir, e.Name()))
			entries[i].IsDir = err == nil && info.IsDir()
		}
	}
	return entries, nil
}

func (h host) Mkdir(name string) error { return classify(mkdir(name, h.perm.dir())) }

func (host) Rename(from, to string) error { return classify(rename(from, to)) }

func (host) Remove(name string) error { return remove(name) }

func (host) OpenDir(dir string) (Dir, error) {
	d, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	return hostDir{d}, nil
}

type hostDir struct{ *os.File }

func (host) MapWindow(dir string) int64 {
	if reservesSpace(dir) {
		return 256 << 10
	}
	return 0
}

type hostFile struct {
	*os.File
	writable bool
}

func (f *hostFile) WriteAt(p []byte, off int64) (int, error) {
	n, err := f.File.WriteAt(p, off)
	return n, classify(err)
}

func (f *hostFile) Truncate(size int64) error { return classify(f.File.Truncate(size)) }

// Size seeks, because after a stat Linux gives the next write a finer
// timestamp, and that costs the write an update of the inode.
func (f *hostFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

// control runs a system call on the descriptor, and names the file on failure.
func (f *hostFile) control(op string, call func(fd uintptr) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	if err := conn.Control(func(fd uintptr) { failure = call(fd) }); err != nil {
		return err
	}
	return f.failed(op, failure)
}

func (f *hostFile) failed(op string, err error) error {
	if err == nil {
		return nil
	}
	return classify(&fs.PathError{Op: op, Path: f.Name(), Err: err})
}

// classify makes every way of running out of space match logerr.ErrFull.
func classify(err error) error {
	if err == nil {
		return nil
	}
	for _, full := range fullErrors {
		if errors.Is(err, full) {
			return fullError{err}
		}
	}
	return err
}

type fullError struct{ cause error }

func (e fullError) Error() string { return e.cause.Error() }

func (e fullError) Unwrap() []error { return []error{logerr.ErrFull, e.cause} }
