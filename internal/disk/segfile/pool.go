package segfile

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// Pool bounds how many segments have their files open for reading. A segment
// is pinned only for the length of one system call, so an idle reader holds
// nothing, and the limit gives way only while all its places are in such a call.
// It is safe for concurrent use.
type Pool struct {
	limit int
	over  atomic.Bool // the limit has given way, and whoever lets go of a segment restores it

	mu       sync.Mutex
	reserved int // places taken by files that are open for writing or copying
	open     []*Segment
	hand     int // the next to consider closing, going round as a clock does
}

// NewPool returns a pool with room for limit segments.
func NewPool(limit int) *Pool { return &Pool{limit: limit} }

// admit finds a place for s.
func (p *Pool) admit(s *Segment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrink(p.limit - p.reserved - 1)
	p.open = append(p.open, s)
	p.over.Store(len(p.open) > p.room())
}

// Reserve takes n places for files that the pool cannot close, or gives them back.
func (p *Pool) Reserve(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reserved += n
	p.shrink(p.limit - p.reserved)
	p.over.Store(len(p.open) > p.room())
}

// room is how many segments may stay open. One always may, or a reader would
// open its file for every read. It needs mu.
func (p *Pool) room() int { return max(p.limit-p.reserved, 1) }

// restore closes what was admitted over the limit while all else was in use.
func (p *Pool) restore() {
	if !p.over.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrink(p.room())
	p.over.Store(len(p.open) > p.room())
}

// indexLock and fileLock are the locks that keep the pool from closing a
// segment. Letting go of one gives the pool another chance.
type (
	indexLock struct {
		sync.Mutex
		pool *Pool
	}
	fileLock struct {
		sync.RWMutex
		pool *Pool
	}
)

func (l *indexLock) Unlock() {
	l.Mutex.Unlock()
	l.pool.restore()
}

func (l *fileLock) RUnlock() {
	l.RWMutex.RUnlock()
	l.pool.restore()
}

// Crowded reports whether all the places are reserved.
func (p *Pool) Crowded() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reserved >= p.limit
}

// shrink closes segments that were not read lately, until that many are open.
func (p *Pool) shrink(to int) {
	if len(p.open) > max(to, 0) {
		p.over.Store(true) // first, so that a user who makes tryRelease fail sees it
	}
	for tries := 2 * len(p.open); len(p.open) > max(to, 0) && tries > 0; tries-- {
		p.hand %= len(p.open)
		if other := p.open[p.hand]; !other.used.Swap(false) && other.tryRelease() {
			p.open = slices.Delete(p.open, p.hand, p.hand+1)
		} else {
			p.hand++
		}
	}
}

func (p *Pool) forget(s *Segment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = slices.DeleteFunc(p.open, func(other *Segment) bool { return other == s })
}

// pin returns the log file with fileMu read-locked.
func (s *Segment) pin() (vfs.File, error) {
	for {
		s.fileMu.RLock()
		if s.file != nil {
			if !s.used.Load() {
				s.used.Store(true)
			}
			return s.file, nil
		}
		s.fileMu.RUnlock()
		if err := s.open(); err != nil {
			return nil, err
		}
	}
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

// tryRelease closes the segment's files unless they are in use.
func (s *Segment) tryRelease() bool {
	if !s.indexMu.TryLock() {
		return false
	}
	defer s.indexMu.Mutex.Unlock() // the pool's lock is held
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
	// Marking comes first, to cut short a rebuild that holds indexMu.
	s.fileMu.Lock()
	s.closed = true
	s.closeFile()
	s.fileMu.Unlock()

	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	s.index.release()
}

// openLog needs fileMu.
func (s *Segment) openLog() (vfs.File, error) {
	defer s.dir.Looks.Add(1)
	file, err := s.dir.FS.Open(s.Path(), vfs.Read)
	if err == nil && s.dir.ReadOnly {
		if err = s.recognize(file.Info()); err != nil {
			vfs.CloseQuietly(file)
		}
	}
	return file, s.explain(err)
}

// closeFile closes the log file, and gives up the place in the pool. It needs fileMu.
func (s *Segment) closeFile() {
	s.closeLog()
	if s.pooled {
		s.dir.Pool.forget(s)
		s.pooled = false
	}
}

// closeLog needs fileMu.
func (s *Segment) closeLog() {
	if s.file != nil {
		vfs.CloseQuietly(s.file)
		s.file = nil
		s.dir.idle.remove(s)
	}
}

// ReadAt reads from the log file.
func (s *Segment) ReadAt(p []byte, off int64) (int, error) {
	file, err := s.pin()
	if err != nil {
		return 0, err
	}
	defer s.fileMu.RUnlock()
	return file.ReadAt(p, off)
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

// Control leaves the pinning to the file's own count of users, because a call
// that writes to a pipe can block for as long as its reader likes, and Close
// must not wait for that.
func (c rawConn) Control(call func(fd uintptr)) error {
	file, err := c.segment.pin()
	if err != nil {
		return err
	}
	unpin := sync.OnceFunc(c.segment.fileMu.RUnlock)
	defer unpin()
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Control(func(fd uintptr) {
		unpin()
		call(fd)
	})
}

func (rawConn) Read(func(uintptr) bool) error { return errors.ErrUnsupported }

func (rawConn) Write(func(uintptr) bool) error { return errors.ErrUnsupported }
