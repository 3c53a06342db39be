package bench

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func check(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func newPartition(b *testing.B, cfg log.Config) *log.Partition {
	store, err := log.Open(b.TempDir(), log.Options{Logger: slog.New(slog.DiscardHandler)})
	check(b, err)
	b.Cleanup(func() { check(b, store.Close()) })
	topic, err := store.EnsureTopic("bench", cfg)
	check(b, err)
	return topic.Partitions()[0]
}

func records(count, size int) []log.Record {
	recs := make([]log.Record, count)
	for i := range recs {
		recs[i].Value = make([]byte, size)
		for j := range recs[i].Value {
			recs[i].Value[j] = byte('a' + (i+j)%26)
		}
	}
	return recs
}

// againstBare times a bare write() loop of the values alone, straight after the
// benchmark's own loop, and reports how many times faster the benchmark was.
func againstBare(b *testing.B, size int, durable bool) {
	b.StopTimer()
	f, err := os.Create(filepath.Join(b.TempDir(), "bare"))
	check(b, err)
	defer func() { check(b, f.Close()) }()
	data, writes := make([]byte, size), min(b.N, 2_000_000)
	began := time.Now()
	for range writes {
		_, err := f.Write(data)
		if err == nil && durable {
			err = f.Sync()
		}
		check(b, err)
	}
	bare := float64(time.Since(began)) / float64(writes)
	b.ReportMetric(bare, "bare-ns/op")
	b.ReportMetric(bare/(float64(b.Elapsed())/float64(b.N)), "x-bare")
}

func BenchmarkAppend(b *testing.B) {
	for _, shape := range []struct{ count, size int }{{1, 100}, {100, 100}, {100, 1024}} {
		b.Run(fmt.Sprintf("periodic/%dx%dB", shape.count, shape.size), func(b *testing.B) {
			p, recs := newPartition(b, log.Config{Sync: log.SyncPeriodic}), records(shape.count, shape.size)
			b.ReportAllocs()
			b.SetBytes(int64(shape.count * shape.size))
			for b.Loop() {
				if _, err := p.Append(recs...); err != nil {
					b.Fatal(err)
				}
			}
			check(b, p.Sync()) // so that the bare loop has the disk to itself
			againstBare(b, shape.count*shape.size, false)
		})
	}
}

func BenchmarkAppendDurable(b *testing.B) {
	for _, writers := range []int{1, 64} {
		b.Run(fmt.Sprintf("writers=%d", writers), func(b *testing.B) {
			p, recs := newPartition(b, log.Config{}), records(1, 100)
			b.ReportAllocs()
			b.ResetTimer()
			var all sync.WaitGroup
			for w := range writers {
				all.Go(func() {
					for i := w; i < b.N; i += writers {
						if _, err := p.Append(recs...); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			all.Wait()
			if writers == 1 {
				againstBare(b, 100, true)
			}
		})
	}
}
