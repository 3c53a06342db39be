package consumer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

// verdict is what becomes of the tasks in a worker's hand. In the zero verdict
// they are all finished.
type verdict struct {
	finished []bool    // for each task
	due      time.Time // of the others' next attempt; zero if this one does not count
	void     []*stream // those whose lease has turned out to be void
}

func (a *attempt) failure() *HandlerError {
	m := a.inHand[0].message(0)
	return &HandlerError{m.Topic, m.Partition, m.Offset, m.Attempt, len(a.inHand), a.err, a.stack}
}

// judge deals with a call that has failed. It runs without the lock, while the
// tasks still hold up their lanes.
func (e *engine) judge(a *attempt) verdict {
	v := verdict{finished: make([]bool, len(a.inHand))}
	stopping := e.stopping()
	if stopping && a.stack == nil {
		return v
	}
	v.void = voidStreams(a.inHand, a.err)
	if v.void != nil {
		return v
	}
	failure := a.failure()
	if e.opts.OnFailure != nil {
		e.opts.OnFailure(a.failure())
	}
	markCommitted(a.inHand, v.finished)
	if stopping || !e.opts.retries() {
		e.fail(failure)
		return v
	}

	_, permanent := errors.AsType[permanentError](a.err)
	v.due = time.Now()
	switch {
	case !permanent && failure.Attempt < e.opts.Retry.Attempts:
		v.due = v.due.Add(e.opts.Retry.delay(failure.Attempt))
	case len(a.inHand) > 1 || v.finished[0]:
		// Any one record may have failed a batch, so each gets a try of its own.
	case e.opts.DeadLetter == nil:
		e.fail(failure)
	default:
		err := bury(e.opts.DeadLetter, a.inHand[0], failure)
		if v.finished[0], v.void = err == nil, voidStreams(a.inHand, err); err != nil && v.void == nil {
			e.fail(fmt.Errorf("writing to the dead-letter topic %q: %w; the record is %w", e.opts.DeadLetter.Name(), err, failure))
		}
	}
	return v
}

// markCommitted finds the tasks that the handler has finished in a transaction.
// Another attempt at one of them could only fail or repeat its effects.
func markCommitted(tasks []*task, finished []bool) {
	var of *log.Claim
	var stored log.Progress
	for i, t := range tasks {
		if claim := t.read.stream.claim; claim != nil {
			if claim != of {
				of, stored = claim, claim.Progress()
			}
			finished[i] = isFinished(stored, t.record.Offset)
		}
	}
}

// voidStreams returns the tasks' streams whose truncation explains err. A
// transaction cannot commit their records, through no fault of the handler.
func voidStreams(tasks []*task, err error) (void []*stream) {
	if !errors.Is(err, log.ErrTruncated) {
		return nil
	}
	var asked []*stream
	for _, t := range tasks {
		s := t.read.stream
		if l, ok := s.lease.(*lease); ok && !slices.Contains(asked, s) {
			asked = append(asked, s)
			if l.claim.Err() != nil {
				void = append(void, s)
			}
		}
	}
	return void
}
