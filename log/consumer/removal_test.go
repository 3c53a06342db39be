package consumer_test

import (
	"context"
	"errors"
	"iter"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// altered is a source that changes another's leases.
type altered struct {
	consumer.Source
	alter func(consumer.Lease) consumer.Lease
}

func (a altered) Leases(ctx context.Context) iter.Seq2[consumer.Lease, error] {
	return func(yield func(consumer.Lease, error) bool) {
		for l, err := range a.Source.Leases(ctx) {
			if err == nil {
				l = a.alter(l)
			}
			if !yield(l, err) {
				return
			}
		}
	}
}

// inheriting is a lease that began with any progress.
type inheriting struct {
	consumer.Lease
	began log.Progress
}

func (l inheriting) Progress() log.Progress { return l.began }

// refusing is a lease whose first commits find the store full.
type refusing struct {
	consumer.Lease
	refusals *atomic.Int32
}

func (l refusing) Commit(p log.Progress) error {
	if l.refusals.Add(-1) >= 0 {
		return log.ErrFull
	}
	return l.Lease.Commit(p)
}

func TestAFullWindowLearnsOfATruncation(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		var seen notes
		var failed atomic.Bool
		opts := consumer.Options{Window: consumer.Window{Records: 2}, Retry: consumer.Retry{Attempts: 2, Delay: time.Hour}}
		r := w.run(w.join(), opts, seen.except(5, func(ctx context.Context, m consumer.Message) error {
			if !failed.Swap(true) {
				return errBoom
			}
			return seen.handle(ctx, m)
		}))
		passCommitTime()
		w.check(w.in(0).TruncateAfter(4))
		w.add(w.in(0), 2, 1)
		passCommitTime()
		w.check(r.stop())
		equal(w, "handled", seen.offsets(), span(0, 7))
	})
}

func TestALeaseTakenJustBeforeATruncationDeliversNothingOutOfOrder(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		w.check(must(w.store.Group("g")).Reset(w.in(0), 4))
		var truncated atomic.Bool
		var seen notes
		r := w.run(altered{w.join(), func(l consumer.Lease) consumer.Lease {
			if !truncated.Swap(true) {
				w.check(w.in(0).TruncateAfter(4))
				w.add(w.in(0), 2, 1)
			}
			return l
		}}, consumer.Options{}, seen.handle)
		passCommitTime()
		w.check(r.stop())
		equal(w, "handled", seen.offsets(), span(4, 7))
	})
}

func TestAHandOverThatWaitsForACommitEndsAtATruncation(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(2, 5, 1)
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		m := w.join()
		batch := append(must(m.Fetch(ctx)), must(m.Fetch(ctx))...)
		var seen notes
		r := w.run(w.join(), consumer.Options{}, seen.handle)
		passCommitTime()
		w.check(errors.Join(w.in(0).TruncateAfter(2), w.in(1).TruncateAfter(2)))
		w.wantErr(w.store.Update(batch.Commit), log.ErrTruncated)
		for ctx.Err() == nil {
			_, _ = m.Fetch(ctx) // until the time is up
		}
		w.check(r.stop())
		equal(w, "handled by the other member", seen.offsets(), span(0, 3))
	})
}

func TestSkipOfAnErrorFromBeforeALowerResetSkipsNothing(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 0, 1)
		m := w.join()
		w.check(w.in(0).Reset(100))
		_, err := m.Fetch(w.Context())
		stale, _ := errors.AsType[*consumer.MissedError](err)
		w.check(w.in(0).Reset(0))
		w.add(w.in(0), 1, 1)
		equal(w, "fetched", len(must(m.Fetch(w.Context()))), 1)
		w.check(m.Skip(stale))

		w.check(w.in(0).Reset(20))
		w.add(w.in(0), 1, 1)
		_, err = m.Fetch(w.Context())
		missed, _ := errors.AsType[*consumer.MissedError](err)
		equal(w, "missed", missed, &consumer.MissedError{Topic: "in", First: 1, Next: 20})
	})
}

func TestCatchingUpEndsAtATruncation(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		m := w.join()
		ctx, stop := m.UntilCaughtUp(w.Context())
		defer stop()
		passCommitTime()
		w.check(w.in(0).TruncateAfter(4))
		r := w.run(m, consumer.Options{}, new(notes).handle)
		passCommitTime()
		w.check(r.stop())
		w.wantErr(ctx.Err(), context.Canceled)
	})
}

func TestAnyInheritedProgressIsHarmless(t *testing.T) {
	began := log.Progress{
		Offset:   1,
		Finished: []log.OffsetRange{{First: 7, Next: 9}, {First: 6, Next: 2}, {First: -5, Next: 2}, {First: 3, Next: 4}, {First: 7, Next: 8}},
		Retries:  []log.RetryState{{Offset: 5, Attempts: math.MaxInt}, {Offset: 2, Attempts: -7}, {Offset: 4, Attempts: math.MinInt}},
	}
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(1, 10, 3)
		var seen notes
		var failed [10]atomic.Bool
		src := altered{w.join(), func(l consumer.Lease) consumer.Lease { return inheriting{l, began} }}
		opts := consumer.Options{Order: order, Retry: consumer.Retry{Attempts: consumer.Forever}}
		r := w.run(src, opts, func(ctx context.Context, m consumer.Message) error {
			if m.Attempt < 1 || !failed[m.Offset].Swap(true) {
				return errBoom
			}
			return seen.handle(ctx, m)
		})
		pass(time.Hour)
		w.check(r.stop())
		equal(w, "handled", seen.offsets(), []int64{2, 4, 5, 6, 9})
		equal(w, "progress", w.progress(), log.Progress{Offset: 10})
	})
}

func TestValuesThatWouldPanicAreRefused(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		var none *consumer.Member
		nilLeases := altered{w.join(), func(l consumer.Lease) consumer.Lease {
			l.Release()
			return nil
		}}
		for _, src := range []consumer.Source{none, new(consumer.Member), nilLeases} {
			w.wantErr(w.run(src, consumer.Options{}, fail).wait(), log.ErrInvalid)
		}
		w.wantErr(w.run(w.join(), consumer.Options{DeadLetter: new(log.Topic)}, fail).wait(), log.ErrInvalid)
		w.wantErr(must(w.join().Fetch(w.Context())).Commit(nil), log.ErrInvalid)
	})
}

func TestTheLastCommitRepeatsOneThatFoundTheStoreFull(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		var refusals atomic.Int32
		refusals.Store(1)
		src := altered{w.join(), func(l consumer.Lease) consumer.Lease { return refusing{l, &refusals} }}
		w.wantErr(w.run(src, consumer.Options{}, new(notes).handle).wait(), log.ErrFull)
		equal(w, "progress", w.progress(), log.Progress{Offset: 10})

		// If it stays full, Run gives up, and the next repeats only what was not committed.
		w.add(w.in(0), 5, 1)
		refusals.Store(100)
		w.wantErr(w.run(src, consumer.Options{}, new(notes).handle).wait(), log.ErrFull)
		equal(w, "commits tried", 100-refusals.Load(), 2)
		equal(w, "handled by the next Run", w.drain(consumer.Options{}).offsets(), span(10, 15))
	})
}
