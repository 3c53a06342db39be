// Package vfs is the one seam between Furrow and the file system, mappings
// included, so that tests can put a simulated disk under the real engine.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
	"time"
)

// FS is a file system. Names are paths of the host. Errors match
// fs.ErrNotExist, fs.ErrExist and logerr.ErrFull where those apply.
// Implementations are safe for concurrent use.
type FS interface {
	Open(name string, mode Mode) (File, error)
	Stat(name string) (Info, error)

	// Identify says which file a name leads to, and how long it is. Unlike Stat,
	// it does not slow down the next write to that file.
	Identify(name string) (id FileID, size int64, err error)

	// SetModTime changes a file's modification time, until its next write.
	SetModTime(name string, t time.Time) error

	// List returns a directory's entries in name order.
	List(dir string) ([]Entry, error)

	// Mkdir, Rename, Remove and the creation of a file are durable only after
	// a sync of the parent directory.
	Mkdir(name string) error
	Rename(from, to string) error
	Remove(name string) error
	OpenDir(dir string) (Dir, error)

	// Lock creates the file and locks it against every other Lock, in this
	// process too. It fails at once with logerr.ErrLocked. The host's lock
	// covers the file's directory, and holds even if the file is removed.
	Lock(name string) (io.Closer, error)

	// Locked reports whether anybody holds that lock, and changes nothing.
	Locked(name string) (bool, error)

	// Free returns how many more bytes the disk that holds dir can take.
	Free(dir string) (int64, error)

	// MapWindow returns the smallest number of bytes worth preparing ahead of
	// writes to files in dir, by mapping or by zeroing them. It is 0 where files
	// are not overwritten in place, so that Allocate does not reserve space.
	MapWindow(dir string) int64
}

// Mode says how to open a file.
type Mode int

// The ways to open a file.
const (
	Read      Mode = iota // an existing file, for reading
	Write                 // an existing file, for reading and writing
	Create                // like Write, creating the file if it is missing
	CreateNew             // like Create, but fs.ErrExist if it is there
)

// Entry is a name in a directory. Links count as what they point to.
type Entry struct {
	Name  string
	IsDir bool
}

// Info describes a file.
type Info struct {
	Size    int64
	ModTime time.Time
	Inode   uint64 // tells a file from the one that it replaced; 0 if unknown
}

// File is an open file. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer

	// SyscallConn returns errors.ErrUnsupported if no descriptor is behind
	// the file.
	syscall.Conn

	Info() (Info, error)
	Size() (int64, error) // cheaper than Info
	Truncate(size int64) error

	// Allocate reserves space for n bytes at off, extends the file with zeros
	// to cover them, and changes no byte. It may be errors.ErrUnsupported.
	Allocate(off, n int64) error

	// Sync makes the file's bytes and size durable, those stored through a
	// mapping included. After a failure, bytes that read back well may never
	// reach the disk, whatever a later Sync says.
	Sync() error

	// Map maps n bytes at off, which may reach past the end of the file, for
	// writing if the file is open for it. The offset is a multiple of
	// [FS.MapWindow]. The mapping outlives the file. It may be
	// errors.ErrUnsupported.
	Map(off, n int64) (Mapping, error)
}

// Dir is an open directory. Opening and syncing are apart because running out
// of descriptors can be retried and a failed sync cannot.
type Dir interface {
	Sync() error
	io.Closer
}

// Mapping is a file's pages in memory. Touch them only under [Guard]. Its
// offsets count from its own start.
type Mapping interface {
	Bytes() []byte

	// Populate makes a range writable without a page fault. It fails if the
	// pages cannot be had, and changes no byte.
	Populate(off, n int64) error

	// PreferHuge asks for the pages that Populate has yet to bring in to be
	// huge ones, which cost less to prepare and more to write back.
	PreferHuge()

	// Release takes a range's pages out of the process. They stay in the
	// page cache, changes included.
	Release(off, n int64) error

	Close() error
}

// Exists reports whether there is a file or directory of that name.
func Exists(fsys FS, name string) (bool, error) {
	_, err := fsys.Stat(name)
	return err == nil, IgnoreMissing(err)
}

// IgnoreMissing turns fs.ErrNotExist into success.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
