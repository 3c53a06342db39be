package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// once returns err from its first call, and passes later ones on.
func once(err error, then func(context.Context, consumer.Message) error) func(context.Context, consumer.Message) error {
	first := make(chan error, 1)
	first <- err
	return func(ctx context.Context, m consumer.Message) error {
		select {
		case err := <-first:
			return err
		default:
			return then(ctx, m)
		}
	}
}

// waits are the ways to ask for an hour's wait, with the attempt that follows.
var waits = []struct {
	name    string
	err     error
	retry   consumer.Retry
	attempt int
}{
	{"retry after", consumer.RetryAfter(errBoom, time.Hour), consumer.Retry{Attempts: 2, Jitter: 1}, 2},
	{"snooze", fmt.Errorf("busy: %w", consumer.Snooze(time.Hour)), consumer.Retry{Attempts: 2}, 1},
	{"snooze without retries", consumer.Snooze(time.Hour), consumer.Retry{}, 1},
}

func TestAWaitThatTheHandlerAsksForKeepsOrderAndFreesTheWorker(t *testing.T) {
	meanwhile := map[consumer.Order][]int64{consumer.ByPartition: {0}, consumer.ByKey: {0, 2, 4}, consumer.Unordered: {0, 2, 3, 4, 5}}
	for _, c := range waits {
		t.Run(c.name, func(t *testing.T) {
			inEveryOrder(t, func(w *world, order consumer.Order) {
				w.fill(1, 6, 2)
				var seen, failures notes
				opts := consumer.Options{Order: order, Retry: c.retry}
				opts.OnFailure = func(*consumer.HandlerError) { _ = failures.handle(w.Context(), consumer.Message{}) }
				r := w.run(w.join(), opts, seen.except(1, once(c.err, seen.handle)))
				pass(time.Hour - time.Second)
				equal(w, "handled meanwhile", seen.offsets(), meanwhile[order])
				pass(time.Second)
				equal(w, "handled", seen.offsets(), span(0, 6))
				next := seen.all()[len(meanwhile[order])]
				equal(w, "the next offset and attempt", []int{int(next.Offset), next.Attempt}, []int{1, c.attempt})
				equal(w, "failures", len(failures.all()), c.attempt-1)
				w.check(r.stop())
			})
		})
	}
}

func TestRetryAfterUsesAnAttempt(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		began := time.Now()
		err := w.run(w.join(), consumer.Options{Retry: consumer.Retry{Attempts: 3}}, func(context.Context, consumer.Message) error {
			return consumer.RetryAfter(errBoom, time.Minute)
		}).wait()
		w.wantErr(err, errBoom)
		equal(w, "time taken", time.Since(began), 2*time.Minute)
	})
}

func TestASnoozedBatchComesBackWhole(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		var sizes []int
		r := w.runBatches(w.join(), consumer.Options{}, func(_ context.Context, b consumer.Batch) error {
			sizes = append(sizes, len(b))
			if len(sizes) == 1 {
				return consumer.Snooze(time.Second)
			}
			return nil
		})
		passCommitTime()
		w.check(r.stop())
		equal(w, "batches", sizes, []int{10, 10})
	})
}

func TestMarksOnErrors(t *testing.T) {
	equal(t, "RetryAfter of nil", consumer.RetryAfter(nil, time.Second), nil)
	equal(t, "a wrapped mark", consumer.IsPermanent(consumer.RetryAfter(consumer.Permanent(errBoom), 0)), true)
	equal(t, "no mark", consumer.IsPermanent(errBoom) || consumer.IsPermanent(nil), false)
}

func TestJitterSpreadsRetriesWithinTheDelay(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 200, 200)
		began := time.Now()
		var delays []time.Duration
		opts := consumer.Options{Order: consumer.Unordered, Retry: consumer.Retry{Attempts: 2, Delay: time.Second, Jitter: 0.5}}
		r := w.run(w.join(), opts, func(_ context.Context, m consumer.Message) error {
			if m.Attempt == 1 {
				return errBoom
			}
			delays = append(delays, time.Since(began))
			return nil
		})
		passCommitTime()
		w.check(r.stop())
		least, most := slices.Min(delays), slices.Max(delays)
		if len(delays) != 200 || least < 500*time.Millisecond || most > time.Second || most-least < 250*time.Millisecond {
			w.Fatalf("%d retries came after %v to %v", len(delays), least, most)
		}
	})
}

func TestTimeoutFailsEachAttemptAnew(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		opts := consumer.Options{Timeout: time.Minute, Retry: consumer.Retry{Attempts: 2, Delay: time.Second}}
		began := time.Now()
		err := w.run(w.join(), opts, hang).wait()
		w.wantErr(err, context.DeadlineExceeded)
		equal(w, "error", err.Error(), "in-0, offset 0, attempt 2: timed out after 1m0s: context deadline exceeded")
		equal(w, "time taken", time.Since(began), 2*time.Minute+time.Second)

		err = w.runBatches(w.join(), opts, func(ctx context.Context, b consumer.Batch) error { return hang(ctx, b[0]) }).wait()
		w.wantErr(err, context.DeadlineExceeded)
	})
}

func TestDrainLetsRunningHandlersFinishAndBeginsNoOther(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 30, 3)
		opts := consumer.Options{Workers: 3, Order: consumer.Unordered, Drain: time.Minute, Retry: consumer.Retry{Attempts: 5}}
		r := w.run(w.join(), opts, func(ctx context.Context, m consumer.Message) error {
			if m.Offset == 2 {
				return hang(ctx, m)
			}
			time.Sleep(30 * time.Second)
			if m.Offset == 1 {
				return errBoom
			}
			return ctx.Err()
		})
		pass(time.Second)
		began := time.Now()
		w.check(r.stop())
		equal(w, "time to stop", time.Since(began), time.Minute)
		p := w.progress()
		if p.Offset != 1 || len(p.Finished) != 0 || len(p.Retries) != 1 || p.Retries[0].Offset != 1 {
			w.Fatalf("got %+v, want offset 0 finished, 1 failed and the rest untried", p)
		}

		r = w.run(w.join(), opts, new(notes).handle)
		passCommitTime()
		began = time.Now()
		w.check(r.stop())
		equal(w, "time to stop with nothing running", time.Since(began), 0)
	})
}

func TestBadTimesAndJitterAreRefused(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		for _, opts := range []consumer.Options{
			{Timeout: -1}, {Drain: -1},
			{Retry: consumer.Retry{Attempts: 2, Jitter: 1.5}},
			{Retry: consumer.Retry{Attempts: 2, Jitter: math.NaN()}},
		} {
			if err := w.run(w.join(), opts, fail).wait(); !errors.Is(err, log.ErrInvalid) {
				w.Errorf("%+v: got %v", opts, err)
			}
		}
	})
}

func TestAWaitThatTheHandlerAsksForOutlastsARestart(t *testing.T) {
	for _, c := range waits {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.fill(1, 2, 2)
				var seen notes
				opts, handle := consumer.Options{Order: consumer.ByKey, Retry: c.retry}, seen.except(0, once(c.err, seen.handle))
				r := w.run(w.join(), opts, handle)
				pass(time.Second)
				image := w.disk.PowerCut(1)
				w.check(r.stop())
				w.restart(image)
				w.add(w.in(0), 2, 2)
				r = w.run(w.join(), opts, handle)
				pass(time.Hour - 2*time.Second)
				equal(w, "handled meanwhile", seen.offsets(), []int64{1, 3})
				pass(time.Second)
				equal(w, "handled", seen.offsets(), span(0, 4))
				w.check(r.stop())
			})
		})
	}
}
