package consumer

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/furrow/furrow/log"
)

// One record that waits keeps the memory of its whole read, so a few of them could
// fill the window. While that is full, reads that are mostly finished are shrunk:
// what is left of them is copied, and the rest is given back.
const (
	shrinkEvery = 10 * time.Millisecond
	shrinkRatio = 4 // a read is shrunk when it needs one part in so many of its memory
)

// watchReads is called when shrinking may have become useful.
func (s *stream) watchReads() {
	if s.bytes.waits && !s.shrinkAlarm.set {
		s.engine.setAlarm(&s.shrinkAlarm, s.engine.now+shrinkEvery, s.shrinkReads)
	}
}

func (s *stream) shrinkReads() {
	if s.halted || len(s.sparse) == 0 {
		return
	}
	inUse := map[*read]bool{} // by a goroutine that does not hold the lock
	for _, w := range s.engine.dispatcher.workers {
		for _, t := range w.turn {
			inUse[t.read] = true
		}
	}
	for r := range s.sparse {
		if admitted := r.tasks[len(r.tasks)-1].lane != nil; !admitted || inUse[r] {
			continue
		}
		delete(s.sparse, r)
		tasks, before := make([]task, 0, r.unfinished), r.memory
		r.memory = 0
		for i := range r.tasks {
			if t := &r.tasks[i]; !t.done {
				tasks = append(tasks, *t)
				kept := &tasks[len(tasks)-1]
				kept.record = new(detach(*t.record))
				kept.lane.link(kept.prev, kept)
				kept.lane.link(kept, kept.next)
				r.memory += kept.memory()
			}
			// A stuck worker may still point to a task that was recalled from it.
			r.tasks[i].record, r.tasks[i].prev, r.tasks[i].next = nil, nil, nil
		}
		r.tasks = tasks
		s.engine.window.bytes.give(&s.bytes, before-r.memory)
	}
}

func (r *read) sparse() bool { return r.needed <= r.memory/shrinkRatio }

// detach returns a record that shares no memory with those it was read with.
func detach(rec log.Record) log.Record {
	rec.Key, rec.Value, rec.Headers = bytes.Clone(rec.Key), bytes.Clone(rec.Value), slices.Clone(rec.Headers)
	for i, h := range rec.Headers {
		rec.Headers[i] = log.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return rec
}
