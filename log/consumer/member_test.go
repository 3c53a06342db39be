package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestJoinChecksItsArguments(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 0, 1)
		_, err := consumer.Join(w.store, "g")
		w.wantErr(err, log.ErrInvalid)
		_, err = consumer.Join(w.store, "", "in")
		w.wantErr(err, log.ErrInvalid)
		_, err = consumer.Join(w.store, "g", "in", "absent")
		w.wantErr(err, log.ErrNotFound)
	})
}

func TestOnlyMembersThatConsumeHaveAShare(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(6, 10, 1)
		w.join()
		equal(w, "lag of a group that has only joined", w.lag(), 60)
		var monitors [3]consumer.Monitor
		var runs []running
		shares := func(want ...int) {
			w.Helper()
			passCommitTime()
			got := []int{len(monitors[0].Stats()), len(monitors[1].Stats()), len(monitors[2].Stats())}
			equal(w, "shares", slices.Sorted(slices.Values(got)), want)
		}
		seen := new(notes)
		for i, want := range [][]int{{0, 0, 6}, {0, 3, 3}, {2, 2, 2}} {
			runs = append(runs, w.run(w.join("in", "in"), consumer.Options{Monitor: &monitors[i]}, seen.handle))
			shares(want...)
		}
		w.check(w.topic("in").AddPartitions(2))
		w.add(w.in(7), 10, 1)
		shares(2, 3, 3)
		w.check(runs[0].stop())
		shares(0, 4, 4)
		equal(w, "handled", len(seen.all()), 70)
	})
}

func TestPartitionChangesHandsOnceItsWorkIsCommitted(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(2, 10, 1)
		proceed, second := make(chan struct{}), new(notes)
		w.run(w.join(), consumer.Options{Workers: 2, CommitEvery: time.Hour}, func(ctx context.Context, m consumer.Message) error {
			if m.Offset == 4 {
				<-proceed
			}
			return ctx.Err()
		})
		passCommitTime()
		w.run(w.join(), consumer.Options{}, second.handle)
		passCommitTime()
		early := second.offsets()
		close(proceed)
		passCommitTime()
		equal(w, "while the first is at work", early, nil)
		equal(w, "afterwards", second.offsets(), span(5, 10))
	})
}

func TestMemberServesOneRunAtATime(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		m := w.join()
		r := w.run(m, consumer.Options{}, hang)
		passCommitTime()
		w.wantErr(w.run(m, consumer.Options{}, fail).wait(), log.ErrConflict)
		_, err := m.Fetch(w.Context())
		w.wantErr(err, log.ErrConflict)
		w.check(r.stop())
	})
}

func TestRunEndsWithWhatItDependsOn(t *testing.T) {
	for name, end := range map[string]func(w *world) error{
		"members": func(w *world) error { return errors.Join(w.members[0].Close(), w.members[1].Close()) },
		"store":   func(w *world) error { return w.store.Close() },
		"topic":   func(w *world) error { return w.store.DeleteTopic("in") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.fill(1, 10, 1)
				opts := consumer.Options{CommitEvery: time.Hour}
				busy := w.run(w.join(), opts, new(notes).except(5, hang))
				passCommitTime()
				spare := w.run(w.join(), opts, hang)
				passCommitTime()
				w.check(end(w))
				w.wantErr(busy.wait(), log.ErrClosed)
				w.wantErr(spare.wait(), log.ErrClosed)
				w.wantErr(w.run(w.members[0], opts, fail).wait(), log.ErrClosed)
				if name == "members" {
					equal(w, "progress", w.progress(), log.Progress{Offset: 5})
					w.check(w.store.DeleteGroup("g"))
				}
			})
		})
	}
}

func TestOvertakenGroupIsToldExactlyWhatItMissed(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 10)
		r := w.run(w.join(), consumer.Options{Workers: 2, Order: consumer.Unordered}, new(notes).except(3, hang))
		passCommitTime()
		w.check(r.stop())
		w.add(w.in(0), 10, 10)
		w.check(w.in(0).TruncateBefore(15))

		err := w.run(w.join(), consumer.Options{}, fail).wait()
		w.wantErr(err, log.ErrOutOfRange)
		equal(w, "error", err, error(&consumer.MissedError{Topic: "in", First: 3, Next: 4}))

		var missed []int64
		seen := w.drain(consumer.Options{OnMissed: func(e *consumer.MissedError) bool {
			missed = append(missed, span(e.First, e.Next)...)
			return true
		}})
		equal(w, "missed", missed, []int64{3, 10, 11, 12, 13, 14})
		equal(w, "handled", seen.offsets(), span(15, 20))
		equal(w, "progress", w.progress(), log.Progress{Offset: 20})
	})
}

