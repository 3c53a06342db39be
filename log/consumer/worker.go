package consumer

import (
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
	idle, listed bool // listed in dispatcher.idle
	shares       timeShares
	guard        guard
	turnBegan    time.Duration
	busySince    time.Duration
}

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
			e.handler.call(w, turn, &a)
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
		e.dispatcher.markIdle(w)
		e.unlock()
		select {
		case <-w.wake:
		case <-e.ctx.Done():
		}
		e.lock()
	}
	return false
}
