// Package capfs puts a cap on the total size of the files that a store has. It
// sits at the seam to the file system, so nothing that takes space can escape it.
package capfs

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"github.com/furrow/furrow/internal/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// FullError is a write that the cap refused. It matches logerr.ErrFull.
type FullError struct {
	Need, Limit int64 // the bytes asked for, and how many files of that kind may have
	Cap         int64
}

func (e *FullError) Error() string {
	return fmt.Sprintf("%v: %d more bytes do not fit under the store's MaxBytes of %d", logerr.ErrFull, e.Need, e.Cap)
}

func (e *FullError) Unwrap() error { return logerr.ErrFull }

// FS is a vfs.FS whose files' sizes add up to no more than a cap. Log files stop
// an eighth short of it, which leaves room for their indexes, and for the
// scratch files that it takes to free space.
type FS struct {
	vfs.FS
	limit  int64
	exempt string

	// Reclaiming is for whoever frees space after a refusal.
	Reclaiming sync.Mutex

	mu    sync.Mutex
	used  int64
	sizes map[string]*int64 // by path; an open file shares its entry
}

// New returns fsys with a cap. Call Count for each directory that it is for.
// The logs in the directory exempt may use all of it.
func New(fsys vfs.FS, limit int64, exempt string) *FS {
	return &FS{FS: fsys, limit: limit, exempt: exempt, sizes: map[string]*int64{}}
}

// Used returns the total size of the files.
func (c *FS) Used() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// Fits returns a [*FullError] unless the logs may grow by that many bytes now.
func (c *FS) Fits(bytes int64) error {
	if bytes > c.logLimit()-c.Used() {
		return &FullError{bytes, c.logLimit(), c.limit}
	}
	return nil
}

func (c *FS) logLimit() int64 { return c.limit - c.limit/8 }

// Overhead returns the size of the files that belong to no segment, which no
// dropping of records would free.
func (c *FS) Overhead() (total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for path, size := range c.sizes {
		if _, _, ok := segment.ParseName(filepath.Base(path)); !ok || filepath.Dir(path) == c.exempt {
			total += *size
		}
	}
	return total
}

// Count takes in the files that are in dir, and in its directories, already.
func (c *FS) Count(dir string) error { return c.count(dir, 1) }

func (c *FS) count(dir string, depth int) error {
	entries, err := c.List(dir)
	for _, e := range entries {
		path := filepath.Join(dir, e.Name)
		if !e.IsDir {
			_, err = c.entry(path)
		} else if depth > 0 && e.Name != "lost+found" {
			err = c.count(path, depth-1)
		}
		if err = vfs.IgnoreMissing(err); err != nil {
			break
		}
	}
	return vfs.IgnoreMissing(err)
}

// entry returns a file's entry, making it if the file is not known yet.
func (c *FS) entry(path string) (*int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if size := c.sizes[path]; size != nil {
		return size, nil
	}
	info, err := c.Stat(path)
	if err != nil {
		return nil, err
	}
	c.sizes[path], c.used = &info.Size, c.used+info.Size
	return &info.Size, nil
}

// Open implements vfs.FS.
func (c *FS) Open(name string, mode vfs.Mode) (vfs.File, error) {
	f, err := c.FS.Open(name, mode)
	if err != nil || mode == vfs.Read {
		return f, err
	}
	size, err := c.entry(name)
	if err != nil {
		vfs.CloseQuietly(f)
		return nil, err
	}
	limit := c.limit
	if strings.HasSuffix(name, segment.Log) && filepath.Dir(name) != c.exempt {
		limit = c.logLimit()
	}
	return &file{File: f, fsys: c, name: name, limit: limit, size: size}, nil
}

// Rename implements vfs.FS.
func (c *FS) Rename(from, to string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.FS.Rename(from, to); err != nil {
		return err
	}
	c.forget(to)
	if size := c.sizes[from]; size != nil {
		c.sizes[to] = size
		delete(c.sizes, from)
	}
	return nil
}

// Remove implements vfs.FS.
func (c *FS) Remove(name string) error {
	err := c.FS.Remove(name)
	if vfs.IgnoreMissing(err) == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.forget(name)
	}
	return err
}

func (c *FS) forget(name string) {
	if size := c.sizes[name]; size != nil {
		c.used, *size = c.used-*size, 0
		delete(c.sizes, name)
	}
}

type file struct {
	vfs.File
	fsys  *FS
	name  string
	limit int64
	size  *int64 // no less than the file's; guarded by fsys.mu
}

// grow claims the space up to end before the file takes it.
func (f *file) grow(end int64) error {
	c := f.fsys
	c.mu.Lock()
	defer c.mu.Unlock()
	need := end - *f.size
	if need <= 0 {
		return nil
	}
	if need > f.limit-c.used {
		return &fs.PathError{Op: "write", Path: f.name, Err: &FullError{need, f.limit, c.limit}}
	}
	c.used, *f.size = c.used+need, end
	return nil
}

func (f *file) WriteAt(p []byte, off int64) (int, error) {
	if err := f.grow(off + int64(len(p))); err != nil {
		return 0, err
	}
	n, err := f.File.WriteAt(p, off)
	if err != nil {
		f.resync()
	}
	return n, err
}

func (f *file) Allocate(off, n int64) error {
	if err := f.grow(off + n); err != nil {
		return err
	}
	err := f.File.Allocate(off, n)
	if err != nil {
		f.resync()
	}
	return err
}

func (f *file) Truncate(size int64) error {
	if err := f.grow(size); err != nil {
		return err
	}
	defer f.resync()
	return f.File.Truncate(size)
}

// resync gives back what was claimed and is not used.
func (f *file) resync() {
	f.fsys.mu.Lock()
	defer f.fsys.mu.Unlock()
	if size, err := f.Size(); err == nil && size < *f.size {
		f.fsys.used, *f.size = f.fsys.used-(*f.size-size), size
	}
}
