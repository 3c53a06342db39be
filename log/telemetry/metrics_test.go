package telemetry_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestSeriesDoNotGrowWithPartitions(t *testing.T) {
	t.Parallel()
	var counts []int
	for _, partitions := range []int{1, 40} {
		r := newRig(t)
		orders := r.topic("orders", log.Config{Partitions: partitions})
		_, err := r.Append(t.Context(), orders, make([]log.Record, 80)...)
		check(t, err)
		var monitor consumer.Monitor
		_, err = r.ObserveConsumer("g", &monitor)
		check(t, err)
		r.catchUp(func(ctx context.Context, member *consumer.Member) error {
			return consumer.Run(ctx, member, consumer.Options{Monitor: &monitor}, r.Handler("g", func(context.Context, consumer.Message) error { return nil }))
		}, "orders")
		_, err = orders.Append(make([]log.Record, 40)...)
		check(t, err)
		group, err := r.store.Group("g")
		check(t, err, group.Pause())
		r.wantSeries(map[string]float64{
			"furrow.topic.partitions orders":                      float64(partitions),
			"furrow.topic.appends orders":                         float64(2 * partitions),
			"furrow.topic.offsets orders":                         120,
			"furrow.topic.partitions.failing orders":              0,
			"furrow.group.lag g orders":                           40,
			"furrow.group.paused g orders":                        1,
			"furrow.consumer.handled g orders":                    80,
			"messaging.client.sent.messages orders append":        80,
			"messaging.client.operation.duration orders append":   1,
			"messaging.client.consumed.messages g orders process": 80,
			"messaging.process.duration g orders process":         80,
		})
		counts = append(counts, len(r.collect()))
	}
	if counts[0] != counts[1] {
		t.Errorf("series with one partition and with many: %v", counts)
	}
}

func TestWorkInFlightIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := r.topic("orders", log.Config{}).Append(log.Record{})
	check(t, err)
	var monitor consumer.Monitor
	_, err = r.ObserveConsumer("g", &monitor)
	check(t, err)
	r.catchUp(func(ctx context.Context, member *consumer.Member) error {
		return consumer.Run(ctx, member, consumer.Options{Monitor: &monitor}, func(context.Context, consumer.Message) error {
			r.wantSeries(map[string]float64{"furrow.consumer.running g orders": 1, "furrow.consumer.window g orders": 1})
			return nil
		})
	}, "orders")
}

func TestAClosedStoreReportsNothing(t *testing.T) {
	t.Parallel()
	for _, hasGroup := range []bool{false, true} {
		r := newRig(t)
		orders := r.topic("orders", log.Config{Partitions: 4})
		_, err := r.Append(t.Context(), orders, log.Record{})
		check(t, err)
		if hasGroup {
			_, err = consumer.Join(r.store, "g", "orders")
			check(t, err)
		}
		var closing sync.WaitGroup
		closing.Go(func() { err = r.store.Close() })
		for range 20 {
			r.collect()
		}
		closing.Wait()
		check(t, err)

		if _, err := r.Append(t.Context(), orders, log.Record{}, log.Record{}); !errors.Is(err, log.ErrClosed) {
			t.Errorf("append: %v", err)
		}
		r.wantSeries(map[string]float64{"messaging.client.sent.messages orders append": 1, "messaging.client.sent.messages closed orders append": 2})
		for name := range r.collect() {
			if strings.HasPrefix(name, "furrow.") {
				t.Errorf("%s is still reported", name)
			}
		}
		check(t, r.stop(), r.stop())
	}
}

func TestStopEndsTheReports(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.topic("orders", log.Config{})
	r.wantSeries(map[string]float64{"furrow.topic.size orders": 0})
	check(t, r.stop())
	if series := r.collect(); len(series) > 0 {
		t.Errorf("still reported: %v", series)
	}
}
