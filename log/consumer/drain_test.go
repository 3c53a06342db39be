package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// fullQueue is the manual's job queue, with no room for another job.
type fullQueue struct {
	store        *log.Store
	jobs, output *log.Topic
	appended     int
}

var queuedJob = log.Record{Value: make([]byte, 1000)}

func openQueue(t *testing.T, dir string, maxBytes int64, partitions int) *fullQueue {
	t.Helper()
	s, err := log.Open(dir, log.Options{MaxBytes: maxBytes, NoMappedWrites: true, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	q := &fullQueue{store: s}
	q.jobs, err = s.EnsureTopic("jobs", log.Config{Partitions: partitions, RetainUntilConsumed: true, Sync: log.SyncPeriodic})
	check(t, err)
	q.output, err = s.EnsureTopic("output", log.Config{})
	check(t, err)
	return q
}

func (q *fullQueue) fill(t *testing.T) {
	t.Helper()
	for refused := 0; refused < 20; {
		if _, err := q.jobs.Append(queuedJob); errors.Is(err, log.ErrFull) {
			refused++
			time.Sleep(300 * time.Millisecond)
		} else {
			check(t, err)
			q.appended++
		}
	}
}

func (q *fullQueue) run(t *testing.T, opts consumer.Options, handle func(context.Context, consumer.Message) error) error {
	t.Helper()
	m, err := consumer.Join(q.store, "workers", "jobs")
	check(t, err)
	defer m.Close()
	ctx, stop := m.UntilCaughtUp(t.Context())
	defer stop()
	return consumer.Run(ctx, m, opts, handle)
}

// wantDrained requires the queue to empty and to take a good number of jobs again.
func (q *fullQueue) wantDrained(t *testing.T) {
	t.Helper()
	time.Sleep(3 * time.Second)
	for _, got := range q.store.Stats().Partitions {
		if got.UpkeepError != "" || got.Topic == "jobs" && got.Start != got.End {
			t.Fatalf("%+v", got)
		}
	}
	for range 50 {
		_, err := q.jobs.Append(queuedJob)
		check(t, err)
	}
}

func (q *fullQueue) outputs(t *testing.T) (n int) {
	t.Helper()
	for _, err := range q.output.Partitions()[0].Records(log.Oldest) {
		check(t, err)
		n++
	}
	return n
}

func onDisk(t *testing.T, name string, newDisk func() *simfs.Disk, test func(t *testing.T, dir string)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			dir, unmount := newDisk().Mount()
			t.Cleanup(unmount)
			test(t, dir)
		})
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func endlessDisk() *simfs.Disk { return simfs.New(simfs.Traits{}, 0) }

// Each record gets a commit of its own, and those come to more than the reserve holds.
func TestASlowConsumerDrainsAFullDisk(t *testing.T) {
	for _, kind := range simfs.Kinds {
		onDisk(t, string(kind), func() *simfs.Disk { return simfs.NewSized(kind, 2<<20) }, func(t *testing.T, dir string) {
			q := openQueue(t, dir, 0, 1)
			q.fill(t) // before the store has any group
			handled := 0
			check(t, q.run(t, consumer.Options{}, func(context.Context, consumer.Message) error {
				time.Sleep(time.Second)
				handled++
				if handled < q.appended/2 {
					// A producer that keeps trying must not get the room that commits need.
					if _, err := q.jobs.Append(log.Record{Value: make([]byte, 20_000)}); !errors.Is(err, log.ErrFull) {
						return fmt.Errorf("an append beside the consumer: %w", err)
					}
				}
				return nil
			}))
			q.wantDrained(t)
		})
	}
}

func TestAQueueAtItsCapDrainsThroughLettersAndTransactions(t *testing.T) {
	const maxBytes = 1 << 20
	for name, filledUnder := range map[string]int64{"at the cap": maxBytes, "just over": maxBytes * 9 / 8, "far over": 3 * maxBytes} {
		for _, partitions := range []int{1, 8} {
			onDisk(t, fmt.Sprint(name, "/", partitions), endlessDisk, func(t *testing.T, dir string) {
				q := openQueue(t, dir, filledUnder, partitions)
				q.fill(t)
				check(t, q.store.Close())
				jobs := q.appended
				q = openQueue(t, dir, maxBytes, partitions)
				opts := consumer.Options{Workers: 8, DeadLetter: q.output}
				check(t, q.run(t, opts, func(_ context.Context, m consumer.Message) error {
					if used := q.store.Stats().CappedBytes; filledUnder == maxBytes && used > maxBytes {
						t.Errorf("%d bytes are in use", used)
					}
					if m.Offset%40 == 0 {
						return errors.New("a bad job")
					}
					return q.store.Update(func(tx *log.Tx) error {
						return errors.Join(tx.Append(q.output.Partitions()[0], log.Record{Value: []byte("done")}), m.Commit(tx))
					})
				}))
				if got := q.outputs(t); got != jobs {
					t.Fatalf("%d outputs for %d jobs", got, jobs)
				}
				q.wantDrained(t)
			})
		}
	}
}

func TestAStoreThatCannotEmptyItselfSaysWhatWouldHelp(t *testing.T) {
	onDisk(t, "handlers write more than they consume", endlessDisk, func(t *testing.T, dir string) {
		q := openQueue(t, dir, 1<<20, 1)
		q.fill(t)
		m, err := consumer.Join(q.store, "workers", "jobs")
		check(t, errors.Join(err, m.Close()))
		if got := q.store.Stats().Partitions[0].UpkeepError; got != "" {
			t.Fatalf("a queue that only waits for its consumer shows %q", got)
		}
		err = q.run(t, consumer.Options{}, func(_ context.Context, m consumer.Message) error {
			return q.store.Update(func(tx *log.Tx) error {
				return errors.Join(tx.Append(q.output.Partitions()[0], queuedJob, queuedJob, queuedJob), m.Commit(tx))
			})
		})
		shown := q.store.Stats().Partitions[0].UpkeepError
		if !errors.Is(err, log.ErrFull) || !strings.Contains(err.Error(), "raise MaxBytes") || !strings.Contains(shown, "raise MaxBytes") {
			t.Fatalf("Run: %v; UpkeepError: %s", err, shown)
		}
		check(t, q.output.Partitions()[0].TruncateBefore(log.Newest))
		check(t, q.run(t, consumer.Options{}, func(context.Context, consumer.Message) error { return nil }))
		q.wantDrained(t)
	})
}

// exactlyOnce returns a handler that writes that many bytes for each job.
func (q *fullQueue) exactlyOnce(size int) func(context.Context, consumer.Message) error {
	return func(_ context.Context, m consumer.Message) error {
		return q.store.Update(func(tx *log.Tx) error {
			return errors.Join(tx.Append(q.output.Partitions()[0], log.Record{Value: make([]byte, size)}), m.Commit(tx))
		})
	}
}

func (q *fullQueue) wantOutputs(t *testing.T, each int) {
	t.Helper()
	if got := q.outputs(t); got != each*q.appended {
		t.Fatalf("%d outputs for %d jobs", got, q.appended)
	}
	q.wantDrained(t)
}

func TestTheSpareRoomIsKeptForTheOldestRecords(t *testing.T) {
	onDisk(t, "a retry at the head", endlessDisk, func(t *testing.T, dir string) {
		q := openQueue(t, dir, 2<<20, 1)
		q.fill(t)
		opts := consumer.Options{Workers: 4, Order: consumer.Unordered, Retry: consumer.Retry{Attempts: 2, Delay: 30 * time.Second}}
		check(t, q.run(t, opts, func(ctx context.Context, m consumer.Message) error {
			if m.Offset == 0 && m.Attempt == 1 {
				return errors.New("not yet")
			}
			return q.exactlyOnce(200)(ctx, m)
		}))
		q.wantOutputs(t, 1)
	})
	onDisk(t, "a fast group and a slow one", endlessDisk, func(t *testing.T, dir string) {
		q := openQueue(t, dir, 2<<20, 1)
		q.fill(t)
		var members []*consumer.Member
		for _, group := range []string{"fast", "slow"} {
			m, err := consumer.Join(q.store, group, "jobs")
			check(t, err)
			defer m.Close()
			members = append(members, m)
		}
		errs := make(chan error)
		for i, m := range members {
			go func() {
				ctx, stop := m.UntilCaughtUp(t.Context())
				defer stop()
				errs <- consumer.Run(ctx, m, consumer.Options{}, func(ctx context.Context, m consumer.Message) error {
					time.Sleep(time.Duration(i) * 100 * time.Millisecond)
					return q.exactlyOnce(100)(ctx, m)
				})
			}()
		}
		check(t, errors.Join(<-errs, <-errs))
		q.wantOutputs(t, 2)
	})
	onDisk(t, "batches larger than a partition's share", endlessDisk, func(t *testing.T, dir string) {
		q := openQueue(t, dir, 2<<20, 16)
		jobs := slices.Repeat([]log.Record{queuedJob}, 100)
		for _, p := range q.jobs.Partitions() {
			_, err := p.Append(jobs...)
			check(t, err)
			q.appended += len(jobs)
		}
		q.fill(t)
		check(t, q.run(t, consumer.Options{Workers: 16}, func(ctx context.Context, m consumer.Message) error {
			time.Sleep(10 * time.Millisecond)
			return q.exactlyOnce(200)(ctx, m)
		}))
		q.wantOutputs(t, 1)
	})
	onDisk(t, "a segment from before the cap", endlessDisk, func(t *testing.T, dir string) {
		q := openQueue(t, dir, 0, 1)
		for range 1500 {
			_, err := q.jobs.Append(queuedJob)
			check(t, err)
		}
		check(t, q.store.Close())
		q = openQueue(t, dir, 2<<20, 1)
		q.appended = 1500
		q.fill(t)
		check(t, q.run(t, consumer.Options{}, q.exactlyOnce(200)))
		q.wantOutputs(t, 1)
	})
}

func TestRestartsDoNotTakeAStoreFurtherOverItsCap(t *testing.T) {
	onDisk(t, "a lowered cap", endlessDisk, func(t *testing.T, dir string) {
		q := openQueue(t, dir, 2<<20, 1)
		q.fill(t)
		limit := q.store.Stats().CappedBytes + 1<<20/8 + 2<<20/16
		for range 5 {
			check(t, q.store.Close())
			q = openQueue(t, dir, 1<<20, 1)
			if err := q.run(t, consumer.Options{}, q.exactlyOnce(5000)); !errors.Is(err, log.ErrFull) {
				t.Fatal(err)
			}
		}
		if got := q.store.Stats().CappedBytes; got > limit {
			t.Fatalf("the store has grown to %d bytes, beyond %d", got, limit)
		}
	})
}

func TestAnEmptyQueueDoesNotHideThatAStoreIsStuck(t *testing.T) {
	onDisk(t, "its output fills the cap", endlessDisk, func(t *testing.T, dir string) {
		q := openQueue(t, dir, 1<<20, 1)
		check(t, q.run(t, consumer.Options{}, q.exactlyOnce(0)))
		for err := error(nil); err == nil; {
			_, err = q.output.Append(queuedJob)
		}
		if got := q.store.Stats().Partitions[0]; got.UpkeepError == "" {
			t.Fatalf("%+v", got)
		}
	})
}
