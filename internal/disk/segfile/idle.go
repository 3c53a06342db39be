package segfile

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// sweepEvery is how often idle log files are closed. One goes at the second sweep
// after its last use.
const sweepEvery = time.Second

// idleCloser closes the log files of one directory that are no longer being read.
// Its timer runs only while one is open. A nil idleCloser does nothing.
type idleCloser struct {
	timer *time.Timer

	mu   sync.Mutex // guards open, and is taken after a segment's locks
	open map[*Segment]struct{}
}

// CloseIdleFiles has each log file closed about two seconds after its last read.
// It is for a reader who is not told when the owner deletes a segment, and whose
// descriptor would keep the space taken. Call it before any segment is read.
func (d *Dir) CloseIdleFiles() {
	c := &idleCloser{open: map[*Segment]struct{}{}}
	// Made here and not at the first read, the timer is in the same
	// testing/synctest bubble as the store, or like it in none.
	c.timer = time.AfterFunc(sweepEvery, c.sweep)
	c.timer.Stop()
	d.idle = c
}

func (c *idleCloser) add(s *Segment) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) == 0 {
		c.timer.Reset(sweepEvery)
	}
	c.open[s] = struct{}{}
}

func (c *idleCloser) remove(s *Segment) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open, s)
	if len(c.open) == 0 {
		c.timer.Stop()
	}
}

func (c *idleCloser) sweep() {
	c.mu.Lock()
	open := slices.Collect(maps.Keys(c.open))
	c.mu.Unlock()

	for _, s := range open {
		used := s.log.used.Swap(false)
		// However busy its readers are, they must not go on seeing what the owner has removed.
		if !used || s.Replaced() {
			s.log.closeIdle()
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) > 0 {
		c.timer.Reset(sweepEvery)
	}
}

// closeIdle closes the log file, and leaves the segment its place in the pool. That
// place bounds the indexes in the heap, which it would take a scan to build again.
func (f *logFile) closeIdle() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closeDescriptor()
}
