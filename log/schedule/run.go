package schedule

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

const (
	claimPause = 50 * time.Millisecond
	fullPause  = 250 * time.Millisecond

	// maxSpareBatch is the size of a batch in a full store, whose spare room may be little.
	maxSpareBatch = 16 << 10

	// Cleaning yields to a backlog, whose entries it would copy in vain, but not for ever.
	maxBusyTurns = 64
)

// Run delivers what falls due, in the order of time and then of adding, and frees the room
// that delivered and cancelled entries took. It returns nil when ctx ends. While nothing is
// due or added, it writes nothing.
//
// One Run at a time delivers a store's entries. Any other waits, and takes over when that
// one returns. An entry that its topic refuses, or whose topic is gone, stays pending and is
// tried again, at most five minutes later, while the others go on. In a full store Run waits
// for room. It returns an error only if the schedule itself cannot be read or written, such
// as [log.ErrClosed] once the store is closed.
func (s *Scheduler) Run(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("schedule: %w: the context is nil", log.ErrInvalid)
	}
	k, err := s.awaitKeeper(ctx)
	if k == nil {
		return explain(err)
	}
	defer k.claim.Release()
	deleteSpareGroup(s.store)
	r := newRunner(k)
	for ctx.Err() == nil {
		next, err := r.turn()
		if err == nil {
			err = r.wait(ctx, next)
		}
		if err != nil {
			return explain(err)
		}
	}
	return nil
}

