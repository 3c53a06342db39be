// Package diskbench measures appends on a user's own disk.
package diskbench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// Trial is one measurement: writers that each append one record at a time to the
// same partition, until the time is up or the bytes are used. Every field is needed.
type Trial struct {
	Sync        log.SyncMode
	Writers     int
	RecordBytes int
	Duration    time.Duration
	MaxBytes    int64 // of log, without the space that is allocated ahead
	Logger      *slog.Logger
}

// Result is what a trial measured.
type Result struct {
	Records int64
	Elapsed time.Duration
	Syncs   int64 // during Elapsed

	// Median, P99 and Longest are of the time that one append takes. The first two
	// are rounded up, by at most a sixteenth.
	Median, P99, Longest time.Duration

	// FinalSync is how long it then took to put the rest on disk.
	FinalSync time.Duration
}

// Appends returns how many MaxBytes has room for.
func (t Trial) Appends() int64 {
	const maxFraming = batch.HeaderSize + 16
	return t.MaxBytes / int64(t.RecordBytes+maxFraming)
}

// Run carries the trial out in a new directory under dir, which it removes however
// it ends.
func (t Trial) Run(ctx context.Context, dir string) (_ Result, err error) {
	// With the suffix, no store that it lies in can take it for a partition.
	scratch, err := os.MkdirTemp(dir, "furrow-bench-*.tmp")
	if err != nil {
		return Result{}, fmt.Errorf("cannot make a scratch directory: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	store, err := log.Open(scratch, log.Options{Logger: t.Logger})
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	topic, err := store.EnsureTopic("bench", log.Config{Sync: t.Sync})
	if err != nil {
		return Result{}, err
	}
	p := topic.Partitions()[0]

	syncs := func() int64 { return store.Stats().Partitions[0].Syncs }
	syncsBefore, began := syncs(), time.Now()
	latencies, err := t.load(ctx, p)
	if err != nil {
		return Result{}, err
	}
	r := Result{
		Elapsed: time.Since(began), Records: latencies.count, Syncs: syncs() - syncsBefore,
		Median: latencies.percentile(50), P99: latencies.percentile(99), Longest: latencies.longest,
	}
	began = time.Now()
	err = p.Sync()
	r.FinalSync = time.Since(began)
	return r, err
}

// load runs the writers. Each appends at least once, if there is room.
func (t Trial) load(parent context.Context, p *log.Partition) (*histogram, error) {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	// Random bytes gain nothing from a file system that compresses.
	noise := make([]byte, t.RecordBytes+1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail

	var room atomic.Int64
	room.Store(t.Appends())
	each := make([]histogram, t.Writers)
	deadline := time.Now().Add(t.Duration)
	var writers sync.WaitGroup
	for i := range each {
		writers.Go(func() {
			for now := time.Now(); ctx.Err() == nil; {
				left := room.Add(-1)
				if left < 0 {
					return
				}
				at := left * int64(t.RecordBytes) % (1 << 20)
				if _, err := p.Append(log.Record{Value: noise[at:][:t.RecordBytes]}); err != nil {
					stop(err)
					return
				}
				began := now
				now = time.Now()
				each[i].add(now.Sub(began))
				if now.After(deadline) {
					return
				}
			}
		})
	}
	writers.Wait()
	for i := range each[1:] {
		each[0].merge(&each[1+i])
	}
	return &each[0], cmp.Or(parent.Err(), context.Cause(ctx))
}
