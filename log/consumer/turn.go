package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

// A turn is the tasks that a worker takes at once: a batch, or as many records as
// a quick handler gets through in turnTime, so that they share the cost of the
// lock. If one of those is slow after all, the turn is recalled: what is finished
// can be committed, and what has not started goes to other workers.
const (
	turnTime    = 100 * time.Microsecond
	overdueTime = 2 * time.Millisecond
	mostInTurn  = 1024

	// recalled is worker.at when the worker may start no further task.
	recalled = -1
)

// pace is what the engine knows of the handler's speed.
type pace struct {
	size  int   // of the next turn
	alarm alarm // for overdue turns
}

// beginTurn gives w its next tasks, and reports whether there are any.
func (e *engine) beginTurn(w *worker) bool {
	q := &e.shared
	switch own, shared := e.ripe(&w.own), e.ripe(q); {
	case own && (!shared || w.own.first().rank < q.first().rank):
		q = &w.own
	case !shared:
		return false
	}
	if e.handleBatch != nil {
		w.turn = q.take(w.buffer, load{e.opts.Batch.Records, e.opts.Batch.Bytes})
		slices.SortFunc(w.turn, func(a, b *task) int { return cmp.Compare(a.rank, b.rank) })
	} else if w.turn = q.take(w.buffer, load{e.pace.size, noLimit}); len(w.turn) > 1 {
		w.at.Store(0)
		e.watchTurn(e.now)
	}
	w.buffer, w.turnBegan = w.turn, e.now
	return true
}

// take removes tasks up to a limit, but at least one. A task that has failed
// before goes alone.
func (q *queue) take(buffer []*task, most load) []*task {
	tasks, bytes := buffer[:0], int64(0)
	fits := func(t *task) bool {
		return len(tasks) == 0 ||
			len(tasks) < most.records && bytes+int64(t.size) <= most.bytes && t.retry == nil && tasks[0].retry == nil
	}
	for l := q.first(); l != nil && fits(l.head); l = q.first() {
		q.remove(l)
		had := len(tasks)
		for l.head != nil && fits(l.head) {
			bytes += int64(l.head.size)
			tasks = append(tasks, l.pop())
		}
		l.running += len(tasks) - had
		l.stream.running += len(tasks) - had
		l.schedule()
	}
	return tasks
}

func (e *engine) watchTurn(began time.Duration) {
	if !e.pace.alarm.set {
		e.setAlarm(&e.pace.alarm, began+overdueTime, e.recallOverdue)
	}
}

func (e *engine) recallOverdue() {
	for _, w := range e.workers {
		switch {
		case w.at.Load() == recalled:
		case e.now-w.turnBegan >= overdueTime:
			e.recall(w)
			e.pace.size = 1
		default:
			e.watchTurn(w.turnBegan)
		}
	}
}

// recall cuts w's turn down to the task that it has in hand.
func (e *engine) recall(w *worker) {
	if at := w.at.Swap(recalled); at != recalled {
		e.finish(w.turn[:at])
		e.putBack(w.turn[at+1:])
		w.turn = w.turn[at : at+1]
	}
}

// endTurn settles the tasks that w has in hand. It got as far as tried.
func (e *engine) endTurn(w *worker, tried []*task, v verdict) {
	took := max(e.now-w.turnBegan, 1)
	e.pace.size = int(max(1, min(int64(len(tried))*int64(turnTime)/int64(took), 2*int64(e.pace.size), mostInTurn)))
	e.balance.measure(tried, took)

	e.recall(w)
	if v.finished == nil {
		e.finish(w.turn)
	} else {
		e.settleFailed(w.turn, v)
	}
	clear(w.buffer) // or it would hold on to the records
	w.turn = nil
}

func (e *engine) settleFailed(tasks []*task, v verdict) {
	for _, s := range v.void {
		s.halt()
	}
	var again []*task
	for i, t := range tasks {
		if v.finished[i] {
			e.finish(tasks[i : i+1])
			continue
		}
		again = append(again, t)
		if !v.due.IsZero() {
			t.retry = &log.RetryState{Offset: t.record.Offset, Attempts: t.attempt(), Due: v.due}
			t.read.stream.markDirty()
			t.read.stream.failed.raise()
		}
	}
	e.putBack(again)
}

func (e *engine) finish(tasks []*task) {
	for len(tasks) > 0 {
		// Neighbours mostly have their read and lane in common.
		r, l, n := tasks[0].read, tasks[0].lane, 0
		for ; n < len(tasks) && tasks[n].read == r && tasks[n].lane == l; n++ {
			tasks[n].done = true
			r.needed -= tasks[n].memory()
		}
		tasks = tasks[n:]
		s := r.stream
		e.records.give(&s.records, int64(n))
		r.unfinished -= n
		if r.unfinished == 0 {
			s.drop(r)
			e.bytes.give(&s.bytes, r.memory)
		}
		s.markDirty()
		l.settle(n)
	}
}

// putBack returns tasks, which are in order, to the front of their lanes.
func (e *engine) putBack(tasks []*task) {
	for _, t := range slices.Backward(tasks) {
		from, to := t.lane, t.lane
		if from.loose && t.retry != nil {
			to = &lane{stream: from.stream} // where it holds up no other
		}
		to.restore(t)
		to.schedule()
		from.settle(1)
	}
}

// settle notes that n of the lane's tasks are no longer running.
func (l *lane) settle(n int) {
	l.running -= n
	l.schedule()
	s := l.stream
	s.watchReads()
	s.running -= n
	if s.running == 0 && s.halted {
		s.drained.raise()
	}
}