// awaitKeeper returns neither a keeper nor an error if ctx ends first.
func (s *Scheduler) awaitKeeper(ctx context.Context) (*keeper, error) {
	for ctx.Err() == nil {
		p, err := s.ensurePartition()
		if err == nil {
			var k *keeper
			k, err = s.newKeeper(p)
			if err == nil {
				return k, nil
			}
		}
		isClaimed := p != nil && errors.Is(err, log.ErrConflict)
		if !isClaimed && !errors.Is(err, log.ErrFull) {
			return nil, err
		}
		sleep(ctx, claimPause)
	}
	return nil, nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// runner is the state of a Run.
type runner struct {
	*keeper
	cleaner cleaner

	batchBytes int64 // shrinks after a failure, and grows back
	busyTurns  int   // since cleaning last had one
	warnedAt   time.Time

	// The partitions to which a commit has just failed. Their entries are postponed without a try.
	failing  map[*log.Partition]error
	failedAt time.Time
}

func newRunner(k *keeper) *runner {
	return &runner{keeper: k, cleaner: cleaner{keeper: k, sampledAt: -1}, batchBytes: maxBatchBytes, failing: map[*log.Partition]error{}}
}

// pause is what to wait for after a turn. The zero pause is none.
type pause struct {
	forRoom bool
	until   int64 // an entry is due, unless the log grows first
}

// turn delivers one batch, or cleans a little.
func (r *runner) turn() (pause, error) {
	defer r.warnOfDamage()
	if err := r.catchUp(); err != nil {
		return pause{}, err
	}
	due, err := r.index.nextDue()
	if err != nil {
		return pause{}, err
	}
	now, isFull := r.now().UnixNano(), false
	if due <= now && r.busyTurns < maxBusyTurns {
		r.busyTurns++
		err := r.deliver(now)
		if !errors.Is(err, log.ErrFull) {
			return pause{}, err
		}
		isFull = true
		r.warnFull(err)
		r.sawFull.Store(true)
	}
	r.busyTurns = 0
	cleaned, err := r.clean()
	switch {
	case errors.Is(err, log.ErrFull):
		r.warnFull(err)
		return pause{forRoom: isFull || due > now}, nil
	case errors.Is(err, log.ErrConflict): // an entry has changed under it
		return pause{}, nil
	case err != nil || cleaned:
		return pause{}, err
	}
	return pause{forRoom: isFull, until: due}, nil
}

func (r *runner) clean() (bool, error) {
	if r.sawFull.Swap(false) {
		if err := r.cleaner.makeRoom(); err != nil {
			return false, err
		}
	}
	cleaned, err := r.cleaner.step()
	if errors.Is(err, log.ErrFull) {
		r.cleaner.giveUpPass()
	}
	return cleaned, err
}

func (r *runner) wait(ctx context.Context, next pause) error {
	if next.forRoom {
		sleep(ctx, fullPause)
	}
	if next.forRoom || next.until == 0 {
		return nil
	}
	// Timers do not follow the wall clock, so this one must not be long.
	ctx, cancel := context.WithTimeout(ctx, min(time.Unix(0, next.until).Sub(r.now()), r.maxSleep))
	defer cancel()
	err := r.index.reader.Wait(ctx)
	if ctx.Err() != nil || errors.Is(err, log.ErrOutOfRange) {
		return nil
	}
	return err
}

// deliver tries one batch of what is due. After a failure the next is smaller, until it fits,
// or avoids the entry that is being changed, or is only the one that cannot be delivered.
func (r *runner) deliver(now int64) error {
	const shrinkBy, failingFor = 8, time.Second
	refs, done, err := r.index.earliest(now, r.batchBytes)
	if err != nil {
		return err
	}
	items, err := r.pending(refs)
	if err != nil {
		return err
	}
	if time.Since(r.failedAt) > failingFor {
		clear(r.failing)
	}
	d := newDelivery(r.store, now, r.failing)
	for _, it := range items {
		d.add(it)
	}
	err = r.commitDelivery(d, done, items, r.updateFor(d))
	if err == nil {
		r.batchBytes = min(2*r.batchBytes, maxBatchBytes)
		return nil
	}
	maySpare := r.maySpare()
	r.batchBytes = max(r.batchBytes/shrinkBy, 1)
	switch {
	case errors.Is(err, log.ErrFull) && maySpare && len(items) > 1:
		return err
	case errors.Is(err, log.ErrFull) && r.cleaner.inPass():
		r.batchBytes = maxSpareBatch
		return err
	case errors.Is(err, log.ErrConflict), len(refs) > 1, errors.Is(err, log.ErrFull) && !maySpare:
		return nil
	case len(items) == 0:
		return err
	}
	err = r.blameTarget(d, done, items[0], err)
	if errors.Is(err, log.ErrFull) && items[0].size > maxSpareBatch {
		return errors.Join(err, r.overtake(now))
	}
	return err
}

// overtake delivers the small entries that are due behind a large one, for which there is no
// room either to be delivered or to be postponed. It stops at the first batch that fails.
func (r *runner) overtake(now int64) error {
	refs, _, err := r.index.earliest(now, math.MaxInt64)
	if err != nil {
		return err
	}
	refs = slices.DeleteFunc(refs, func(due ref) bool { return due.size > maxSpareBatch || r.index.ahead[due.offset] })
	for len(refs) > 0 {
		done, n := progress{low: r.index.low}, 0
		for bytes := int64(0); n < len(refs) && bytes+refs[n].size <= maxSpareBatch; n++ {
			done.tail, bytes = append(done.tail, refs[n].offset), bytes+refs[n].size
		}
		items, err := r.pending(refs[:n])
		if err != nil {
			return err
		}
		d := newDelivery(r.store, now, r.failing)
		for _, it := range items {
			d.add(it)
		}
		if err := r.commitDelivery(d, done, items, r.updateFor(d)); err != nil {
			return err
		}
		refs = refs[n:]
	}
	return nil
}

// blameTarget postpones the one item of a delivery that has failed. If that works, the
// fault was its target's.
func (r *runner) blameTarget(failed *delivery, done progress, it item, cause error) error {
	d := newDelivery(r.store, failed.now, nil)
	d.postpone(it, cause)
	err := r.commitDelivery(d, done, []item{it}, r.store.Update)
	if errors.Is(err, log.ErrConflict) {
		return nil
	} else if err != nil {
		return err
	}
	for p := range failed.outputs {
		r.failing[p] = cause
	}
	r.failedAt, r.batchBytes = time.Now(), maxBatchBytes
	return nil
}

// maySpare reports whether a delivery may use the store's spare room. During a pass, that is
// for the copies.
func (r *runner) maySpare() bool { return r.batchBytes <= maxSpareBatch && !r.cleaner.inPass() }

// updateFor returns the Update for a delivery. Copies and indexes can take a store beyond its spare
// room for good, and then only deliveries empty it. So one may borrow the last room, if what came
// before it has been consumed.
func (r *runner) updateFor(d *delivery) updateFunc {
	return func(fn func(*log.Tx) error) error {
		err := r.store.Update(fn)
		if !errors.Is(err, log.ErrFull) || !r.maySpare() {
			return err
		}
		if !d.isAwaited() {
			err = updateInSpareRoom(r.store, r.p, fn) // which waits for consumers
		}
		if errors.Is(err, log.ErrFull) && d.isAwaited() {
			r.sawFull.Store(true)
			r.busyTurns = maxBusyTurns // cleaning comes next, while its copies still fit
			return updateInLastRoom(r.store, r.p, fn)
		}
		return err
	}
}

func (r *runner) commitDelivery(d *delivery, done progress, items []item, update updateFunc) error {
	if err := r.commit(change{done: done, taken: items, written: d.written(), also: d.appendOutputs}, update); err != nil {
		return err
	}
	for topic, refused := range d.refusals {
		r.logger.Warn("cannot deliver scheduled entries yet; will keep trying", "topic", topic, "entries", refused.entries, "error", refused.cause)
	}
	return nil
}

func (r *runner) warnFull(err error) {
	if time.Since(r.warnedAt) > time.Minute {
		r.warnedAt = time.Now()
		r.logger.Warn("the schedule is waiting for room", "error", err)
	}
}
