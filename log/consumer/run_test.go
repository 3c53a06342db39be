package consumer_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/quota"
)

func TestRunResumesWhereItWasCancelled(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1000, 7)
		m, seen := w.join(), new(notes)
		for _, last := range []int64{0, 400, 999} {
			ctx, cancel := context.WithCancel(w.Context())
			w.check(consumer.Run(ctx, m, consumer.Options{CommitEvery: time.Hour}, func(ctx context.Context, m consumer.Message) error {
				if m.Topic != "in" || m.Partition != 0 || m.Attempt != 1 || m.Worker != 0 || string(m.Value) != "value" {
					w.Errorf("got %+v", m)
				}
				if m.Offset == last {
					cancel()
				}
				return seen.handle(ctx, m)
			}))
			cancel()
			equal(w, "progress", w.progress(), log.Progress{Offset: last + 1})
			equal(w, "handled", seen.offsets(), span(0, last+1))
		}
	})
}

func TestFailureStopsRunAndWhatIsOrderedBehind(t *testing.T) {
	failures := map[string]func(context.Context, consumer.Message) error{
		"error":  fail,
		"panic":  func(context.Context, consumer.Message) error { panic(errBoom) },
		"Goexit": func(context.Context, consumer.Message) error { runtime.Goexit(); return nil },
	}
	for name, failing := range failures {
		t.Run(name, func(t *testing.T) {
			inEveryOrder(t, func(w *world, order consumer.Order) {
				w.fill(1, 1000, 10)
				seen, opts := new(notes), consumer.Options{Workers: 4, Order: order}
				err := w.run(w.join(), opts, seen.except(500, failing)).wait()
				failure, ok := errors.AsType[*consumer.HandlerError](err)
				if !ok || failure.Offset != 500 || !strings.Contains(err.Error(), "in-0, offset 500") ||
					errors.Is(err, errBoom) != (name != "Goexit") || strings.Contains(err.Error(), "run_test.go") != (name != "error") {
					w.Fatalf("got %v", err)
				}
				for _, o := range seen.offsets() {
					if o > 500 && (order == consumer.ByPartition || order == consumer.ByKey && o%10 == 0) {
						w.Fatalf("offset %d overtook the failure", o)
					}
				}
				both := slices.Concat(seen.offsets(), w.drain(opts).offsets())
				equal(w, "handled by two runs", slices.Sorted(slices.Values(both)), span(0, 1000))
			})
		})
	}
}

func TestCommitsAreBatchedByTime(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1000, 1)
		r := w.run(w.join(), consumer.Options{CommitEvery: time.Second}, func(context.Context, consumer.Message) error {
			time.Sleep(7 * time.Millisecond)
			return nil
		})
		pass(990 * time.Millisecond)
		equal(w, "before the interval", w.progress().Offset, 0)
		pass(time.Second)
		equal(w, "after one", w.progress().Offset, 1000/7)
		w.check(r.stop())
		equal(w, "at exit", w.progress().Offset, 1990/7+1)
	})
}

func TestFailedCommitIsReturned(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		r := w.run(w.join(), consumer.Options{CommitEvery: time.Hour}, new(notes).handle)
		passCommitTime()
		w.disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Write {
				return simfs.ErrIO
			}
			return nil
		})
		defer w.disk.Intercept(nil)
		w.wantErr(r.stop(), simfs.ErrIO)
	})
}

func TestWorkersShareOnePartition(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		const records, workers = 6400, 16
		w.fill(1, records, 200)
		var busy [workers]atomic.Bool
		var handled atomic.Int64
		ctx, cancel := context.WithCancel(w.Context())
		defer cancel()
		began := time.Now()
		w.check(consumer.Run(ctx, w.join(), consumer.Options{Workers: workers, Order: order}, func(_ context.Context, m consumer.Message) error {
			if busy[m.Worker].Swap(true) {
				w.Errorf("worker %d runs twice at once", m.Worker)
			}
			time.Sleep(2 * time.Millisecond)
			busy[m.Worker].Store(false)
			if handled.Add(1) == records {
				cancel()
			}
			return nil
		}))
		speedup := float64(records*2*time.Millisecond) / float64(time.Since(began))
		if order == consumer.ByPartition && speedup != 1 || order != consumer.ByPartition && speedup < 0.85*workers {
			w.Fatalf("%.1f times as fast as one worker, in simulated time", speedup)
		}
	})
}

