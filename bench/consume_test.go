package bench

import (
	"context"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// backlog is one partition that many groups consume from its start.
type backlog struct {
	*testing.B
	store     *log.Store
	partition *log.Partition
	groups    int
}

// newBacklog stores n records of 100 bytes. key may be nil.
func newBacklog(b *testing.B, n int, key func(i int) int) *backlog {
	store, err := log.Open(b.TempDir(), log.Options{})
	check(b, err)
	b.Cleanup(func() { check(b, store.Close()) })
	topic, err := store.EnsureTopic("bench", log.Config{Sync: log.SyncManual})
	check(b, err)
	p, recs := topic.Partitions()[0], records(100, 100)
	for first := 0; first < n; first += len(recs) {
		for i := 0; key != nil && i < len(recs); i++ {
			recs[i].Key = fmt.Append(nil, key(first+i))
		}
		_, err := p.Append(recs...)
		check(b, err)
	}
	check(b, p.Sync())
	return &backlog{B: b, store: store, partition: p}
}

func (l *backlog) newGroup() string {
	l.groups++
	return fmt.Sprint("group", l.groups)
}

// run returns the records a second at which a new group gets through n of them,
// its last commit included. The handler reports when it has had them all.
func (l *backlog) run(n int, opts consumer.Options, handle func(consumer.Message) (last bool)) float64 {
	m, err := consumer.Join(l.store, l.newGroup(), "bench")
	check(l.B, err)
	defer m.Close()
	ctx, stop := context.WithCancel(l.Context())
	defer stop()
	began := time.Now()
	check(l.B, consumer.Run(ctx, m, opts, func(_ context.Context, m consumer.Message) error {
		if handle(m) {
			stop()
		}
		return nil
	}))
	return float64(n) / time.Since(began).Seconds()
}

// runSlow is run with a handler that waits, as for a remote call.
func (l *backlog) runSlow(n int, opts consumer.Options, wait time.Duration) float64 {
	var handled atomic.Int64
	return l.run(n, opts, func(consumer.Message) bool {
		time.Sleep(wait)
		return handled.Add(1) == int64(n)
	})
}

// serial gets, handles and commits each of n records in turn.
func (l *backlog) serial(n int, wait time.Duration) float64 {
	group, err := l.store.Group(l.newGroup())
	check(l.B, err)
	claims, err := group.Claim(l.partition)
	check(l.B, err)
	defer claims[0].Release()
	began := time.Now()
	for offset := range int64(n) {
		_, err := l.partition.Get(offset)
		check(l.B, err)
		time.Sleep(wait)
		check(l.B, claims[0].Commit(log.Progress{Offset: offset + 1}))
	}
	return float64(n) / time.Since(began).Seconds()
}

// ratios reports the median of each named figure over a benchmark's rounds.
type ratios map[string][]float64

func (r ratios) add(unit string, value float64) { r[unit] = append(r[unit], value) }

func (r ratios) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, values := range r {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}

// BenchmarkConsumeStages adds one technique at a time to a loop of get, a 1 ms
// handler and commit, and reports how many times as fast each step is as that loop.
func BenchmarkConsumeStages(b *testing.B) {
	const n, workers, wait = 500, 16, time.Millisecond
	l, r := newBacklog(b, n*workers, nil), ratios{}
	for b.Loop() {
		serial := l.serial(n, wait)
		r.add("serial-records/s", serial)
		r.add("x-1-pipelined", l.runSlow(n, consumer.Options{CommitEvery: time.Nanosecond}, wait)/serial)
		r.add("x-2-batched-commits", l.runSlow(n, consumer.Options{}, wait)/serial)
		r.add("x-3-windowed", l.runSlow(n*workers, consumer.Options{Workers: workers, Order: consumer.Unordered}, wait)/serial)
	}
	r.report(b)
}

// BenchmarkConsumeWorkers compares 64 workers on one partition with one worker,
// for a 2 ms handler and 1,000 equally likely keys.
func BenchmarkConsumeWorkers(b *testing.B) {
	const n, workers, wait = 500, 64, 2 * time.Millisecond
	rng := rand.New(rand.NewPCG(1, 2))
	l, r := newBacklog(b, n*workers, func(int) int { return rng.IntN(1000) }), ratios{}
	for b.Loop() {
		one := l.runSlow(n, consumer.Options{}, wait)
		r.add("x-unordered", l.runSlow(n*workers, consumer.Options{Workers: workers, Order: consumer.Unordered}, wait)/one)
		r.add("x-by-key", l.runSlow(n*workers, consumer.Options{Workers: workers, Order: consumer.ByKey}, wait)/one)
	}
	r.report(b)
}

// BenchmarkConsumeEmpty compares Run, with one worker and a handler that does
// nothing, with a plain Follow.
func BenchmarkConsumeEmpty(b *testing.B) {
	l, r := newBacklog(b, stored, nil), ratios{}
	for b.Loop() {
		began := time.Now()
		for rec, err := range l.partition.Follow(b.Context(), log.Oldest) {
			if err != nil || rec.Offset == stored-1 {
				check(b, err)
				break
			}
		}
		follow := stored / time.Since(began).Seconds()
		run := l.run(stored, consumer.Options{}, func(m consumer.Message) bool { return m.Offset == stored-1 })
		r.add("records/s", run)
		r.add("x-follow", run/follow)
	}
	r.report(b)
}

// BenchmarkConsumeSkew reports the busiest worker's records over the mean, in the
// worse half of a run, and the same for a static hash of the keys. Half the records
// have one of 16 hot keys, each half a worker's share, and those change midway.
func BenchmarkConsumeSkew(b *testing.B) {
	const n, workers, hotKeys = 64_000, 16, 16
	rng, keys := rand.New(rand.NewPCG(1, 2)), make([]int, n)
	for i := range keys {
		keys[i] = rng.IntN(10_000)
		if rng.IntN(2) == 0 {
			keys[i] = i/(n/2)*hotKeys + rng.IntN(hotKeys)
		}
	}
	type counts [2][workers]int
	busiest := func(c counts) float64 {
		return float64(max(slices.Max(c[0][:]), slices.Max(c[1][:]))) / (n / 2 / workers)
	}
	l, r := newBacklog(b, n, func(i int) int { return keys[i] }), ratios{}
	for b.Loop() {
		var adaptive, static counts
		var handled atomic.Int64
		l.run(n, consumer.Options{Workers: workers, Order: consumer.ByKey}, func(m consumer.Message) bool {
			time.Sleep(time.Millisecond)
			adaptive[m.Offset/(n/2)][m.Worker]++
			return handled.Add(1) == n
		})
		seed := maphash.MakeSeed()
		for i, key := range keys {
			static[i/(n/2)][maphash.Comparable(seed, key)%workers]++
		}
		r.add("busiest/mean", busiest(adaptive))
		r.add("static-busiest/mean", busiest(static))
	}
	r.report(b)
}
