package space

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// The methods in this file give each call on the file system its priority.

// Open implements vfs.FS. A segment can go only once it has a successor, so even on a
// file system that needs space for an empty file, one can always be created.
func (s *Space) Open(name string, mode vfs.Mode) (vfs.File, error) {
	if mode == vfs.Read {
		return s.FS.Open(name, mode)
	}
	base := filepath.Base(name)
	f := &file{reserve: s.reserveOf(name), priority: Upkeep, inStateDir: filepath.Dir(name) == s.config.StateDir}
	f.isState = base == sidefile.StateName
	if f.isState || strings.HasPrefix(base, sidefile.ProducersName) {
		f.priority = Essential
	}
	open := func() (err error) {
		f.countedFile, err = s.counted().openToWrite(name, mode)
		return err
	}
	var err error
	if f.priority == Essential || strings.Contains(base, segment.Log) {
		err = f.reserve.run(Essential, 0, open)
	} else {
		err = f.reserve.attempt(Upkeep, 0, open)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Mkdir implements vfs.FS.
func (s *Space) Mkdir(name string) error {
	priority := Append
	if name == s.config.StateDir {
		priority = Essential
	}
	return s.reserveOf(name).run(priority, 0, func() error { return s.FS.Mkdir(name) })
}

// Rename implements vfs.FS.
func (s *Space) Rename(from, to string) error {
	return s.reserveOf(to).run(Essential, 0, func() error { return s.counted().Rename(from, to) })
}

// Remove implements vfs.FS.
func (s *Space) Remove(name string) error {
	r := s.reserveOf(name)
	err := r.run(Essential, 0, func() error { return s.counted().Remove(name) })
	if r == nil || err != nil || filepath.Dir(name) == s.config.StateDir {
		return err
	}
	r.freed.Store(true)
	if strings.HasSuffix(name, segment.Log) {
		s.lastFreed.Store(time.Now().UnixNano())
		s.queues.segmentDeleted(filepath.Dir(name))
	}
	return err
}

// Replace is vfs.Replace for a file in one of the store's directories, whose change
// leads to free space. It works on a full disk, and over the cap.
func (s *Space) Replace(path string, data []byte) error {
	if r := s.reserveOf(path); r != nil {
		return r.replace(path, data)
	}
	return vfs.Replace(s, path, data)
}

// file is a file that is open for writing.
type file struct {
	countedFile
	reserve    *reserve
	priority   Priority // of WriteAt
	isState    bool     // it is a partition's state file
	inStateDir bool
}

// WriteLog writes batches at the end of a log file, which need not be a Space's.
func WriteLog(f vfs.File, priority Priority, p []byte, off int64) error {
	ours, ok := f.(*file)
	if !ok {
		_, err := f.WriteAt(p, off)
		return err
	}
	if ours.inStateDir {
		priority = Essential
	}
	return ours.reserve.run(priority, int64(len(p)), func() error {
		_, err := ours.write(priority, p, off)
		return err
	})
}

func (f *file) WriteAt(p []byte, off int64) (n int, err error) {
	priority, need := f.priority, int64(len(p))
	if f.isState && !f.inStateDir && f.grownBy(off+need) {
		priority = Upkeep // the partition is new, and frees nothing
	}
	write := func() (err error) {
		n, err = f.write(priority, p, off)
		return err
	}
	if priority == Upkeep && f.reserve.isShort() && !f.grownBy(off+need) {
		err = f.reserve.attempt(priority, need, write) // on most file systems that takes no space
	} else {
		err = f.reserve.run(priority, need, write)
	}
	return n, err
}

func (f *file) grownBy(end int64) bool {
	size, err := f.Size()
	return err != nil || end > size
}

// Allocate is only for speed, so it has the lowest priority in any file.
func (f *file) Allocate(off, n int64) error {
	return f.reserve.run(Append, n, func() error { return f.allocate(Append, off, n) })
}

// Truncate may have to copy the last block, where files share their blocks.
func (f *file) Truncate(size int64) error {
	return f.reserve.run(Essential, 0, func() error { return f.countedFile.Truncate(size) })
}

// Evict is for vfs.Evict.
func (f *file) Evict() error { return vfs.Evict(f.File) }
