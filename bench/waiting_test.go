package bench

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log/consumer"
)

// runDeadKey has a group handle so many records, while key "0" fails if it is dead. It
// returns how long that took, and by how many MiB the heap grew if that is to be measured.
func (l *backlog) runDeadKey(group string, records int, dead, measureHeap bool) (took time.Duration, mib float64) {
	opts := consumer.Options{
		Workers: 8, Order: consumer.ByKey, Window: consumer.Window{Waiting: 2_000_000},
		Retry: consumer.Retry{Attempts: consumer.Forever, MaxDelay: time.Second},
	}
	errDead := errors.New("the key is dead")
	run := func() {
		m, err := consumer.Join(l.store, group, "bench")
		check(l.B, err)
		defer m.Close()
		ctx, stop := context.WithCancel(l.Context())
		defer stop()
		var handled atomic.Int64
		check(l.B, consumer.Run(ctx, m, opts, func(_ context.Context, m consumer.Message) error {
			if dead && string(m.Key) == "0" {
				return errDead
			}
			if handled.Add(1) == int64(records) {
				stop()
			}
			return nil
		}))
	}
	began := time.Now()
	if measureHeap {
		mib = float64(peakHeapOf(run)) / (1 << 20)
	} else {
		run()
	}
	return time.Since(began), mib
}

// BenchmarkDeadKey has a million records gather behind one key, which has every second or
// fourth record. The targets are a heap under 96 MiB, also after a restart, and other keys
// at 80% or more of the speed that they have while that key succeeds.
func BenchmarkDeadKey(b *testing.B) {
	const waiting = 1_000_000
	for _, every := range []int{2, 4} {
		b.Run(fmt.Sprint("every=", every), func(b *testing.B) {
			n := waiting * every
			l := newBacklog(b, n, func(i int) int { return min(i%every, 1) * (i % 1000) })
			others := n - waiting
			for b.Loop() {
				healthy, _ := l.runDeadKey(l.newGroup(), n, false, false)
				group := l.newGroup()
				beside, _ := l.runDeadKey(group, others, true, false)
				resumed, _ := l.runDeadKey(group, waiting, false, false)

				group = l.newGroup()
				_, heap := l.runDeadKey(group, others-10_000, true, true)
				_, restarted := l.runDeadKey(group, 10_000, true, true)

				b.ReportMetric(100*healthy.Seconds()/beside.Seconds(), "%-of-speed")
				b.ReportMetric(waiting/resumed.Seconds(), "resumed/s")
				b.ReportMetric(heap, "MiB")
				b.ReportMetric(restarted, "more-MiB-at-restart")
			}
		})
	}
}

// BenchmarkCountCrashes compares the speed of a handler that does nothing, before any crash.
func BenchmarkCountCrashes(b *testing.B) {
	const n = 2_000_000
	l := newBacklog(b, n, nil)
	var rates [2]float64
	for b.Loop() {
		for i, counts := range []bool{false, true} {
			opts := consumer.Options{Retry: consumer.Retry{Attempts: 2, CountCrashes: counts}}
			rates[i] += l.run(n, opts, func(m consumer.Message) bool { return m.Offset == n-1 })
		}
	}
	b.ReportMetric(100*rates[1]/rates[0], "%-of-speed")
}
