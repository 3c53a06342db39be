package consumer

import (
	"iter"
	"math"
	"time"
	"unsafe"

	"github.com/furrow/furrow/log"
)

// task is a record on its way through the engine.
type task struct {
	record     *log.Record
	read       *read
	first      int64 // where the gap before the record begins, which is finished with it
	rank       int64 // its place among all the records admitted
	lane       *lane
	prev, next *task           // in the lane
	retry      *log.RetryState // nil until it has failed
	size       int32
	done       bool // finished or parked
}

func (t *task) attempt() int {
	if t.retry == nil {
		return 1
	}
	return min(t.retry.Attempts, maxAttempts) + 1
}

// goesAlone reports whether the task may share no turn: it has failed, is snoozed still or
// discarded, or may kill the process.
func (t *task) goesAlone() bool {
	return t.retry != nil && (t.retry.Attempts > 0 || time.Until(t.retry.Due) > 0 || t.isDiscarded()) || t.isSuspect()
}

// memory is what the task and its record hold.
func (t *task) memory() int64 {
	const header, rest = unsafe.Sizeof(log.Header{}), unsafe.Sizeof(log.Record{}) + unsafe.Sizeof(task{})
	return int64(t.size) + int64(len(t.record.Headers))*int64(header) + int64(rest)
}

func (t *task) span() log.OffsetRange {
	return log.OffsetRange{First: t.first, Next: t.record.Offset + 1}
}

func (t *task) message(worker int) Message {
	s := t.read.stream
	return Message{*t.record, s.topic, s.partition, t.attempt(), worker, s.claim, t.span()}
}

// read is the records of one fetch. They share their memory, so it is charged
// and freed as one, unless the read is shrunk.
type read struct {
	stream     *stream
	prev, next *read // in the window
	tasks      []task
	unfinished int
	memory     int64
	needed     int64 // the part of memory that is the unfinished tasks'
	arrived    time.Duration
	reloaded   bool // its records had been parked
}

// newRead makes tasks of recs, the gap before which begins at first.
func newRead(s *stream, recs []log.Record, first int64) *read {
	r := &read{stream: s, tasks: make([]task, len(recs)), unfinished: len(recs)}
	for i := range recs {
		rec, t := &recs[i], &r.tasks[i]
		t.record, t.read, t.first, t.size = rec, r, first, int32(sizeOf(rec))
		r.memory += t.memory()
		first = rec.Offset + 1
	}
	r.needed = r.memory
	return r
}

func sizeOf(rec *log.Record) int {
	size := len(rec.Key) + len(rec.Value)
	for _, h := range rec.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// window is what a stream has fetched. Only unfinished work takes memory: all
// else below reached is finished or parked.
type window struct {
	oldest, newest *read // of those with an unfinished task
	reached        int64
}

func (w *window) addRead(r *read) {
	if w.newest == nil {
		w.oldest = r
	} else {
		w.newest.next = r
	}
	r.prev, w.newest = w.newest, r
}

func (w *window) drop(r *read) {
	if r.prev == nil {
		w.oldest = r.next
	} else {
		r.prev.next = r.next
	}
	if r.next == nil {
		w.newest = r.prev
	} else {
		r.next.prev = r.prev
	}
	r.prev, r.next = nil, nil
}

// unfinished yields the tasks in the order of their offsets.
func (w *window) unfinished(yield func(*task) bool) { w.oldest.unfinishedOnward(yield) }

// unfinishedFrom is unfinished for the reads that came after the window had reached an offset.
func (w *window) unfinishedFrom(reached int64) iter.Seq[*task] {
	var first *read
	for r := w.newest; r != nil && r.tasks[0].record.Offset >= reached; r = r.prev {
		first = r
	}
	return first.unfinishedOnward
}

// unfinishedOnward yields the tasks of r, which may be nil, and of the later reads.
func (r *read) unfinishedOnward(yield func(*task) bool) {
	for ; r != nil; r = r.next {
		for i := range r.tasks {
			if t := &r.tasks[i]; !t.done && !yield(t) {
				return
			}
		}
	}
}

// first returns the oldest unfinished task, or nil.
func (w *window) first() *task {
	for t := range w.unfinished {
		return t
	}
	return nil
}

// offset returns the offset below which it holds nothing unfinished.
func (w *window) offset() int64 {
	if t := w.first(); t != nil {
		return t.record.Offset
	}
	return w.reached
}

// progress returns the whole progress, with what is left of the inherited progress.
// It has at most one new range for each unfinished record.
func (w *window) progress(inherited log.Progress) log.Progress {
	p := log.Progress{Offset: w.offset()}
	finish := func(first, next int64) {
		switch last := len(p.Finished) - 1; {
		case first >= next:
		case first == p.Offset:
			p.Offset = next
		case last >= 0 && p.Finished[last].Next == first:
			p.Finished[last].Next = next
		default:
			p.Finished = append(p.Finished, log.OffsetRange{First: first, Next: next})
		}
	}
	// An inherited range can lie in the gap before an unfinished record.
	old := inherited.Finished
	inherit := func(first, next int64) {
		for ; len(old) > 0 && old[0].First < next; old = old[1:] {
			finish(max(old[0].First, first), min(old[0].Next, next))
			if old[0].Next > next {
				return
			}
		}
	}
	from := p.Offset
	for t := range w.unfinished {
		finish(from, t.first)
		inherit(max(from, t.first), t.record.Offset)
		from = t.record.Offset + 1
		if t.retry != nil {
			p.Retries = append(p.Retries, *t.retry)
		}
	}
	finish(from, w.reached)
	inherit(w.reached, math.MaxInt64)
	for _, r := range inherited.Retries {
		if r.Offset >= w.reached {
			p.Retries = append(p.Retries, r)
		}
	}
	return p
}
