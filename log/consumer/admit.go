package consumer

import (
	"errors"
	"hash/maphash"

	"github.com/furrow/furrow/log"
)

var keySeed = maphash.MakeSeed()

// fetch keeps the stream's window full, until it halts or a read fails.
func (s *stream) fetch() {
	e := s.engine
	for first := s.inherited.Offset; ; {
		recs, next, err := s.read(s.ctx)
		if err != nil {
			s.fetchFailed(err)
			return
		}
		r := newRead(s, recs, first)
		if len(recs) > 0 {
			first = recs[len(recs)-1].Offset + 1
		}
		e.lock()
		ok := s.admit(r, next) && s.awaitRoom(&e.bytes, &s.bytes) > 0
		e.unlock()
		if !ok {
			return
		}
	}
}

// admit puts a read into the window, and its tasks into lanes as room comes
// free. It reports whether the stream goes on.
func (s *stream) admit(r *read, next int64) bool {
	e := s.engine
	s.reached = next
	if len(r.tasks) == 0 {
		s.markDirty()
		return true
	}
	r.arrived = e.now
	s.reads = append(s.reads, r)
	e.bytes.take(&s.bytes, r.memory)
	for tasks := r.tasks; len(tasks) > 0; {
		n := min(s.awaitRoom(&e.records, &s.records), int64(len(tasks)))
		if n == 0 {
			return false
		}
		e.records.take(&s.records, n)
		for i := range tasks[:n] {
			t := &tasks[i]
			t.rank = e.admitted
			e.admitted++
			s.laneFor(t).add(t)
		}
		tasks = tasks[n:]
	}
	return true
}

func (s *stream) laneFor(t *task) *lane {
	switch {
	case s.engine.opts.Order == ByKey && t.record.Key != nil:
		// Keys with one hash share a lane, which only orders more than is needed.
		hash := maphash.Bytes(keySeed, t.record.Key)
		l := s.keys[hash]
		if l == nil {
			l = &lane{stream: s, keyed: true, hash: hash}
			s.keys[hash] = l
		}
		return l
	case s.lane.loose && t.retry != nil:
		return &lane{stream: s}
	default:
		return &s.lane
	}
}

// awaitRoom returns how much the stream may take from a budget, or 0 if it is to
// stop. It gives up the engine's lock while it waits.
func (s *stream) awaitRoom(b *budget, a *account) int64 {
	for s.ctx.Err() == nil {
		if room := b.room(a, len(s.engine.streams)); room > 0 {
			return room
		}
		b.enlist(a)
		s.watchReads()
		s.sleep()
		a.waits = false
	}
	return 0
}

func (s *stream) sleep() {
	s.engine.unlock()
	defer s.engine.lock()
	select {
	case <-s.room:
	case <-s.ctx.Done():
	}
}

func (s *stream) fetchFailed(err error) {
	e := s.engine
	if s.ctx.Err() != nil || errors.Is(err, log.ErrTruncated) {
		s.cancel()
		return
	}
	// What was read before goes first, or no Run might ever get as far as the
	// failure. A retry can take too long to wait for.
	e.lock()
	for s.records.used > 0 && s.delayed == 0 && s.ctx.Err() == nil && !errors.Is(err, log.ErrClosed) {
		s.records.waits = true
		s.sleep()
		s.records.waits = false
	}
	e.unlock()
	if s.ctx.Err() == nil {
		e.fail(err)
	}
}
