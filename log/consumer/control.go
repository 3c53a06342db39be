package consumer

import "sync/atomic"

// control is what an operator has asked of a stream through its group. It is guarded by
// the engine's lock.
type control struct {
	changed  <-chan struct{}    // closed when there is more; nil for a source that has no claim
	paused   atomic.Bool        // also read without the lock
	held     map[*lane]struct{} // would be queued but for the pause
	requests map[int64]request  // by offset, until the record's turn comes
}

type request int

const (
	retryNow request = iota + 1
	discard
)

// controlLoop obeys until the stream halts.
func (s *stream) controlLoop() {
	for e := s.engine; s.ctx.Err() == nil; {
		e.lock()
		s.obey()
		changed := s.control.changed
		e.unlock()
		select {
		case <-changed:
		case <-s.ctx.Done():
		}
	}
}

// hasNews reports whether there is something to obey. Workers ask before each turn, so
// that none begins once a call of the group has returned.
func (c *control) hasNews() bool {
	select {
	case <-c.changed:
		return true
	default:
		return false
	}
}

func (s *stream) obey() {
	c, news := &s.control, s.claim.Control()
	c.changed = news.Changed
	was := c.paused.Swap(news.Paused)
	for _, offset := range news.RetryNow {
		s.request(offset, retryNow)
	}
	for _, offset := range news.Discarded {
		s.request(offset, discard)
	}
	if news.Paused && !was || len(news.Discarded) > 0 {
		s.engine.recallAll()
	}
	switch {
	case news.Paused && !was:
		for l := range s.lanes {
			if l.queue != nil {
				l.unschedule()
				l.schedule()
			}
		}
	case !news.Paused && was:
		for l := range c.held {
			l.schedule()
		}
		clear(c.held)
	}
}

// request notes what is asked for a record, which may be anywhere: running, behind others,
// parked or not yet fetched. Either request ends its wait.
func (s *stream) request(offset int64, r request) {
	if offset < s.offset() {
		return
	}
	s.control.requests[offset] = r
	if l := s.delayed[offset]; l != nil {
		l.hasten()
	}
}

func (t *task) isDiscarded() bool {
	return t.retry != nil && t.read.stream.control.requests[t.record.Offset] == discard
}

// dropHead finishes the first task of a lane without handling it.
func (l *lane) dropHead() {
	l.unschedule()
	l.stream.engine.retire([]*task{l.pop()})
	l.schedule()
}
