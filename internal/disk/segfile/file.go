package segfile

import (
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// logFile is a segment's log file for reading: its name, its identity, and a descriptor
// that comes and goes with the segment's place in the pool. It is safe for concurrent use.
type logFile struct {
	dir     *Dir
	segment *Segment // which the pool and the idleCloser list

	suffix atomic.Pointer[string]     // not ".log" while it replaces others
	id     atomic.Pointer[vfs.FileID] // as a read-only store first saw it
	used   atomic.Bool                // read since the pool last looked

	mu     sync.RWMutex // guards the rest; read-locked for each use of file
	file   vfs.File     // nil while the segment is idle, or not pooled
	pooled bool         // it has a place in the pool
	closed bool
}

func (f *logFile) path() string { return f.dir.File(f.segment.Base, *f.suffix.Load()) }

// installed reports whether the log file has its plain name. Until then the seal
// and the indexes of that name are the replaced segment's.
func (f *logFile) installed() bool { return *f.suffix.Load() == segment.Log }

// with calls use with the log file, which it opens if need be. Nothing closes
// or renames the file until use returns.
func (f *logFile) with(use func(vfs.File) error) error {
	for {
		wasOpen, err := f.useIfOpen(use)
		if wasOpen {
			return err
		}
		if err := f.open(); err != nil {
			return err
		}
	}
}

func (f *logFile) useIfOpen(use func(vfs.File) error) (wasOpen bool, err error) {
	f.mu.RLock()
	defer f.readUnlock()
	if f.file == nil {
		return false, nil
	}
	f.markUsed()
	return true, use(f.file)
}

// markUsed loads first, so that concurrent readers do not contend for the flag.
func (f *logFile) markUsed() {
	if !f.used.Load() {
		f.used.Store(true)
	}
}

// readUnlock ends a read lock. The pool may have failed to evict the segment while that
// was held, so it gets another try.
func (f *logFile) readUnlock() {
	f.mu.RUnlock()
	f.dir.Pool.evictExcess()
}

func (f *logFile) open() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return logerr.ErrClosed
	}
	if f.file != nil {
		return nil
	}
	if !f.pooled {
		f.dir.Pool.admit(f.segment)
		f.pooled = true
	}
	file, err := f.openAnew()
	if err != nil {
		f.leavePool()
		return err
	}
	f.file = file
	f.used.Store(true)
	f.dir.idle.add(f.segment)
	return nil
}

// openAnew opens a new descriptor of the log file. The caller holds mu.
func (f *logFile) openAnew() (vfs.File, error) {
	defer f.dir.PathLookups.Add(1)
	file, err := f.dir.FS.Open(f.path(), vfs.Read)
	if err == nil && f.dir.ReadOnly {
		err = f.checkIdentity(file.Info())
		if err != nil {
			vfs.CloseQuietly(file)
		}
	}
	return file, f.segment.missingAsDamage(err)
}

// leavePool closes the log file, and gives up the place in the pool. The caller
// holds mu.
func (f *logFile) leavePool() {
	f.closeDescriptor()
	if f.pooled {
		f.dir.Pool.remove(f.segment)
		f.pooled = false
	}
}

// closeDescriptor closes the log file, and keeps the place in the pool. The caller holds
// mu.
func (f *logFile) closeDescriptor() {
	if f.file != nil {
		vfs.CloseQuietly(f.file)
		f.file = nil
		f.dir.idle.remove(f.segment)
	}
}

// close closes the file for good.
func (f *logFile) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.leavePool()
}

// tryEvict closes the file unless it is in use. The caller is the pool, and frees the place.
func (f *logFile) tryEvict() bool {
	if !f.mu.TryLock() {
		return false
	}
	defer f.mu.Unlock()
	f.closeDescriptor()
	f.pooled = false
	return true
}

// stat holds mu, so that [Renaming] cannot change the log file's name meanwhile.
func (f *logFile) stat() (vfs.Info, error) {
	f.mu.RLock()
	defer f.readUnlock()
	defer f.dir.PathLookups.Add(1)
	return f.dir.FS.Stat(f.path())
}

// checkIdentity returns fs.ErrNotExist if info is not of the log file that a read-only
// store first saw under the segment's name. The writer may have replaced that file.
func (f *logFile) checkIdentity(info vfs.Info, err error) error {
	if err != nil || !f.dir.ReadOnly {
		return err
	}
	// The inode number alone will not do: once the file is closed, it can be reused.
	id, _, err := f.dir.FS.Identify(f.path())
	if err != nil {
		return err
	}
	if id.Inode != info.Inode {
		return fs.ErrNotExist // replaced just now
	}
	f.id.CompareAndSwap(nil, &id)
	if *f.id.Load() != id {
		return fs.ErrNotExist
	}
	return nil
}
