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
	turnTime     = 100 * time.Microsecond
	overdueTime  = 2 * time.Millisecond
	maxTurnTasks = 1024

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
	switch own, shared := e.isReady(&w.own), e.isReady(q); {
	case own && (!shared || w.own.first().rank < q.first().rank):
		q = &w.own
	case !shared:
		return false
	}
	if e.handleBatch != nil {
		w.turn = q.take(w.buffer, load{e.opts.Batch.Records, e.opts.Batch.Bytes})
		slices.SortFunc(w.turn, func(a, b *task) int { return cmp.Compare(a.rank, b.rank) })
	} else {
		w.turn = q.take(w.buffer, load{e.pace.size, noLimit})
		if len(w.turn) > 1 {
			w.at.Store(0)
			e.watchTurn(e.now)
		}
	}
	w.buffer, w.turnBegan = w.turn, e.now
	return true
}

// take removes tasks up to a limit, but at least one. A task that has failed
// before goes alone.
func (q *queue) take(buffer []*task, limit load) []*task {
	tasks, bytes := buffer[:0], int64(0)
	fits := func(t *task) bool {
		return len(tasks) == 0 ||
			len(tasks) < limit.records && bytes+int64(t.size) <= limit.bytes && !t.goesAlone() && !tasks[0].goesAlone()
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

// recall reduces w's turn to its current task.
func (e *engine) recall(w *worker) {
	at := w.at.Swap(recalled)
	if at != recalled {
		e.finish(w.turn[:at])
		e.requeue(w.turn[at+1:])
		w.turn = w.turn[at : at+1]
	}
}

// endTurn finishes or requeues w's tasks. It got as far as tried.
func (e *engine) endTurn(w *worker, tried []*task, out outcome) {
	took := max(e.now-w.turnBegan, 1)
	e.pace.size = int(max(1, min(int64(len(tried))*int64(turnTime)/int64(took), 2*int64(e.pace.size), maxTurnTasks)))
	e.balance.measure(tried, took)

	e.recall(w)
	if out.finished == nil {
		e.finish(w.turn)
	} else {
		e.applyOutcome(w.turn, out)
	}
	clear(w.buffer) // or it would hold on to the records
	w.turn = nil
}

func (e *engine) applyOutcome(tasks []*task, out outcome) {
	for _, s := range out.truncated {
		s.halt()
	}
	var again []*task
	for i, t := range tasks {
		if out.finished[i] {
			e.finish(tasks[i : i+1])
			continue
		}
		again = append(again, t)
		if !out.due.IsZero() {
			t.retry = &log.RetryState{Offset: t.record.Offset, Attempts: t.attempt(), Due: out.due}
			if out.snoozed {
				t.retry.Attempts--
			}
			t.read.stream.changes.noteRetry(*t.retry)
			t.read.stream.markDirty()
			t.read.stream.failed.notify()
		}
	}
	e.requeue(again)
	if out.snoozed {
		e.relaxOrder()
	}
}

func (e *engine) finish(tasks []*task) {
	for len(tasks) > 0 {
		// Neighbours mostly have their read and lane in common.
		r, l, n := tasks[0].read, tasks[0].lane, 0
		s := r.stream
		for ; n < len(tasks) && tasks[n].read == r && tasks[n].lane == l; n++ {
			tasks[n].done = true
			r.needed -= tasks[n].memory()
			s.changes.noteFinished(tasks[n])
		}
		tasks = tasks[n:]
		e.records.give(&s.records, int64(n))
		r.unfinished -= n
		if r.unfinished == 0 {
			s.drop(r)
			delete(s.sparse, r)
			e.bytes.give(&s.bytes, r.memory)
		} else if r.sparse() {
			s.sparse[r] = struct{}{}
		}
		s.markDirty()
		l.markStopped(n)
	}
}

// requeue returns tasks, which are in order, to their places in their lanes.
func (e *engine) requeue(tasks []*task) {
	var later *task
	for _, t := range slices.Backward(tasks) {
		from, to := t.lane, t.lane
		if from.unordered && t.retry != nil {
			to = &lane{stream: from.stream} // where it holds up no other
		}
		to.restore(t, later)
		later = t
		to.schedule()
		from.markStopped(1)
	}
}

// markStopped notes that n of the lane's tasks are no longer running.
func (l *lane) markStopped(n int) {
	l.running -= n
	l.schedule()
	s := l.stream
	s.watchReads()
	s.running -= n
	if s.running == 0 && s.halted {
		s.drained.notify()
	}
}
