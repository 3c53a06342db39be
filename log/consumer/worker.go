package consumer

import (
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
	turnBegan    time.Duration
	busySince    time.Duration
}

// attempt is how far a worker got in its turn.
type attempt struct {
	tried   []*task // all but the current ones are finished
	current []*task
	err     error
	stack   []byte // of a panic
}

var errGoexit = errors.New("the handler called runtime.Goexit")

func (e *engine) work(w *worker) {
	var a attempt
	defer func() {
		if a.current != nil { // the goroutine is being ended from within a call
			a.err, a.stack = errGoexit, debug.Stack()
			e.fail(a.failure())
			e.lock()
			defer e.unlock()
			e.endTurn(w, a.tried, outcome{finished: make([]bool, len(a.current))})
		}
	}()
	e.lock()
	for e.awaitTurn(w) {
		turn := w.turn
		e.unlock()
		e.call(w, turn, &a)
		var out outcome
		if a.err != nil {
			out = e.handleFailure(&a)
		}
		e.lock()
		e.endTurn(w, a.tried, out)
		a = attempt{}
	}
	e.unlock()
}

// awaitTurn reports whether w has a turn, or else is to stop. It gives up the
// engine's lock while it waits.
func (e *engine) awaitTurn(w *worker) bool {
	for e.ctx.Err() == nil {
		if e.beginTurn(w) {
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
		a.err = e.awaitQuota(len(turn), bytes)
		if a.err == nil {
			a.err = e.handleBatch(e.ctx, batch)
		}
		return
	}
	for ; ; first, last = first+1, last+1 {
		t := turn[last]
		a.err = e.awaitQuota(1, int(t.size))
		if a.err != nil {
			return
		}
		a.err = e.handle(e.ctx, t.message(w.id))
		if a.err != nil || last == len(turn)-1 || !w.at.CompareAndSwap(int32(last), int32(last+1)) {
			return
		}
	}
}

// awaitQuota waits until a call may begin, and fails if Run is stopping.
func (e *engine) awaitQuota(records, bytes int) error {
	if q := e.opts.Quota; q != nil {
		if err := q.Wait(e.ctx, records, bytes); err != nil {
			return err
		}
	}
	return e.ctx.Err()
}
