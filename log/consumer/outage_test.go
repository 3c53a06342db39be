package consumer_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// stateBytes leaves out the space allocated ahead.
func stateBytes(dir string) (total int64) {
	for _, path := range must(filepath.Glob(filepath.Join(dir, "__furrow_state-0", "*.log"))) {
		total += int64(len(bytes.TrimRight(must(os.ReadFile(path)), "\x00")))
	}
	return total
}

// The simulated disk is not used, since it allocates by the size of its files.
func TestARecordCostsTheSameBesideWaitingOnes(t *testing.T) {
	const records = 50
	cost := func(waiting int) (allocated, written int64) {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			w := &world{T: t, store: must(log.Open(dir, log.Options{})), unmount: func() {}}
			defer w.shut()
			w.create("in", log.Config{Sync: log.SyncManual, SegmentBytes: 1 << 20})
			w.add(w.in(0), 2*waiting, 1)
			var done atomic.Int64
			opts := consumer.Options{
				Order: consumer.Unordered, Window: consumer.Window{Records: 1 << 20, Bytes: 1 << 30},
				Retry: consumer.Retry{Attempts: 3, Delay: time.Hour, MaxDelay: time.Hour},
			}
			// Every other record waits. Of the later ones, the others are finished exactly once.
			r := w.run(w.join(), opts, func(_ context.Context, m consumer.Message) error {
				defer done.Add(1)
				switch {
				case m.Offset%2 == 0:
					return errBoom
				case m.Offset < int64(2*waiting):
					return nil
				}
				return w.store.Update(m.Commit)
			})
			step := func() {
				w.add(w.in(0), 2, 1)
				pass(2 * time.Second)
			}
			step()
			var before, after runtime.MemStats
			written = stateBytes(dir)
			runtime.ReadMemStats(&before)
			for range records {
				step()
			}
			runtime.ReadMemStats(&after)
			allocated, written = int64(after.TotalAlloc-before.TotalAlloc)/records, (stateBytes(dir)-written)/records
			w.check(r.stop())
			equal(w, "calls", done.Load(), int64(2*(waiting+records+1)))
			equal(w, "retries stored", len(w.progress().Retries), waiting+records+1)
		})
		return allocated, written
	}
	fewAllocated, fewWritten := cost(0)
	manyAllocated, manyWritten := cost(20_000)
	t.Logf("allocated %d and %d, written %d and %d", fewAllocated, manyAllocated, fewWritten, manyWritten)
	if fewWritten == 0 || manyAllocated > 2*fewAllocated || manyWritten > 2*fewWritten {
		t.Fatal("the cost grows with the records that wait")
	}
}

// A member is sent changes, and any other source the whole progress.
func TestChangesAddUpToTheWholeProgress(t *testing.T) {
	const records = 600
	rng := seeded.Rand(t)
	failures := make([]int, records)
	for i := range failures {
		failures[i] = max(rng.IntN(40)-35, 0)
	}
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(1, 0, 1)
		var mu sync.Mutex // guards attempts
		attempts := make([]int, records)
		opts := consumer.Options{
			Order: order, Workers: 3, CommitEvery: 100 * time.Millisecond, Window: consumer.Window{Bytes: 20 << 10},
			Retry: consumer.Retry{Attempts: consumer.Forever, Delay: 2 * time.Second, MaxDelay: 2 * time.Second},
		}
		handle := func(_ context.Context, m consumer.Message) error {
			mu.Lock()
			defer mu.Unlock()
			attempts[m.Offset]++
			if attempts[m.Offset] <= failures[m.Offset] {
				return errBoom
			}
			return nil
		}
		wantStored := func() {
			mu.Lock()
			defer mu.Unlock()
			stored, want, got := w.progress(), make([]int, records), make([]int, records)
			for offset, n := range attempts {
				want[offset] = n
				if n > failures[offset] {
					want[offset] = -n
				}
			}
			for _, r := range append(slices.Clip(stored.Finished), log.OffsetRange{Next: stored.Offset}) {
				for offset := r.First; offset < r.Next; offset++ {
					got[offset] = -1 - failures[offset]
				}
			}
			for _, r := range stored.Retries {
				got[r.Offset] = r.Attempts
			}
			equal(w, "attempts, negative if finished", got, want)
		}
		member := w.join()
		whole := altered{member, func(l consumer.Lease) consumer.Lease { return struct{ consumer.Lease }{l} }}
		for _, src := range []consumer.Source{member, whole, member} {
			r := w.run(src, opts, handle)
			for range 10 {
				w.add(w.in(0), records/30, 17)
				pass(250 * time.Millisecond) // halfway between two moments at which handlers run
				wantStored()
				pass(250 * time.Millisecond)
			}
			w.check(r.stop())
			wantStored()
			pass(time.Hour)
		}
	})
}
