package logtest_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/logtest"
)

var quiet = log.Options{Logger: slog.New(slog.DiscardHandler)}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func newDisk(t *testing.T) *logtest.Disk {
	disk := logtest.NewDisk()
	t.Cleanup(func() { wantErr(t, disk.Close(), nil) })
	return disk
}

func openJobs(disk *logtest.Disk, opts log.Options) (*log.Store, *log.Partition) {
	store := must(disk.Open(opts))
	return store, must(store.EnsureTopic("jobs", log.Config{Sync: log.SyncAlways})).Partitions()[0]
}

func TestARetryOutlastsAPowerCutOnAFakeClock(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk, began := newDisk(t), time.Now()
		var attempts []time.Duration
		run := func(store *log.Store) error {
			member := must(consumer.Join(store, "g", "jobs"))
			defer member.Close()
			ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
			defer cancel()
			opts := consumer.Options{Retry: consumer.Retry{Attempts: 5, Delay: time.Minute, MaxDelay: time.Hour}}
			return consumer.Run(ctx, member, opts, func(context.Context, consumer.Message) error {
				attempts = append(attempts, time.Since(began).Round(time.Second))
				return errors.New("not yet")
			})
		}
		store, jobs := openJobs(disk, log.Options{})
		must(jobs.Append(log.Record{}))
		time.AfterFunc(20*time.Second, disk.PowerCut)
		wantErr(t, run(store), log.ErrClosed)
		time.Sleep(10 * time.Second)
		wantErr(t, run(must(disk.Open(log.Options{}))), nil)
		if !slices.Equal(attempts, []time.Duration{0, time.Minute}) {
			t.Fatalf("the attempts came after %v", attempts)
		}
	})
}

func TestAPowerCutAmongAppendsLosesNoneThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	disk := newDisk(t)
	var acked atomic.Int64
	for range 50 {
		_, jobs := openJobs(disk, quiet)
		if _, end := jobs.Bounds(); end < acked.Load() {
			t.Fatalf("%d appends were acknowledged, and %d are left", acked.Load(), end)
		}
		var writers sync.WaitGroup
		before := acked.Load()
		for range 4 {
			writers.Go(func() {
				for errOf(jobs.Append(log.Record{})) == nil {
					if acked.Add(1) == before+20 {
						writers.Go(disk.PowerCut)
					}
				}
			})
		}
		writers.Wait()
	}
}

func TestADiskStaysFullUntilThatIsUndone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk, job := newDisk(t), log.Record{Value: []byte("job")}
		_, jobs := openJobs(disk, quiet)
		must(jobs.Append(job))
		undo := disk.Fill()
		wantErr(t, errOf(jobs.Append(job)), log.ErrFull)
		disk.PowerCut()
		_, jobs = openJobs(disk, quiet)
		wantErr(t, errOf(jobs.Append(job)), log.ErrFull)
		undo()
		if offset := must(jobs.Append(job)); offset != 1 {
			t.Fatalf("the second job is at offset %d", offset)
		}
	})
}

func TestOpenRefusesWhatADiskWould(t *testing.T) {
	t.Parallel()
	disk := newDisk(t)
	_, jobs := openJobs(disk, quiet)
	wantErr(t, errOf(disk.Open(quiet)), log.ErrLocked)
	wantErr(t, errOf(must(disk.Open(log.Options{ReadOnly: true})).Topic("jobs")), nil)
	wantErr(t, errOf(disk.Open(log.Options{Dirs: []string{t.TempDir()}})), log.ErrInvalid)
	wantErr(t, disk.Close(), nil)
	disk.PowerCut()
	wantErr(t, errOf(jobs.Append(log.Record{})), log.ErrClosed)
	wantErr(t, errOf(disk.Open(quiet)), log.ErrClosed)
}

// It counts the whole process's allocations, so it is not parallel.
func TestASmallStoreTakesLittleMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	disk := newDisk(t)
	store := must(disk.Open(log.Options{}))
	topic := must(store.EnsureTopic("jobs", log.Config{Partitions: 16, Sync: log.SyncAlways}))
	for i := range 1000 {
		must(topic.Partitions()[i%16].Append(log.Record{Value: make([]byte, 100)}))
	}
	runtime.ReadMemStats(&after)
	allocated := after.TotalAlloc - before.TotalAlloc
	t.Logf("%d KiB allocated", allocated>>10)
	if allocated > 32<<20 {
		t.Fail()
	}
}

func TestAStoreOpensOnADiskThatFillsAfterAPowerCut(t *testing.T) {
	t.Parallel()
	disk := newDisk(t)
	_, jobs := openJobs(disk, quiet)
	must(jobs.Append(log.Record{Value: []byte("kept")}))
	for range 3 {
		disk.PowerCut()
		disk.Fill()
		_, jobs = openJobs(disk, quiet)
		if got := must(jobs.Get(0)); string(got.Value) != "kept" {
			t.Fatalf("got %q", got.Value)
		}
	}
}