func TestKeysStayWithTheirWorkerWhileItKeepsUp(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(2, 0, 1)
		seen := new(notes)
		r := w.run(w.join(), consumer.Options{Workers: 8, Order: consumer.ByKey}, func(ctx context.Context, m consumer.Message) error {
			time.Sleep(100 * time.Microsecond)
			return seen.handle(ctx, m)
		})
		for i := range 20 {
			w.add(w.in(i%2), 100, 50)
			pass(100 * time.Millisecond)
		}
		w.check(r.stop())
		workerOf, used := map[string]int{}, map[int]bool{}
		for _, m := range seen.all() {
			if before, ok := workerOf[string(m.Key)]; ok && before != m.Worker {
				w.Fatalf("%s went from worker %d to %d", m.Key, before, m.Worker)
			}
			workerOf[string(m.Key)], used[m.Worker] = m.Worker, true
		}
		if len(seen.all()) != 2000 || len(used) < 4 {
			w.Fatalf("%d records on %d workers", len(seen.all()), len(used))
		}
	})
}

func TestNilKeysAreUnorderedAndTheEmptyKeyIsAKey(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 0, 1)
		must(w.in(0).Append(log.Record{}, log.Record{}, log.Record{Key: []byte{}}, log.Record{Key: []byte{}}))
		started := new(notes)
		r := w.run(w.join(), consumer.Options{Workers: 8, Order: consumer.ByKey}, func(ctx context.Context, m consumer.Message) error {
			return errors.Join(started.handle(ctx, m), hang(ctx, m))
		})
		passCommitTime()
		equal(w, "started", started.offsets(), span(0, 3))
		w.check(r.stop())
	})
}

func TestQuotaPacesTheHandler(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(2, 5000, 3)
		seen := new(notes)
		r := w.run(w.join(), consumer.Options{Workers: 2, Quota: quota.Records(100)}, seen.handle)
		pass(30 * time.Second)
		w.check(r.stop())
		if n := len(seen.all()); n < 2850 || n > 3150 {
			w.Fatalf("%d records in 30 s at 100 a second", n)
		}
		equal(w, "lag", w.lag(), int64(10000-len(seen.all())))
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		m := w.join()
		for want, opts := range map[string]consumer.Options{
			"Workers is -1":   {Workers: -1},
			"Workers is 1000": {Workers: 1_000_000},
			"Order(3)":        {Order: 3},
			"Window":          {Window: consumer.Window{Bytes: -1}},
			"Batch":           {Batch: consumer.BatchLimits{Wait: -1}},
			"does not fit":    {Batch: consumer.BatchLimits{Records: 11}, Window: consumer.Window{Records: 10}},
			"CommitEvery":     {CommitEvery: -1},
			"negative":        {Retry: consumer.Retry{Attempts: -1}},
			"no Attempts":     {Retry: consumer.Retry{Delay: 1}},
			"above MaxDelay":  {Retry: consumer.Retry{Attempts: 2, Delay: 2, MaxDelay: 1}},
			"compacted":       {DeadLetter: w.create("dead", log.Config{Compact: true})},
			"its own":         {DeadLetter: w.topic("in")},
		} {
			err := w.runBatches(m, opts, func(context.Context, consumer.Batch) error { return errBoom }).wait()
			if !errors.Is(err, log.ErrInvalid) || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want ErrInvalid with %q", err, want)
			}
		}
		w.wantErr(w.run(m, consumer.Options{}, nil).wait(), log.ErrInvalid)
		w.wantErr(w.run(nil, consumer.Options{}, fail).wait(), log.ErrInvalid)
	})
}
