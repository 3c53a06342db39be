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

// scratch returns a new directory and a function that deletes it.
func scratch(b *testing.B) (string, func()) {
	dir, err := os.MkdirTemp("", "furrow-bench")
	check(b, err)
	return dir, func() { check(b, os.RemoveAll(dir)) }
}

func newPartition(b *testing.B, cfg log.Config) (p *log.Partition, discard func()) {
	dir, remove := scratch(b)
	store, err := log.Open(dir, log.Options{Logger: slog.New(slog.DiscardHandler)})
	check(b, err)
	topic, err := store.EnsureTopic("bench", cfg)
	check(b, err)
	return topic.Partitions()[0], func() { check(b, store.Close()); remove() }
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

// againstBare times b.N appends, and as many bare write() calls of their values
// alone, and reports how many times faster the appends were.
//
// The two take turns, in rounds on new files, so that both meet the same noise.
func againstBare(b *testing.B, cfg log.Config, recs []log.Record) {
	size := len(recs) * len(recs[0].Value)
	const roundBytes = 100 << 20
	perRound := roundBytes / size
	if cfg.Sync == log.SyncAlways {
		perRound = 1000
	}
	b.ReportAllocs()
	b.SetBytes(int64(size))
	round := func(n int) time.Duration {
		b.StopTimer()
		p, discard := newPartition(b, cfg)
		warm(b, n*(size+100))
		b.StartTimer()
		for range n {
			if _, err := p.Append(recs...); err != nil {
				b.Fatal(err)
			}
		}
		b.StopTimer()
		discard()
		warm(b, n*size)
		return bareWrites(b, n, size, cfg.Sync == log.SyncAlways)
	}
	var bare time.Duration
	for left := b.N; left > 0; left -= perRound {
		bare += round(min(left, perRound))
	}
	b.ReportMetric(float64(bare)/float64(b.N), "bare-ns/op")
	b.ReportMetric(float64(bare)/float64(b.Elapsed()), "x-bare")
}

// warm passes that much memory through the page cache. A virtual machine may
// hand free memory back to its host, and then the first touch of a page costs
// more than all else that either side does with it.
func warm(b *testing.B, size int) {
	const chunk = 4 << 20
	bareWrites(b, (size+size/2)/chunk+1, chunk, false)
}

func bareWrites(b *testing.B, n, size int, durable bool) time.Duration {
	dir, remove := scratch(b)
	defer remove()
	f, err := os.Create(filepath.Join(dir, "bare"))
	check(b, err)
	defer func() { check(b, f.Close()) }()
	data, began := make([]byte, size), time.Now()
	for range n {
		if _, err = f.Write(data); err == nil && durable {
			err = f.Sync()
		}
		check(b, err)
	}
	return time.Since(began)
}

func BenchmarkAppend(b *testing.B) {
	for _, shape := range []struct{ count, size int }{{1, 100}, {100, 100}, {100, 1024}} {
		b.Run(fmt.Sprintf("periodic/%dx%dB", shape.count, shape.size), func(b *testing.B) {
			againstBare(b, log.Config{Sync: log.SyncPeriodic}, records(shape.count, shape.size))
		})
	}
	b.Run("always/1x100B", func(b *testing.B) { againstBare(b, log.Config{}, records(1, 100)) })
}

func BenchmarkGroupCommit(b *testing.B) {
	const writers = 64
	p, discard := newPartition(b, log.Config{})
	b.Cleanup(discard)
	recs := records(1, 100)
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
}
