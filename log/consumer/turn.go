package consumer

import (
	"cmp"
	"slices"
	"time"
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

// takeTurn gives w its next tasks, and reports whether there are any.
func (e *engine) takeTurn(w *worker) bool {
	if e.postponed {
		e.relaxOrder()
	}
	first := e.dispatcher.nextLane(w)
	for ; first != nil; first = e.dispatcher.nextLane(w) {
		if s := first.stream; s.control.hasNews() {
			s.obey()
		} else if first.head.isDiscarded() {
			first.dropHead()
		} else {
			break
		}
	}
	if first == nil {
		return false
	}
	q, class := first.queue, first.stream.class
	if e.handler.handleBatch != nil {
		w.turn = q.take(class, w.buffer, load{e.opts.Batch.Records, e.opts.Batch.Bytes})
		slices.SortFunc(w.turn, func(a, b *task) int { return cmp.Compare(a.rank, b.rank) })
	} else {
		size := e.pace.size
		if first.head.isWatched() {
			size = min(size, maxWatchedTasks)
		}
		w.turn = q.take(class, w.buffer, load{size, noLimit})
	}
	w.buffer, w.turnBegan = w.turn, e.now
	return true
}

// beginTurn starts the clock of the turn that w has taken.
func (e *engine) beginTurn(w *worker) {
	w.turnBegan = e.now
	if e.handler.handleBatch == nil && len(w.turn) > 1 {
		w.at.Store(0)
		e.watchTurn(e.now)
	}
}

// take removes a class's tasks up to a limit, but at least one.
func (q *queue) take(class int, buffer []*task, limit load) []*task {
	tasks, bytes := buffer[:0], int64(0)
	fits := func(t *task) bool {
		return len(tasks) == 0 ||
			len(tasks) < limit.records && bytes+int64(t.size) <= limit.bytes && !t.goesAlone() && !tasks[0].goesAlone()
	}
	for l := q.first(class); l != nil && fits(l.head) && (len(tasks) == 0 || !l.stream.control.hasNews()); l = q.first(class) {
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
	for _, w := range e.dispatcher.workers {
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

func (e *engine) recallAll() {
	for _, w := range e.dispatcher.workers {
		e.recall(w)
	}
}

// recall reduces w's turn to its current task.
func (e *engine) recall(w *worker) {
	at := w.at.Swap(recalled)
	if at != recalled {
		e.finish(w.turn[:at])
		requeue(w.turn[at+1:])
		w.turn = w.turn[at : at+1]
	}
}

// endTurn finishes or requeues w's tasks. It got as far as tried.
func (e *engine) endTurn(w *worker, tried []*task, out outcome) {
	took := max(e.now-w.turnBegan, 1)
	e.pace.size = int(max(1, min(int64(len(tried))*int64(turnTime)/int64(took), 2*int64(e.pace.size), maxTurnTasks)))
	e.dispatcher.charge(w, tried, took)

	e.recall(w)
	if out.finished == nil {
		e.finish(w.turn)
	} else {
		e.applyOutcome(w.turn, out)
	}
	w.dropTurn()
}

func (w *worker) dropTurn() {
	clear(w.buffer) // or it would hold on to the records
	w.turn = nil
}
