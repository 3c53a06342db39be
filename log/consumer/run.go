package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

// Run fetches, handles and commits the source's records until ctx ends or a
// failure stops it. Either way it ends the context of the handlers that are
// running, after [Options.Drain], waits for them, and commits what is finished. It
// returns nil if ctx has ended and that commit succeeds. Calling it again goes on
// from there.
//
// A record is finished when its handler returns nil. An error or a panic stops
// Run with a [*HandlerError], unless [Options.Retry] or [Options.DeadLetter] takes
// care of it. An error after the handler's context has ended is no failure and no
// attempt: the record is left for the next Run. A panic then is still returned.
func Run(ctx context.Context, src Source, opts Options, handle func(context.Context, Message) error) error {
	opts.Batch = BatchLimits{}
	return (&engine{handle: handle}).run(ctx, src, opts)
}

// RunBatches is [Run] for a handler that takes many records at once, as
// [Options.Batch] allows. The batch is the handler's to keep. Records that must be
// in order are so within a batch, and are never in two batches that run at once.
//
// A batch is finished or fails as a whole. Its records are then retried one by
// one, so that only a record that has failed alone becomes a dead letter.
func RunBatches(ctx context.Context, src Source, opts Options, handle func(context.Context, Batch) error) error {
	return (&engine{handleBatch: handle}).run(ctx, src, opts)
}

// engine is one call of Run. Each leased partition is a stream, which fetches
// records into its window and commits them. From the window a record goes into a
// lane, behind those that it must wait for. Lanes that are free to go stand in
// queues, and workers take records from them in turns.
type engine struct {
	opts        Options
	handle      func(context.Context, Message) error // one of the two is set
	handleBatch func(context.Context, Batch) error
	caller      context.Context // as given to Run
	ctx         context.Context // ends when Run is to stop
	stop        context.CancelFunc
	calls       context.Context // the handler's, which outlasts ctx by Options.Drain
	began       time.Time
	workers     []*worker

	// mu guards the rest, and what changes in the streams, lanes, queues and
	// workers. Only the engine's methods take it, through lock and unlock, and it
	// is never held during I/O.
	mu             sync.Mutex
	now            time.Duration // since began, when mu was taken
	err, commitErr error         // the first of each
	order          Order         // in force, which may be stricter than that of opts
	streams        map[*stream]struct{}
	records, bytes budget
	held           budget              // the records in the window or parked, of streams that can park
	reloaded       load                // the part of the window that has been read again
	reloaders      map[signal]struct{} // those that wait for it to shrink
	classes        map[string]int      // by topic
	postponed      bool                // a record has had to wait for its time
	admitted       int64               // how many records have gone into lanes
	shared         queue               // lanes that any worker may take
	idle           []*worker           // may list some that have since been woken
	pace           pace
	balance        balance
}

func (e *engine) run(ctx context.Context, src Source, opts Options) error {
	if src == nil || e.handle == nil && e.handleBatch == nil {
		return fmt.Errorf("consumer: %w: the source or the handler is nil", log.ErrInvalid)
	}
	m, isMember := src.(*Member)
	if isMember && (m == nil || m.coordinator == nil) {
		return fmt.Errorf("consumer: %w: the member is nil, or not from Join", log.ErrInvalid)
	}
	if err := opts.validate(); err != nil {
		return err
	}
	if isMember {
		if err := m.checkOptions(opts); err != nil {
			return err
		}
	}
	e.prepare(ctx, opts.withDefaults(e.handleBatch != nil))
	defer opts.Monitor.watch(e)()
	defer e.beginCalls()()

	var streams, workers sync.WaitGroup
	for _, w := range e.workers {
		workers.Go(func() { e.work(w) })
	}
	if e.opts.Order == ByKey && len(e.workers) > 1 {
		workers.Go(e.balanceLoop)
	}
	for lease, err := range src.Leases(e.ctx) {
		if err == nil && lease == nil {
			err = fmt.Errorf("consumer: %w: the source yielded a nil lease", log.ErrInvalid)
		}
		if err == nil && opts.Retry.CountCrashes && !isMembers(lease) {
			lease.Release()
			err = fmt.Errorf("consumer options: %w: Retry.CountCrashes needs a Member as the source", log.ErrInvalid)
		}
		if err != nil {
			if e.ctx.Err() == nil {
				e.fail(err)
			}
			break
		}
		streams.Go(e.newStream(lease).serve)
	}
	streams.Wait()
	e.stop()
	workers.Wait()

	e.lock()
	defer e.unlock()
	e.stopTimers()
	if e.commitErr != nil {
		return errors.Join(e.err, e.commitErr)
	}
	return e.err
}

func (e *engine) prepare(ctx context.Context, opts Options) {
	e.opts, e.caller, e.began = opts, ctx, time.Now()
	e.ctx, e.stop = context.WithCancel(ctx)
	e.order = opts.Order
	if opts.Workers == 1 && !opts.retries() {
		e.order = ByPartition // no record can overtake another until one is snoozed, and this is cheapest
	}
	e.streams = map[*stream]struct{}{}
	e.records.limit = min(int64(opts.Window.Records), noLimit)
	e.bytes.limit = min(opts.Window.Bytes, noLimit)
	e.held.limit = e.records.limit + min(int64(opts.Window.Waiting), noLimit)
	e.classes, e.reloaders = map[string]int{}, map[signal]struct{}{}
	e.pace.size = 1
	for id := range opts.Workers {
		w := &worker{id: id, wake: newSignal()}
		w.own.owner = w
		w.at.Store(recalled)
		e.workers = append(e.workers, w)
	}
	if opts.Order == ByKey {
		e.balance = newBalance(opts.Workers)
	}
}

// beginCalls makes the handler's context, and returns what frees it.
func (e *engine) beginCalls() (free func()) {
	if e.opts.Drain == 0 {
		e.calls = e.ctx
		return func() {}
	}
	e.calls, free = context.WithCancel(context.WithoutCancel(e.ctx))
	context.AfterFunc(e.ctx, func() {
		select {
		case <-time.After(e.opts.Drain):
			free()
		case <-e.calls.Done():
		}
	})
	return free
}

func (e *engine) lock() {
	e.mu.Lock()
	e.now = time.Since(e.began)
}

// unlock first wakes one worker and one stream that have something to do. Each
// of them wakes the next when it unlocks, so no more wake than are needed.
func (e *engine) unlock() {
	e.wakeWorkerFor(&e.shared)
	e.records.wakeOne()
	e.bytes.wakeOne()
	e.held.wakeOne()
	e.mu.Unlock()
}

// fail stops Run. No call of the handler begins after it.
func (e *engine) fail(err error) {
	e.lock()
	defer e.unlock()
	if e.err == nil {
		e.err = err
	}
	e.stop()
}

// interrupted reports whether the handler's context has ended. A handler can learn of that
// before e.ctx does, from the caller's context or from its deadline.
func (e *engine) interrupted() bool {
	if deadline, ok := e.caller.Deadline(); e.caller.Err() != nil || ok && time.Until(deadline) <= 0 {
		e.stop()
	}
	return e.calls.Err() != nil
}

func (e *engine) stopTimers() {
	e.pace.alarm.stop()
	e.shared.alarm.stop()
	for _, w := range e.workers {
		w.own.alarm.stop()
	}
}
