package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestBatchGoesAtItsCountItsSizeOrItsWait(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(2, 0, 1)
		var got []string
		began := time.Now()
		opts := consumer.Options{Order: order, Retry: consumer.Retry{Attempts: 2}, Batch: consumer.BatchLimits{Records: 10, Bytes: 1000, Wait: 10 * time.Second}}
		r := w.runBatches(w.join(), opts, func(_ context.Context, b consumer.Batch) error {
			got = append(got, fmt.Sprint(len(b), "@", time.Since(began)))
			return nil
		})
		w.add(w.in(0), 6, 3)
		pass(time.Second)
		w.add(w.in(1), 17, 1)
		pass(5 * time.Second)
		w.add(w.in(0), 1, 1)
		pass(time.Minute)
		for _, size := range []int{400, 400, 400, 2000} {
			must(w.in(0).Append(log.Record{Value: make([]byte, size)}))
			pass(time.Second)
		}
		w.check(r.stop())
		equal(w, "batches", got, []string{"10@1s", "10@1s", "4@11s", "2@1m8s", "1@1m9s", "1@1m9s"})
		equal(w, "lag", w.lag(), 0)
	})
}

func TestOnlyTheRecordThatFailsAloneIsADeadLetter(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(1, 100, 7)
		seen := new(notes)
		opts := consumer.Options{Workers: 2, Order: order, DeadLetter: w.create("dead", log.Config{}), Batch: consumer.BatchLimits{Records: 20, Wait: time.Second}}
		r := w.runBatches(w.join(), opts, func(ctx context.Context, b consumer.Batch) error {
			if slices.ContainsFunc(b, func(m consumer.Message) bool { return m.Offset == 33 }) {
				return consumer.Permanent(errBoom)
			}
			for _, m := range b {
				_ = seen.handle(ctx, m)
			}
			return nil
		})
		passCommitTime()
		w.check(r.stop())
		equal(w, "handled", seen.offsets(), append(span(0, 33), span(34, 100)...))
		equal(w, "dead letters", len(w.records("dead")), 1)
		equal(w, "lag", w.lag(), 0)
	})
}
