package segfile

import (
	"errors"
	"sync"
	"syscall"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// ReadAt reads from the log file.
func (s *Segment) ReadAt(p []byte, off int64) (n int, err error) {
	err = s.withFile(func(file vfs.File) error {
		n, err = file.ReadAt(p, off)
		return err
	})
	return n, err
}

// withFile calls use with the log file, which it opens if need be. Nothing closes
// or renames the file until use returns.
func (s *Segment) withFile(use func(vfs.File) error) error {
	for {
		wasOpen, err := s.useIfOpen(use)
		if wasOpen {
			return err
		}
		if err := s.open(); err != nil {
			return err
		}
	}
}

func (s *Segment) useIfOpen(use func(vfs.File) error) (wasOpen bool, err error) {
	s.fileMu.RLock()
	defer s.readUnlockFile()
	if s.file == nil {
		return false, nil
	}
	s.markUsed()
	return true, use(s.file)
}

// markUsed loads first, so that concurrent readers do not contend for the flag.
func (s *Segment) markUsed() {
	if !s.used.Load() {
		s.used.Store(true)
	}
}

// unlockIndex unlocks indexMu. The pool may have failed to evict the segment while
// that was held, so it gets another try.
func (s *Segment) unlockIndex() {
	s.indexMu.Unlock()
	s.dir.Pool.evictExcess()
}

// readUnlockFile is like unlockIndex, for a read lock on fileMu.
func (s *Segment) readUnlockFile() {
	s.fileMu.RUnlock()
	s.dir.Pool.evictExcess()
}

func (s *Segment) open() error {
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	if s.closed {
		return logerr.ErrClosed
	}
	if s.file != nil {
		return nil
	}
	if !s.pooled {
		s.dir.Pool.admit(s)
		s.pooled = true
	}
	file, err := s.openLog()
	if err != nil {
		s.closeFile()
		return err
	}
	s.file = file
	s.used.Store(true)
	s.dir.idle.add(s)
	return nil
}

// tryEvict closes the segment's files, unless they are in use or have been read
// since the last call. The pool calls it with its own lock held, which is against
// the lock order, so it must neither wait for a lock nor call the pool.
func (s *Segment) tryEvict() bool {
	used := s.used.Swap(false)
	if used {
		return false
	}
	if !s.indexMu.TryLock() {
		return false
	}
	defer s.indexMu.Unlock()
	if !s.fileMu.TryLock() {
		return false
	}
	defer s.fileMu.Unlock()
	s.index.release()
	if s.index != nil && !s.index.attached && s.index.inHeap() {
		s.index = nil // or the heap would grow with the log
	}
	s.closeLog()
	s.pooled = false
	return true
}

// Retired reports whether the segment has been deleted or replaced. If so, any
// error from it means only that the partition's list must be asked again.
func (s *Segment) Retired() bool { return s.retired.Load() }

// Retire is Close for a segment that is no longer in its partition's list.
func (s *Segment) Retire() {
	s.retired.Store(true)
	s.Close()
}

// Close closes the segment's files for good. Later reads return ErrClosed.
func (s *Segment) Close() {
	// Setting closed comes first: it stops an index rebuild, which holds indexMu.
	s.fileMu.Lock()
	s.closed = true
	s.closeFile()
	s.fileMu.Unlock()

	s.indexMu.Lock()
	defer s.unlockIndex()
	s.index.release()
}

// openLog opens a new descriptor of the log file. The caller holds fileMu.
func (s *Segment) openLog() (vfs.File, error) {
	defer s.dir.PathLookups.Add(1)
	file, err := s.dir.FS.Open(s.Path(), vfs.Read)
	if err == nil && s.dir.ReadOnly {
		err = s.checkIdentity(file.Info())
		if err != nil {
			vfs.CloseQuietly(file)
		}
	}
	return file, s.missingAsDamage(err)
}

// closeFile closes the log file, and gives up the place in the pool. The caller
// holds fileMu.
func (s *Segment) closeFile() {
	s.closeLog()
	if s.pooled {
		s.dir.Pool.remove(s)
		s.pooled = false
	}
}

// closeLog closes the log file, and keeps the place in the pool. The caller holds
// fileMu.
func (s *Segment) closeLog() {
	if s.file != nil {
		vfs.CloseQuietly(s.file)
		s.file = nil
		s.dir.idle.remove(s)
	}
}

// SyscallConn gives packages cache and zerocopy the log file's descriptor, for
// one call of Control at a time.
func (s *Segment) SyscallConn() (syscall.RawConn, error) {
	conn := rawConn{s}
	if err := conn.Control(func(uintptr) {}); err != nil {
		return nil, err
	}
	return conn, nil
}

type rawConn struct{ segment *Segment }

func (c rawConn) Control(call func(fd uintptr)) error {
	for {
		wasOpen, err := c.segment.controlIfOpen(call)
		if wasOpen {
			return err
		}
		if err := c.segment.open(); err != nil {
			return err
		}
	}
}

func (rawConn) Read(func(uintptr) bool) error { return errors.ErrUnsupported }

func (rawConn) Write(func(uintptr) bool) error { return errors.ErrUnsupported }

// controlIfOpen unlocks fileMu before it runs call, and relies on the file's own
// reference count to keep the descriptor valid. A call that writes to a pipe can
// block for as long as the pipe's reader likes, and Close must not wait for that.
func (s *Segment) controlIfOpen(call func(fd uintptr)) (wasOpen bool, err error) {
	s.fileMu.RLock()
	if s.file == nil {
		s.readUnlockFile()
		return false, nil
	}
	unlock := sync.OnceFunc(s.readUnlockFile)
	defer unlock()
	s.markUsed()
	conn, err := s.file.SyscallConn()
	if err != nil {
		return true, err
	}
	return true, conn.Control(func(fd uintptr) {
		unlock()
		call(fd)
	})
}
