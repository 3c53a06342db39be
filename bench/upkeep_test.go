package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

// keyedStore is a store of one partition, whose nth record has the key n%keys.
type keyedStore struct {
	*log.Partition
	store   *log.Store
	discard func()
	recs    []log.Record
	keys    int
	next    int
}

func newKeyedStore(b *testing.B, opts log.Options, cfg log.Config, keys, perAppend int) *keyedStore {
	dir, remove := scratch(b)
	opts.Logger = slog.New(slog.DiscardHandler)
	store, err := log.Open(dir, opts)
	check(b, err)
	topic, err := store.EnsureTopic("bench", cfg)
	check(b, err)
	return &keyedStore{
		Partition: topic.Partitions()[0], store: store, recs: records(perAppend, 100), keys: keys,
		discard: func() { check(b, store.Close()); remove() },
	}
}

func numberedKey(dst []byte, n int) []byte { return binary.BigEndian.AppendUint64(dst[:0], uint64(n)) }

func (s *keyedStore) add(b *testing.B, count int) {
	for end := s.next + count; s.next < end; {
		for i := range s.recs {
			s.recs[i].Key = numberedKey(s.recs[i].Key, s.next%s.keys)
			s.next++
		}
		_, err := s.Append(s.recs...)
		check(b, err)
	}
}

// BenchmarkLatest compares lookups among a million keys in 100 segments with Gets.
func BenchmarkLatest(b *testing.B) {
	const keys, rounds, perRound = 1_000_000, 10, 10_000
	s := newKeyedStore(b, log.Options{}, log.Config{Sync: log.SyncManual, KeyIndex: true, SegmentBytes: 1_232_000}, keys, 10)
	defer s.discard()
	s.add(b, keys)
	rng, key := rand.New(rand.NewPCG(1, 2)), make([]byte, 8)
	lookups := [...]func(n int) error{
		func(n int) error { _, err := s.Get(int64(n)); return err },
		func(n int) error { _, err := s.Latest(numberedKey(key, n)); return err },
		func(n int) error {
			if _, err := s.Latest(numberedKey(key, keys+n)); !errors.Is(err, log.ErrNotFound) {
				return errors.Join(errors.New("an absent key is not reported as such"), err)
			}
			return nil
		},
	}
	round := func(took *[len(lookups)]time.Duration) {
		for i, lookup := range lookups {
			began := time.Now()
			for range perRound {
				check(b, lookup(rng.IntN(keys)))
			}
			took[i] += time.Since(began)
		}
	}
	var warmUp, took [len(lookups)]time.Duration
	round(&warmUp)
	for b.Loop() {
		for range rounds {
			round(&took)
		}
	}
	b.ReportMetric(float64(took[0])/float64(b.N*rounds*perRound), "ns/get")
	b.ReportMetric(float64(took[1])/float64(took[0]), "hit/get")
	b.ReportMetric(float64(took[2])/float64(took[0]), "miss/get")
	b.ReportMetric(float64(s.store.Stats().Partitions[0].Segments), "segments")
}

// peakHeapOf returns by how many bytes the heap grew at most while do ran.
func peakHeapOf(do func()) uint64 {
	defer debug.SetGCPercent(debug.SetGCPercent(10))
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() uint64 { metrics.Read(sample); return sample[0].Value.Uint64() }
	runtime.GC()
	before, done, result := heap(), make(chan struct{}), make(chan uint64)
	go func() {
		ticker := time.NewTicker(time.Millisecond)
		defer ticker.Stop()
		for peak := before; ; peak = max(peak, heap()) {
			select {
			case <-ticker.C:
			case <-done:
				result <- peak - before
				return
			}
		}
	}()
	func() { defer close(done); do() }()
	return <-result
}

// BenchmarkCompact compacts a log, and one ten times as long: with the same keys,
// and with ten times the keys, which take several passes.
func BenchmarkCompact(b *testing.B) {
	for _, size := range []struct{ records, keys int }{{200_000, 100_000}, {2_000_000, 100_000}, {2_000_000, 1_000_000}} {
		b.Run(fmt.Sprintf("records=%d/keys=%d", size.records, size.keys), func(b *testing.B) {
			var took time.Duration
			var peak uint64
			for b.Loop() {
				cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 8 << 20}
				s := newKeyedStore(b, log.Options{CompactionMemory: 8 << 20}, cfg, size.keys, 100)
				s.add(b, size.records)
				check(b, s.Sync())
				peak = max(peak, peakHeapOf(func() {
					began := time.Now()
					cfg.Compact = true
					_, err := s.store.EnsureTopic("bench", cfg)
					check(b, err)
					check(b, s.Compact(b.Context()))
					took += time.Since(began)
				}))
				s.discard()
			}
			b.ReportMetric(float64(took)/float64(b.N*size.records), "ns/record")
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

// BenchmarkAppendDuringUpkeep reports the share of their speed that appends keep.
func BenchmarkAppendDuringUpkeep(b *testing.B) {
	timeOf := func(b *testing.B, cfg log.Config) time.Duration {
		cfg.Sync, cfg.SegmentBytes = log.SyncPeriodic, 16<<20
		s := newKeyedStore(b, log.Options{}, cfg, 100_000, 10)
		defer s.discard()
		began := time.Now()
		s.add(b, 2_000_000)
		took := time.Since(began)
		if _, err := s.Get(0); (err == nil) != (cfg.RetainBytes == 0 && !cfg.Compact) {
			b.Fatalf("the first record shows that upkeep did not run as set: %v", err)
		}
		return took
	}
	for _, upkeep := range []struct {
		name string
		cfg  log.Config
	}{
		{"retention", log.Config{RetainBytes: 64 << 20}},
		{"compaction", log.Config{Compact: true}},
		{"both", log.Config{RetainBytes: 64 << 20, Compact: true}},
	} {
		b.Run(upkeep.name, func(b *testing.B) {
			var with, without time.Duration
			for b.Loop() {
				without += timeOf(b, log.Config{})
				with += timeOf(b, upkeep.cfg) + timeOf(b, upkeep.cfg)
				without += timeOf(b, log.Config{})
			}
			b.ReportMetric(float64(without)/float64(with), "x-without")
		})
	}
}
