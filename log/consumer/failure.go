package consumer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

// outcome is what becomes of a worker's current tasks. In the zero outcome
// they are all finished.
type outcome struct {
	finished  []bool        // for each task
	due       time.Time     // of the others' next attempt; zero if they are left as they were
	dead      bool          // the only task has become a dead letter
	asked     time.Duration // the wait, if it is the handler that has chosen it
	snoozed   bool          // this attempt does not count
	truncated []*stream     // those whose partition has turned out to be truncated
}

func (a *attempt) failure() *HandlerError {
	m := a.current[0].message(0)
	return &HandlerError{m.Topic, m.Partition, m.Offset, m.Attempt, len(a.current), a.err, a.stack}
}

// handleFailure deals with a call that has failed. It runs without the lock, while the
// tasks still hold up their lanes.
func (e *engine) handleFailure(a *attempt) outcome {
	out := outcome{finished: make([]bool, len(a.current))}
	if snooze, ok := errors.AsType[snoozeError](a.err); ok && a.stack == nil && !IsPermanent(a.err) {
		markCommitted(a.current, out.finished)
		out.due, out.asked, out.snoozed = time.Now().Add(snooze.wait), snooze.wait, true
		return out
	}
	interrupted := e.handler.interrupted()
	if interrupted && a.stack == nil || a.skipped && (e.ctx.Err() != nil || errors.Is(a.err, errPaused)) {
		return out
	}
	if isEarly(a.err) && a.stack == nil {
		markCommitted(a.current, out.finished)
		return out
	}
	out.truncated = truncatedStreams(a.current, a.err)
	if out.truncated != nil {
		return out
	}
	failure := a.failure()
	for _, t := range a.current {
		t.read.stream.counters.failed.Add(1)
	}
	if e.opts.OnFailure != nil {
		e.opts.OnFailure(a.failure())
	}
	markCommitted(a.current, out.finished)
	if interrupted || !e.opts.retries() {
		e.fail(failure)
		return out
	}

	after, asked := errors.AsType[retryAfterError](a.err)
	again := !IsPermanent(a.err) && failure.Attempt < e.opts.Retry.Attempts
	out.due = time.Now()
	switch {
	case asked && (again || len(a.current) > 1):
		out.due, out.asked = out.due.Add(after.wait), after.wait
	case again:
		out.due = out.due.Add(e.opts.Retry.delay(failure.Attempt))
	case len(a.current) > 1 || out.finished[0]:
		// Any one record may have failed a batch, so each gets a try of its own.
	case e.opts.DeadLetter == nil:
		e.fail(failure)
	default:
		err := writeDeadLetter(e.opts.DeadLetter, a.current[0], failure)
		out.dead = err == nil
		out.truncated = truncatedStreams(a.current, err)
		markCommitted(a.current, out.finished) // it may have been discarded meanwhile
		if isEarly(err) {
			out.due = time.Time{}
		} else if err != nil && out.truncated == nil && !out.finished[0] {
			e.fail(fmt.Errorf("writing to the dead-letter topic %q: %w; the record is %w", e.opts.DeadLetter.Name(), err, failure))
		}
	}
	return out
}

// isEarly reports whether a full store has refused a transaction only until older
// records are finished. It has waited for that, so another try need not.
func isEarly(err error) bool {
	type temporary interface {
		error
		Temporary() bool
	}
	t, ok := errors.AsType[temporary](err)
	return ok && t.Temporary() && errors.Is(t, log.ErrFull)
}

// markCommitted finds the tasks that the handler has finished in a transaction.
// Another attempt at one of them could only fail or repeat its effects.
func markCommitted(tasks []*task, finished []bool) {
	for i, t := range tasks {
		if claim := t.read.stream.claim; claim != nil {
			finished[i] = claim.Finished(log.OffsetRange{First: t.record.Offset, Next: t.record.Offset + 1})
		}
	}
}

// truncatedStreams returns the tasks' streams whose truncation explains err. A
// transaction cannot commit their records, through no fault of the handler.
func truncatedStreams(tasks []*task, err error) (truncated []*stream) {
	if !errors.Is(err, log.ErrTruncated) {
		return nil
	}
	var asked []*stream
	for _, t := range tasks {
		s := t.read.stream
		if l, ok := s.lease.(*lease); ok && !slices.Contains(asked, s) {
			asked = append(asked, s)
			if l.claim.Err() != nil {
				truncated = append(truncated, s)
			}
		}
	}
	return truncated
}
