package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestWeightsShareOutTheWorkersTime(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		takes := map[string]time.Duration{"bulk": 4 * time.Millisecond, "urgent": time.Millisecond}
		for topic := range takes {
			for _, p := range w.create(topic, log.Config{Partitions: 4}).Partitions() {
				w.add(p, 2000, 100)
			}
		}
		var monitor consumer.Monitor
		opts := consumer.Options{Workers: 3, Order: order, Weights: map[string]int{"urgent": 9}, Monitor: &monitor}
		r := w.run(w.join("bulk", "urgent"), opts, func(_ context.Context, m consumer.Message) error {
			time.Sleep(takes[m.Topic])
			return nil
		})
		pass(2 * time.Second)
		totals := monitor.Totals()
		if ratio := float64(totals[1].HandlerTime) / float64(totals[0].HandlerTime); ratio < 8 || ratio > 10 {
			w.Errorf("the times are as %.1f to 1: %+v", ratio, totals)
		}
		pass(4 * time.Second) // the urgent ones are done, and no bulk partition is
		totals = monitor.Totals()
		equal(w, "urgent records handled", totals[1].Handled, 8000)
		equal(w, "time that three workers have used", (totals[0].HandlerTime + totals[1].HandlerTime).Round(50*time.Millisecond), 18*time.Second)
		w.check(r.stop())
	})
}

func TestBadWeightsAreRefused(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		for _, weights := range []map[string]int{{"in": 0}, {"other": 1}} {
			w.wantErr(w.run(w.join(), consumer.Options{Weights: weights}, fail).wait(), log.ErrInvalid)
		}
	})
}
