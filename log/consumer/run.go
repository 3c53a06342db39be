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
	return (&engine{handler: handler{handle: handle}}).run(ctx, src, opts)
}

// RunBatches is [Run] for a handler that takes many records at once, as
// [Options.Batch] allows. The batch is the handler's to keep. Records that must be
// in order are so within a batch, and are never in two batches that run at once.
//
// A batch is finished or fails as a whole. Its records are then retried one by
// one, so that only a record that has failed alone becomes a dead letter.
func RunBatches(ctx context.Context, src Source, opts Options, handle func(context.Context, Batch) error) error {
	return (&engine{handler: handler{handleBatch: handle}}).run(ctx, src, opts)
}

// engine is one call of Run. Each leased partition is a stream, which fetches
// records into its window and commits them. From the window a record goes into a
// lane, behind those that it must wait for. Lanes that are free to go stand in
// queues, and workers take records from them in turns.
type engine struct {
	opts    Options
	handler handler
	ctx     context.Context // ends when Run is to stop
	stop    context.CancelFunc

	// The lock guards the rest, and what changes in the streams, lanes, queues and workers.
	timedLock
	err, commitErr error // the first of each
	streams        map[*stream]struct{}
	window         sharedWindow
	dispatcher     dispatcher
	order          Order // in force, which may be stricter than that of opts
	postponed      bool  // a record has had to wait for its time
	admitted       int64 // how many records have gone into lanes
	pace           pace
}

func (e *engine) run(ctx context.Context, src Source, opts Options) error {
	if src == nil || e.handler.handle == nil && e.handler.handleBatch == nil {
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
	e.prepare(ctx, opts.withDefaults(e.handler.handleBatch != nil))
	defer opts.Monitor.watch(e)()
	defer e.handler.begin(ctx, e.ctx, e.stop, e.opts)()

	var streams, workers sync.WaitGroup
	for _, w := range e.dispatcher.workers {
		workers.Go(func() { e.work(w) })
	}
	if e.opts.Order == ByKey && len(e.dispatcher.workers) > 1 {
		workers.Go(func() { e.dispatcher.balanceLoop(e.ctx) })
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
	e.pace.alarm.stop()
	e.dispatcher.stopAlarms()
	if e.commitErr != nil {
		return errors.Join(e.err, e.commitErr)
	}
	return e.err
}

func (e *engine) prepare(ctx context.Context, opts Options) {
	e.opts = opts
	e.ctx, e.stop = context.WithCancel(ctx)
	e.began, e.unlocking = time.Now(), e.wakeNext
	e.order = opts.Order
	if opts.Workers == 1 && !opts.retries() {
		e.order = ByPartition // no record can overtake another until one is snoozed, and this is cheapest
	}
	e.streams = map[*stream]struct{}{}
	e.window = newSharedWindow(opts.Window, opts.Workers)
	e.dispatcher = newDispatcher(&e.timedLock, opts)
	e.pace.size = 1
}

// wakeNext wakes one worker and one stream that have something to do. Each of them wakes
// the next when it unlocks, so no more wake than are needed.
func (e *engine) wakeNext() {
	e.dispatcher.wakeWorkerFor(&e.dispatcher.shared)
	e.window.wakeOne()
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
