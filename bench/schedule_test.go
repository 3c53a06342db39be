package bench

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
)

var pendingEntries = flag.Int("pending", 1_000_000, "how many entries BenchmarkSchedulePending adds")

// runScheduler runs a Scheduler of the store until stop is called.
func runScheduler(b *testing.B, store *log.Store) (s *schedule.Scheduler, stop func()) {
	s, err := schedule.Open(store, schedule.Options{})
	check(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- s.Run(ctx) }()
	return s, func() {
		cancel()
		check(b, <-stopped)
	}
}

func awaitRecords(b *testing.B, r *log.Reader, count int) {
	for count > 0 {
		recs, err := r.Fetch(b.Context())
		check(b, err)
		count -= len(recs)
	}
}

// addEntries adds count entries, a thousand at a time, at random times in the hour from base.
func addEntries(b *testing.B, s *schedule.Scheduler, count int, base time.Time, withIDs bool) {
	entries, rec := make([]schedule.Entry, 1000), records(1, 100)[0]
	first := rand.Int64() / 2 // so that each call has IDs of its own
	for done := 0; done < count; done += len(entries) {
		entries = entries[:min(len(entries), count-done)]
		for i := range entries {
			entries[i] = schedule.Entry{At: base.Add(rand.N(time.Hour)), Topic: "bench", Record: rec}
			if withIDs {
				entries[i].ID = strconv.FormatInt(first+int64(done+i), 36)
			}
		}
		check(b, s.Add(entries...))
	}
}

// BenchmarkSchedule reports the rate at which entries are added and delivered, from the first
// Add to the last arrival, and how many times faster a Producer is. The target is 20 or less.
// In a backlog, all are added before Run starts, and so are read back in random order.
func BenchmarkSchedule(b *testing.B) {
	const count = 200_000
	for _, c := range []struct{ backlog, ids bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		b.Run(fmt.Sprintf("backlog=%t/ids=%t", c.backlog, c.ids), func(b *testing.B) {
			rec := records(1, 100)[0]
			producer, err := producerTopic(b, log.Config{RetainBytes: 256 << 20}).NewProducer(log.ProducerOptions{})
			check(b, err)
			store, partitions := newStore(b, log.Config{RetainBytes: 256 << 20})
			reader := partitions[0].NewReader(log.Oldest, log.ReadOptions{Reuse: true})
			s, err := schedule.Open(store, schedule.Options{})
			check(b, err)
			var producing, scheduling time.Duration
			for b.Loop() {
				start := time.Now()
				for range count {
					check(b, producer.Send(b.Context(), rec, nil))
				}
				check(b, producer.Flush(b.Context()))
				producing += time.Since(start)

				start = time.Now()
				if c.backlog {
					addEntries(b, s, count, start.Add(-time.Hour), c.ids)
				}
				_, stop := runScheduler(b, store)
				if !c.backlog {
					addEntries(b, s, count, start.Add(-time.Hour), c.ids)
				}
				awaitRecords(b, reader, count)
				scheduling += time.Since(start)
				stop()
			}
			check(b, producer.Close(b.Context()))
			b.ReportMetric(float64(b.N)*count/scheduling.Seconds(), "entries/s")
			b.ReportMetric(scheduling.Seconds()/producing.Seconds(), "x-slower-than-producer")
		})
	}
}

// BenchmarkScheduleLateness reports how late a reader gets one entry at a time, at p99, and that
// as a multiple of the same for a time.Timer followed by an Update. The target is 3 or less.
func BenchmarkScheduleLateness(b *testing.B) {
	const samples, ahead = 200, 5 * time.Millisecond
	store, partitions := newStore(b, log.Config{})
	reader, rec := partitions[0].NewReader(log.Oldest, log.ReadOptions{}), records(1, 100)[0]
	s, stop := runScheduler(b, store)
	defer stop()
	var scheduled, timed []time.Duration
	for b.Loop() {
		for range samples {
			due := time.Now().Add(ahead)
			check(b, s.Add(schedule.Entry{ID: "next", At: due, Topic: "bench", Record: rec}))
			awaitRecords(b, reader, 1)
			scheduled = append(scheduled, time.Since(due))

			due = time.Now().Add(ahead)
			updated := make(chan error, 1)
			time.AfterFunc(time.Until(due), func() {
				updated <- store.Update(func(tx *log.Tx) error { return tx.Append(partitions[0], rec) })
			})
			awaitRecords(b, reader, 1)
			timed = append(timed, time.Since(due))
			check(b, <-updated)
		}
	}
	p99 := func(all []time.Duration) float64 {
		slices.Sort(all)
		return float64(all[len(all)*99/100].Microseconds())
	}
	b.ReportMetric(p99(scheduled), "p99-µs")
	b.ReportMetric(p99(scheduled)/p99(timed), "x-timer")
}

// BenchmarkSchedulePending reports the heap of a store with many pending entries, and the time
// from Open to the arrival of one that is due. It fails beyond 32 MiB. For the full size:
//
//	go test -run - -bench SchedulePending -benchtime 5x ./bench -pending 10000000
func BenchmarkSchedulePending(b *testing.B) {
	dir := b.TempDir()
	open := func() (*log.Store, *log.Partition, *schedule.Scheduler) {
		store, err := log.Open(dir, log.Options{Logger: slog.New(slog.DiscardHandler)})
		check(b, err)
		topic, err := store.EnsureTopic("bench", log.Config{})
		check(b, err)
		s, err := schedule.Open(store, schedule.Options{})
		check(b, err)
		return store, topic.Partitions()[0], s
	}
	var heap uint64
	measureHeap := func() {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		heap = max(heap, stats.HeapAlloc)
	}
	store, _, s := open()
	addEntries(b, s, *pendingEntries, time.Now().Add(24*time.Hour), true)
	measureHeap()
	var restarting time.Duration
	for b.Loop() {
		check(b, s.Add(schedule.Entry{ID: "due", At: time.Now(), Topic: "bench"}))
		check(b, store.Close())
		start := time.Now()
		var p *log.Partition
		store, p, s = open()
		reader := p.NewReader(log.Newest, log.ReadOptions{})
		_, stop := runScheduler(b, store)
		awaitRecords(b, reader, 1)
		restarting += time.Since(start)
		measureHeap()
		stop()
	}
	check(b, store.Close())
	b.ReportMetric(float64(heap)/(1<<20), "heap-MiB")
	b.ReportMetric(restarting.Seconds()*1000/float64(b.N), "restart-ms")
	if heap > 32<<20 {
		b.Errorf("the heap has %d bytes", heap)
	}
}
