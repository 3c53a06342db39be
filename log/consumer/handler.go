package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/furrow/furrow/log/quota"
)

// handler calls the user's function. It does not change after begin, and needs no lock.
type handler struct {
	handle      func(context.Context, Message) error // one of the two is set
	handleBatch func(context.Context, Batch) error
	timeout     time.Duration
	quota       *quota.Quota
	timed       bool // there is a Monitor

	caller  context.Context // as given to Run
	run     context.Context // ends when Run is to stop
	stopRun func()
	calls   context.Context // outlasts run by Options.Drain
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

// begin makes the context of the calls, and returns what frees it.
func (h *handler) begin(caller, run context.Context, stopRun func(), opts Options) (free func()) {
	h.timeout, h.quota, h.timed = opts.Timeout, opts.Quota, opts.Monitor != nil
	h.caller, h.run, h.stopRun = caller, run, stopRun
	if opts.Drain == 0 {
		h.calls = h.run
		return func() {}
	}
	h.calls, free = context.WithCancel(context.WithoutCancel(h.run))
	context.AfterFunc(h.run, func() {
		select {
		case <-time.After(opts.Drain):
			free()
		case <-h.calls.Done():
		}
	})
	return free
}

// interrupted reports whether the handler's context has ended. A handler can learn of that
// before h.run does, from the caller's context or from its deadline.
func (h *handler) interrupted() bool {
	if deadline, ok := h.caller.Deadline(); h.caller.Err() != nil || ok && time.Until(deadline) <= 0 {
		h.stopRun()
	}
	return h.calls.Err() != nil
}

// call runs the handler on a turn, until it is over or recalled, or a call fails.
func (h *handler) call(w *worker, turn []*task, a *attempt) {
	first, last := 0, 0 // of the current tasks
	if h.timed {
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
	if h.handleBatch != nil {
		last = len(turn) - 1
		batch, bytes := make(Batch, len(turn)), 0
		for i, t := range turn {
			batch[i] = t.message(w.id)
			bytes += int(t.size)
		}
		if h.mayBegin(a, turn, bytes) {
			a.err = callWithin(h.calls, h.timeout, h.handleBatch, batch)
		}
		return
	}
	for ; ; first, last = first+1, last+1 {
		t := turn[last]
		if !h.mayBegin(a, turn[last:last+1], int(t.size)) {
			return
		}
		if h.timeout == 0 { // which spares a copy of the message
			a.err = h.handle(h.calls, t.message(w.id))
		} else {
			a.err = callWithin(h.calls, h.timeout, h.handle, t.message(w.id))
		}
		if a.err != nil || last == len(turn)-1 || !w.at.CompareAndSwap(int32(last), int32(last+1)) {
			return
		}
	}
}

// mayBegin waits for the quota, and reports whether a call may begin. None may once Run is to stop.
func (h *handler) mayBegin(a *attempt, tasks []*task, bytes int) bool {
	if q := h.quota; q != nil {
		began := time.Now()
		a.err = q.Wait(h.run, len(tasks), bytes)
		a.waited += time.Since(began)
		if a.err == nil && tasks[0].read.stream.control.paused.Load() {
			a.err = errPaused
		}
	}
	if a.err == nil {
		a.err = h.run.Err()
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
