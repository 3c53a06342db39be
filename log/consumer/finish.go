package consumer

import (
	"slices"

	"github.com/furrow/furrow/log"
)

// applyOutcome finishes or requeues the tasks of a call that has failed.
func (e *engine) applyOutcome(tasks []*task, out outcome) {
	for _, s := range out.truncated {
		s.halt()
	}
	var again []*task
	for i, t := range tasks {
		if out.dead {
			t.read.stream.counters.dead.Add(1)
			e.retire(tasks[i : i+1])
			t.lane.markStopped(1)
			continue
		}
		if out.finished[i] {
			e.finish(tasks[i : i+1])
			continue
		}
		again = append(again, t)
		if !out.due.IsZero() {
			t.retryLater(out)
		}
	}
	requeue(again)
}

func (t *task) retryLater(out outcome) {
	s, offset := t.read.stream, t.record.Offset
	t.retry = &log.RetryState{Offset: offset, Attempts: t.attempt(), Due: out.due}
	if out.snoozed {
		t.retry.Attempts--
	}
	if s.control.requests[offset] == retryNow { // it has had that attempt
		delete(s.control.requests, offset)
	}
	s.note.noteWait(out.asked)
	s.changes.noteRetry(*t.retry)
	s.markDirty()
	s.failed.notify()
}

// finish ends running tasks that have been handled.
func (e *engine) finish(tasks []*task) {
	for len(tasks) > 0 {
		// Neighbours mostly have their read and lane in common.
		r, l, n := tasks[0].read, tasks[0].lane, 1
		for n < len(tasks) && tasks[n].read == r && tasks[n].lane == l {
			n++
		}
		if e.opts.Monitor != nil {
			r.stream.counters.handled.Add(int64(n))
		}
		e.retire(tasks[:n])
		l.markStopped(n)
		tasks = tasks[n:]
	}
}

// retire has tasks of one read, which are in no lane's list, committed as finished.
func (e *engine) retire(tasks []*task) {
	r, memory := tasks[0].read, int64(0)
	s := r.stream
	for _, t := range tasks {
		t.done = true
		memory += t.memory()
		if t.retry != nil {
			s.forgetRetry(t.record.Offset)
		}
		s.changes.noteFinished(t.span())
		if r.reloaded {
			s.parking.offsets.remove(t.record.Offset)
		}
	}
	e.window.release(r, len(tasks), memory)
	if s.canPark() {
		e.window.held.give(&s.held, int64(len(tasks)))
	}
	s.markDirty()
}

func (s *stream) forgetRetry(offset int64) {
	delete(s.changes.retries, offset)
	delete(s.control.requests, offset)
}

// requeue returns tasks, which are in order, to their places in their lanes.
func requeue(tasks []*task) {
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
	s.watchSlowKeys()
	s.running -= n
	if s.running == 0 && s.halted {
		s.drained.notify()
	}
}
