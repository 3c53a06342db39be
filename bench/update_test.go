package bench

import (
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func newStore(b *testing.B, cfg log.Config) (*log.Store, []*log.Partition) {
	store, err := log.Open(b.TempDir(), log.Options{Logger: slog.New(slog.DiscardHandler)})
	check(b, err)
	b.Cleanup(func() { check(b, store.Close()) })
	topic, err := store.EnsureTopic("bench", cfg)
	check(b, err)
	return store, topic.Partitions()
}

// rate returns how many calls a second the writers make together.
func rate(b *testing.B, writers, calls int, call func() error) float64 {
	began := time.Now()
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for range calls {
				if err := call(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	return float64(writers*calls) / time.Since(began).Seconds()
}

// BenchmarkUpdate commits one record to each of two partitions, from one writer and
// from 64 in turn.
func BenchmarkUpdate(b *testing.B) {
	store, partitions := newStore(b, log.Config{Partitions: 2})
	recs := records(1, 100)
	update := func() error {
		return store.Update(func(tx *log.Tx) error {
			return errors.Join(tx.Append(partitions[0], recs...), tx.Append(partitions[1], recs...))
		})
	}
	var one, many float64
	for b.Loop() {
		one, many = one+rate(b, 1, 200, update), many+rate(b, 64, 100, update)
	}
	b.ReportMetric(one/float64(b.N), "updates/s")
	b.ReportMetric(many/one, "x-with-64-writers")
}

// BenchmarkBesideTransactions holds plain appends and scans, in a partition that has
// had transactions, against the same in a store that has had none.
func BenchmarkBesideTransactions(b *testing.B) {
	const appends = 500_000
	recs := records(1, 100)
	var sides [2]struct {
		p            *log.Partition
		append, scan float64
	}
	for i := range sides {
		store, partitions := newStore(b, log.Config{Sync: log.SyncManual})
		sides[i].p = partitions[0]
		if i == 1 {
			check(b, store.Update(func(tx *log.Tx) error { return tx.Append(partitions[0], recs...) }))
		}
	}
	for round := 0; b.Loop(); round++ {
		for i := range sides {
			side := &sides[(i+round)%2]
			r := side.p.NewReader(log.Newest, log.ReadOptions{Reuse: true})
			side.append += rate(b, 1, appends, func() error { _, err := side.p.Append(recs...); return err })
			side.scan += rate(b, 1, 1, func() error {
				for {
					if got, err := r.Poll(); len(got) == 0 {
						return err
					}
				}
			})
			check(b, side.p.TruncateBefore(log.Newest))
		}
	}
	b.ReportMetric(sides[1].append/sides[0].append, "x-append")
	b.ReportMetric(sides[1].scan/sides[0].scan, "x-scan")
}