func TestGroupGoesOnAfterEverythingIsRemoved(t *testing.T) {
	for name, remove := range map[string]func(w *world){
		"TruncateBefore": func(w *world) { w.check(w.in(0).TruncateBefore(100)) },
		"Reset":          func(w *world) { w.check(w.in(0).Reset(100)) },
		"RetainAge": func(w *world) {
			w.create("in", log.Config{RetainAge: time.Minute})
			pass(time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.fill(1, 100, 1)
				w.drain(consumer.Options{})
				remove(w)
				w.restart(w.disk.PowerCut(1))
				start, _ := w.in(0).Bounds()
				equal(w, "start", start, 100)
				w.add(w.in(0), 1, 1)
				equal(w, "handled", w.drain(consumer.Options{}).offsets(), []int64{100})
			})
		})
	}
}

func TestRunGoesOnFromATruncation(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		seen, truncated := new(notes), make(chan struct{})
		r := w.run(w.join(), consumer.Options{}, func(ctx context.Context, m consumer.Message) error {
			if m.Offset == 9 {
				<-truncated
			}
			if err := w.store.Update(m.Commit); err != nil {
				return err
			}
			return seen.handle(ctx, m)
		})
		passCommitTime()
		err := w.in(0).TruncateAfter(4)
		close(truncated)
		w.check(err)
		w.add(w.in(0), 7, 1)
		passCommitTime()
		w.check(r.stop())
		equal(w, "handled", seen.offsets(), []int64{0, 1, 2, 3, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9, 10, 11})
		equal(w, "progress", w.progress(), log.Progress{Offset: 12})
	})
}

func TestFailedReadStopsRunAfterTheRecordsBeforeIt(t *testing.T) {
	simulate(t, func(w *world) {
		p := w.create("in", log.Config{SegmentBytes: 1024}).Partitions()[0]
		w.add(p, 300, 1)
		m := w.join()
		passCommitTime()
		w.disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Read && strings.HasSuffix(call.Path, "0200.log") {
				return simfs.ErrIO
			}
			return nil
		})
		w.wantErr(w.run(m, consumer.Options{}, func(context.Context, consumer.Message) error {
			time.Sleep(time.Millisecond)
			return nil
		}).wait(), simfs.ErrIO)
		equal(w, "progress", w.progress(), log.Progress{Offset: 200})
	})
}

func TestGroupIsToldWhatItMissedInAnAddedPartition(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(2, 10, 1)
		w.check(w.in(1).TruncateBefore(3))
		g := must(w.store.Group("g"))
		w.check(g.Reset(w.in(0), log.Newest))
		w.check(w.topic("in").AddPartitions(1))
		w.add(w.in(2), 10, 1)
		w.check(w.in(2).TruncateBefore(4))
		w.restart(w.disk.PowerCut(1))

		equal(w, "lag", must(must(w.store.Group("g")).Lag())[1:], []log.Lag{
			{Topic: "in", Partition: 1, Offset: 3, End: 10, Records: 7},
			{Topic: "in", Partition: 2, End: 10, Records: 6, Missed: 4},
		})
		var missed []consumer.MissedError
		seen := w.drain(consumer.Options{OnMissed: func(err *consumer.MissedError) bool {
			missed = append(missed, *err)
			return true
		}})
		equal(w, "missed", missed, []consumer.MissedError{{Topic: "in", Partition: 2, First: 0, Next: 4}})
		equal(w, "handled", len(seen.all()), 7+6)
	})
}

// The reset may be refused, but it must not stop a member that is starting.
func TestResetBesideAStartingRun(t *testing.T) {
	store := must(log.Open(t.TempDir(), log.Options{}))
	defer store.Close()
	p, g := must(store.EnsureTopic("in", log.Config{})).Partitions()[0], must(store.Group("g"))
	m := must(consumer.Join(store, "g", "in"))
	defer m.Close()
	for range 30 {
		must(p.Append(log.Record{}))
		started, reset := make(chan struct{}), make(chan error)
		go func() {
			close(started)
			reset <- g.Reset(p, log.Oldest)
		}()
		<-started
		ctx, cancel := context.WithCancel(t.Context())
		err := consumer.Run(ctx, m, consumer.Options{}, func(context.Context, consumer.Message) error {
			cancel()
			return nil
		})
		cancel()
		if refused := <-reset; err != nil || refused != nil && !errors.Is(refused, log.ErrConflict) {
			t.Fatalf("Run returned %v, and Reset %v", err, refused)
		}
	}
}

func TestRunEndsOnceCaughtUp(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(3, 20, 5)
		w.check(w.store.Update(func(tx *log.Tx) error { return tx.Append(w.in(0), log.Record{}) }))
		member := must(consumer.Join(w.store, "g", "in"))
		defer member.Close()
		for _, want := range []int{61, 0} {
			ctx, stop := member.UntilCaughtUp(context.Background())
			handled := 0
			w.check(consumer.Run(ctx, member, consumer.Options{}, func(context.Context, consumer.Message) error {
				handled++
				return nil
			}))
			stop()
			equal(w, "handled", handled, want)
		}
	})
}
