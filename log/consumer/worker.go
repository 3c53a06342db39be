package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// worker is a goroutine that calls the handler.
type worker struct {
	id   int
	wake signal

	// at is the index in the turn of the current task; those before are finished.
	// The worker moves it on without the lock, unless it has been recalled.
	at atomic.Int32

	// Guarded by the engine's lock.
	own          queue   // the lanes of its keys
	turn         []*task // the part of buffer that is still running or yet to run
	buffer       []*task
	idle, listed bool // listed in engine.idle
	shares       timeShares
	guard        guard
	turnBegan    time.Duration
	busySince    time.Duration
}

// attempt is how far a worker got in its turn.
type attempt struct {
	tried   []*task // all but the current ones are finished
	current []*task
	err     error
	stack   []byte        // of a panic
	waited  time.Duration // for the quota
	skipped bool          // the current ones never got to the handler
}

var (
	errGoexit = errors.New("the handler called runtime.Goexit")
	errPaused = errors.New("the group was paused while the call waited for the quota")
)

func (e *engine) work(w *worker) {
	var a attempt
	defer func() {
		if a.current != nil { // the goroutine is being ended from within a call
			a.err, a.stack = errGoexit, debug.Stack()
			e.fail(a.failure())
			e.lock()
			defer e.unlock()
			e.unguardTurn(w, true)
			e.endTurn(w, a.tried, outcome{finished: make([]bool, len(a.current))})
		}
	}()
	e.lock()
	for e.awaitTurn(w) {
		turn := w.turn
		e.unlock()
		if w.guard.crashed {
			a = attempt{tried: turn, current: turn, err: errCrashed}
		} else {
			e.call(w, turn, &a)
		}
		if w.guard.alone != nil { // whatever follows the call is not the record's doing
			e.lock()
			e.unguardTurn(w, !a.skipped)
			e.unlock()
		}
		var out outcome
		if a.err != nil {
			out = e.handleFailure(&a)
		}
		e.lock()
		e.unguardTurn(w, true)
		e.endTurn(w, a.tried, out)
		a = attempt{}
	}
	e.unlock()
}

// awaitTurn reports whether w has a turn, or else is to stop. It gives up the
// engine's lock while it waits.
func (e *engine) awaitTurn(w *worker) bool {
	for e.ctx.Err() == nil {
		if e.takeTurn(w) {
			if e.opts.Retry.CountCrashes && !e.guardTurn(w) {
				continue
			}
			e.beginTurn(w)
			return true
		}
		w.idle = true
		if !w.listed {
			w.listed = true
			e.idle = append(e.idle, w)
		}
		e.unlock()
		select {
		case <-w.wake:
		case <-e.ctx.Done():
		}
		e.lock()
	}
	return false
}

// call runs the handler on a turn, until it is over or recalled, or a call fails.
func (e *engine) call(w *worker, turn []*task, a *attempt) {
	first, last := 0, 0 // of the current tasks
	if e.opts.Monitor != nil {
		began := time.Now()
		defer func() { countTime(a.tried, time.Since(began)-a.waited) }()
	}
	defer func() {
		a.tried, a.current = turn[:last+1], turn[first:last+1]
		switch cause := recover().(type) {
		case nil:
		case error:
			a.err, a.stack = fmt.Errorf("panic: %w", cause), debug.Stack()
		default:
			a.err, a.stack = fmt.Errorf("panic: %v", cause), debug.Stack()
		}
	}()
	if e.handleBatch != nil {
		last = len(turn) - 1
		batch, bytes := make(Batch, len(turn)), 0
		for i, t := range turn {
			batch[i] = t.message(w.id)
			bytes += int(t.size)
		}
		if e.mayBegin(a, turn, bytes) {
			a.err = callWithin(e.calls, e.opts.Timeout, e.handleBatch, batch)
		}
		return
	}
	for ; ; first, last = first+1, last+1 {
		t := turn[last]
		if !e.mayBegin(a, turn[last:last+1], int(t.size)) {
			return
		}
		if e.opts.Timeout == 0 { // which spares a copy of the message
			a.err = e.handle(e.calls, t.message(w.id))
		} else {
			a.err = callWithin(e.calls, e.opts.Timeout, e.handle, t.message(w.id))
		}
		if a.err != nil || last == len(turn)-1 || !w.at.CompareAndSwap(int32(last), int32(last+1)) {
			return
		}
	}
}

// mayBegin waits for the quota, and reports whether a call may begin. None may once Run is to stop.
func (e *engine) mayBegin(a *attempt, tasks []*task, bytes int) bool {
	if q := e.opts.Quota; q != nil {
		began := time.Now()
		a.err = q.Wait(e.ctx, len(tasks), bytes)
		a.waited += time.Since(began)
		if a.err == nil && tasks[0].read.stream.control.paused.Load() {
			a.err = errPaused
		}
	}
	if a.err == nil {
		a.err = e.ctx.Err()
	}
	a.skipped = a.err != nil
	return !a.skipped
}

// callWithin calls a handler whose context ends after a timeout, unless that is zero.
func callWithin[T Message | Batch](ctx context.Context, timeout time.Duration, handle func(context.Context, T) error, work T) error {
	if timeout == 0 {
		return handle(ctx, work)
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := handle(limited, work)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("timed out after %v: %w", timeout, err)
	}
	return err
}
