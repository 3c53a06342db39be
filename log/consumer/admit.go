package consumer

import (
	"errors"
	"hash/maphash"

	"github.com/furrow/furrow/log"
)

var keySeed = maphash.MakeSeed()

// fetch keeps the stream's window full, until it halts or a read fails.
func (s *stream) fetch() {
	longestWait := s.longestWait()
	if !s.mustStoreNote() { // that it is running, before any record can kill the process
		return
	}
	for first := s.inherited.Offset; ; {
		recs, next, err := s.read(s.ctx)
		if err != nil {
			s.fetchFailed(err)
			return
		}
		r := newRead(s, recs, first)
		if len(s.inherited.Retries) > 0 {
			for i := range r.tasks {
				r.tasks[i].retry = resumed(s.retryOf(recs[i].Offset), longestWait)
			}
		}
		if len(recs) > 0 {
			first = recs[len(recs)-1].Offset + 1
		}
		more := s.engine.admit(s, r, next)
		if !more {
			return
		}
	}
}

// admit puts a read into the window, and its tasks into lanes as room comes
// free. It then waits for room for another read, and reports whether s goes on.
func (e *engine) admit(s *stream, r *read, next int64) bool {
	e.lock()
	defer e.unlock()
	s.reached = next
	if len(r.tasks) == 0 {
		s.markDirty()
	} else {
		r.arrived = e.now
		s.addRead(r)
		e.window.bytes.take(&s.bytes, r.memory)
	}
	for tasks := r.tasks; len(tasks) > 0; {
		n := int64(len(tasks))
		if s.canPark() {
			n = min(n, e.awaitRoom(s, &e.window.held, &s.held))
		}
		n = min(n, e.awaitRoom(s, &e.window.records, &s.records))
		if n == 0 {
			return false
		}
		if s.canPark() {
			e.window.held.take(&s.held, n)
		}
		e.window.records.take(&s.records, n)
		for i := range tasks[:n] {
			t := &tasks[i]
			t.rank = e.admitted
			e.admitted++
			s.laneFor(t).add(t)
		}
		tasks = tasks[n:]
	}
	return e.awaitRoom(s, &e.window.bytes, &s.bytes) > 0
}

func (s *stream) laneFor(t *task) *lane {
	switch {
	case s.engine.order == ByKey && t.record.Key != nil:
		// Keys with one hash share a lane, which only orders more than is needed.
		hash := maphash.Bytes(keySeed, t.record.Key)
		l := s.keys[hash]
		if l == nil {
			l = &lane{stream: s, keyed: true, hash: hash}
			s.keys[hash] = l
		}
		return l
	case s.lane.unordered && t.retry != nil:
		return &lane{stream: s}
	default:
		return &s.lane
	}
}

// awaitRoom returns how much the stream may take from a budget, or 0 if it is to
// stop. It gives up the engine's lock while it waits.
func (e *engine) awaitRoom(s *stream, b *budget, a *account) int64 {
	for s.ctx.Err() == nil {
		if room := b.room(a, len(e.streams)); room > 0 {
			return room
		}
		b.addWaiter(a)
		s.watchReads()
		s.watchSlowKeys()
		s.sleep()
		a.waits = false
	}
	return 0
}

// sleep gives up the lock until s may have room, or is to stop.
func (s *stream) sleep() {
	s.engine.unlock()
	defer s.engine.lock()
	select {
	case <-s.room:
	case <-s.ctx.Done():
	}
}

func (s *stream) fetchFailed(err error) {
	if s.ctx.Err() != nil || errors.Is(err, log.ErrTruncated) {
		s.cancel()
		return
	}
	// What was read before goes first, or no Run might ever get as far as the
	// failure.
	if !errors.Is(err, log.ErrClosed) {
		s.awaitFinished()
	}
	if s.ctx.Err() == nil {
		s.engine.fail(err)
	}
}

// awaitFinished waits until the records in s's window are finished, or s is to stop.
// It gives up at a retry, which can take too long to wait for.
func (s *stream) awaitFinished() {
	s.engine.lock()
	defer s.engine.unlock()
	for s.records.used > 0 && len(s.delayed) == 0 && s.ctx.Err() == nil {
		s.records.waits = true
		s.sleep()
		s.records.waits = false
	}
}
