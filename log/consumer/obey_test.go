package consumer_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestAPausedGroupBeginsNothingUntilItIsResumed(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(2, 50, 5)
		var seen notes
		start := func() running {
			return w.run(w.join(), consumer.Options{Workers: 2, Order: order}, func(ctx context.Context, m consumer.Message) error {
				defer time.Sleep(time.Second)
				return seen.handle(ctx, m)
			})
		}
		r := start()
		pass(2500 * time.Millisecond)
		w.check(must(w.store.Group("g")).Pause())
		begun := len(seen.all())
		pass(time.Minute)
		equal(w, "begun", len(seen.all()), begun)
		equal(w, "handled and committed", w.lag() < 100, true)

		image := w.disk.PowerCut(1)
		w.check(r.stop())
		w.restart(image)
		r = start()
		pass(time.Minute)
		equal(w, "begun after a restart", len(seen.all()), begun)

		w.check(must(w.store.Group("g")).Resume())
		pass(0)
		equal(w, "begun at once", len(seen.all()) > begun, true)
		pass(2 * time.Minute)
		equal(w, "handled", len(seen.all()), 100)
		w.check(r.stop())
	})
}

func TestRetryNowAndDiscardReachARunningConsumerAtOnce(t *testing.T) {
	for _, waiting := range []int{0, 100} {
		for _, paused := range []bool{false, true} {
			t.Run(fmt.Sprint("waiting ", waiting, " paused ", paused), func(t *testing.T) {
				inEveryOrder(t, func(w *world, order consumer.Order) {
					w.fill(2, 4, 1)
					var seen notes
					opts := consumer.Options{Order: order, Window: consumer.Window{Waiting: waiting}, Retry: consumer.Retry{Attempts: 2, Delay: time.Hour}}
					r := w.run(w.join(), opts, func(ctx context.Context, m consumer.Message) error {
						if m.Offset == 1 && m.Attempt == 1 {
							return errBoom
						}
						return seen.handle(ctx, m)
					})
					passCommitTime()
					g, before := must(w.store.Group("g")), len(seen.all())
					if paused {
						w.check(g.Pause())
					}
					w.check(g.RetryNow(w.in(0), 1))
					w.check(g.Discard(w.in(1), 1))
					pass(0)
					if paused {
						equal(w, "handled while paused", len(seen.all()), before)
						w.check(g.Resume())
						pass(0)
					}
					equal(w, "handled", seen.offsets(), []int64{0, 0, 1, 2, 2, 3, 3})
					w.check(r.stop())
					equal(w, "lag", w.lag(), 0)
				})
			})
		}
	}
}

func TestADiscardedRecordThatRetentionTakesIsNotMissed(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 3, 1)
		var d deadKey
		r := w.run(w.join(), d.options(100), d.handle)
		passCommitTime()
		d.mended.Store(true)
		w.check(w.in(0).TruncateBefore(1))
		w.check(must(w.store.Group("g")).Discard(w.in(0), 0))
		passCommitTime()
		w.check(r.stop())
		equal(w, "handled", d.offsets(), span(1, 3))
	})
}

func TestFetchObeysAPauseAndADiscard(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 3, 1)
		g := must(w.store.Group("g"))
		claim := must(g.Claim(w.in(0)))[0]
		w.check(claim.Commit(log.Progress{Retries: []log.RetryState{{Offset: 1, Attempts: 1}}}))
		claim.Release()
		w.check(g.Pause())
		m := w.join()
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		_, err := m.Fetch(ctx)
		w.wantErr(err, context.DeadlineExceeded)
		w.check(g.Discard(w.in(0), 1))
		w.check(g.Resume())
		fetched := notes{messages: must(m.Fetch(w.Context()))}
		equal(w, "fetched", fetched.offsets(), []int64{0, 2})
	})
}
