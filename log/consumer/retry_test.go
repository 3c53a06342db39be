package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestDelaysDoubleUntilAttemptsRunOut(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 3, 1)
		var told []string
		began := time.Now()
		opts := consumer.Options{
			Retry:     consumer.Retry{Attempts: 5, Delay: time.Second, MaxDelay: 5 * time.Second},
			OnFailure: func(e *consumer.HandlerError) { told = append(told, fmt.Sprint(e.Attempt, "@", time.Since(began))) },
		}
		w.wantErr(w.run(w.join(), opts, new(notes).except(1, fail)).wait(), errBoom)
		equal(w, "attempts", told, []string{"1@0s", "2@1s", "3@3s", "4@7s", "5@12s"})
		equal(w, "offset", w.progress().Offset, 1)

		// The record is not wedged: the next Run tries it at once.
		equal(w, "next attempt", w.drain(opts).all()[0].Attempt, 6)
		equal(w, "progress", w.progress(), log.Progress{Offset: 3})
	})
}

func TestWaitingRecordFreesItsWorker(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(2, 100, 10)
		seen, monitor := new(notes), new(consumer.Monitor)
		opts := consumer.Options{Order: order, Retry: consumer.Retry{Attempts: consumer.Forever, Delay: time.Minute}, Monitor: monitor}
		r := w.run(w.join(), opts, seen.except(50, func(ctx context.Context, m consumer.Message) error {
			if m.Attempt < 80 {
				panic("not yet")
			}
			return seen.handle(ctx, m)
		}))
		passCommitTime()
		held := map[consumer.Order]int{consumer.ByPartition: 50, consumer.ByKey: 5, consumer.Unordered: 1}[order]
		equal(w, "handled meanwhile", len(seen.all()), 200-held)
		equal(w, "delayed", monitor.Stats()[0].Delayed, 1)
		pass(79 * time.Minute)
		equal(w, "first handled afterwards", seen.all()[200-held].Offset, 50)
		equal(w, "lag", w.lag(), 0)
		w.check(r.stop())
	})
}

func TestRestartKeepsTheCountAndTheRemainingDelay(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(1, 10, 5)
		opts := consumer.Options{Workers: 2, Order: order, CommitEvery: time.Hour, Retry: consumer.Retry{Attempts: 3, Delay: 10 * time.Second}}
		r := w.run(w.join(), opts, new(notes).except(2, fail))
		pass(15 * time.Second) // the third attempt is due at 30 s
		image := w.disk.PowerCut(1)
		w.check(r.stop())
		w.restart(image)

		seen := new(notes)
		r = w.run(w.join(), opts, seen.handle)
		pass(14990 * time.Millisecond)
		equal(w, "handled early", seen.offsets(), nil)
		pass(20 * time.Millisecond)
		if m := seen.all()[0]; m.Offset != 2 || m.Attempt != 3 {
			w.Fatalf("got offset %d, attempt %d", m.Offset, m.Attempt)
		}
		w.check(r.stop())
		equal(w, "progress", w.progress(), log.Progress{Offset: 10})
	})
}

func TestCancellationIsNoAttempt(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		r := w.run(w.join(), consumer.Options{DeadLetter: w.create("dead", log.Config{})}, hang)
		passCommitTime()
		w.check(r.stop())
		equal(w, "progress", w.progress(), log.Progress{})
		equal(w, "dead letters", len(w.records("dead")), 0)
	})
}

// lateContext ends at a time of which the contexts made from it never hear. With
// a real one there is a moment like that.
type lateContext struct {
	context.Context
	end      time.Time
	deadline bool // it shows as a deadline, and not as an error
}

func (c lateContext) Deadline() (time.Time, bool) { return c.end, c.deadline }

func (c lateContext) Err() error {
	if !c.deadline && time.Until(c.end) <= 0 {
		return context.Canceled
	}
	return c.Context.Err()
}

func TestCancellationThatTheHandlerSeesFirstIsNoAttempt(t *testing.T) {
	for _, deadline := range []bool{false, true} {
		simulate(t, func(w *world) {
			w.fill(1, 1, 1)
			m, opts := w.join(), consumer.Options{DeadLetter: w.create("dead", log.Config{})}
			r := w.launch(func(ctx context.Context) error {
				late := lateContext{ctx, time.Now().Add(time.Second), deadline}
				return consumer.Run(late, m, opts, func(context.Context, consumer.Message) error {
					time.Sleep(time.Until(late.end))
					return context.Canceled
				})
			})
			passCommitTime()
			w.check(r.stop())
			equal(w, "progress", w.progress(), log.Progress{})
			equal(w, "dead letters", len(w.records("dead")), 0)
		})
	}
}

func TestDeadLetterGivesOriginAndCause(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 0, 1)
		own := log.Header{Key: "own", Value: []byte("h")}
		must(w.in(0).Append(
			log.Record{Time: time.UnixMilli(5), Key: []byte("k"), Value: []byte("v"), Headers: []log.Header{own}},
			log.Record{Time: log.NoTime},
		))
		opts := consumer.Options{Retry: consumer.Retry{Attempts: 3}, DeadLetter: w.create("dead", log.Config{Sync: log.SyncManual})}
		r := w.run(w.join(), opts, func(_ context.Context, m consumer.Message) error {
			if m.Key == nil {
				return fmt.Errorf("x%w", consumer.Permanent(errors.New(strings.Repeat("é", 1000))))
			}
			return errBoom
		})
		passCommitTime()
		image := w.disk.PowerCut(1)
		w.check(r.stop())
		w.restart(image)

		var got []string
		for _, rec := range w.records("dead") {
			got = append(got, fmt.Sprintf("%t %t %s %s %s", rec.Time.Equal(time.UnixMilli(5)), rec.Time.IsZero(), rec.Key, rec.Value, rec.Headers))
		}
		const tail = " {furrow.failed 2000-01-01T00:00:00.3Z} {furrow.group g}]"
		equal(w, "dead letters", got, []string{
			"true false k v [{own h} {furrow.topic in} {furrow.partition 0} {furrow.offset 0} {furrow.attempts 3} {furrow.error boom}" + tail,
			"false true   [{furrow.topic in} {furrow.partition 0} {furrow.offset 1} {furrow.attempts 1} {furrow.error x" + strings.Repeat("é", 511) + "}" + tail,
		})
		equal(w, "progress", w.progress(), log.Progress{Offset: 2})
	})
}

func TestDeadLetterFromAnotherSourceIsSyncedBeforeItsCommit(t *testing.T) {
	simulate(t, func(w *world) {
		src, dead := &generated{end: 1}, w.create("dead", log.Config{Sync: log.SyncManual})
		var syncs atomic.Int64
		w.disk.Intercept(func(call simfs.Call) error {
			holdsRecords := strings.HasSuffix(call.Path, ".log") || strings.Contains(call.Path, "furrow.journal")
			if call.Op == simfs.Sync && holdsRecords && syncs.Add(1) == 1 && src.Progress().Offset != 0 {
				w.Error("the offset was committed first")
			}
			return nil
		})
		r := w.run(src, consumer.Options{DeadLetter: dead}, func(_ context.Context, m consumer.Message) error { return w.store.Update(m.Commit) })
		passCommitTime()
		w.check(r.stop())
		if syncs.Load() == 0 || src.Progress().Offset != 1 {
			w.Fatalf("%d syncs, and progress %+v", syncs.Load(), src.Progress())
		}
		if cause := string(w.records("dead")[0].Headers[4].Value); !strings.Contains(cause, "only a Member's messages") {
			w.Fatalf("the cause is %q", cause)
		}
	})
}

func TestDeadLetterThatCannotBeStoredStopsRun(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 5, 1)
		dead := w.create("dead", log.Config{})
		w.check(w.store.DeleteTopic("dead"))
		err := w.run(w.join(), consumer.Options{DeadLetter: dead}, new(notes).except(3, fail)).wait()
		w.wantErr(err, log.ErrClosed)
		w.wantErr(err, errBoom)
		equal(w, "offset", w.progress().Offset, 3)
	})
}

func TestHandlerThatFailsAfterItsTransactionIsNotTriedAgain(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 5, 1)
		out := w.create("out", log.Config{}).Partitions()[0]
		calls := 0
		handle := func(_ context.Context, m consumer.Message) error {
			calls++
			forward := func(tx *log.Tx) error { return errors.Join(tx.Append(out, m.Record), m.Commit(tx)) }
			if first, second := w.store.Update(forward), w.store.Update(forward); first != nil || !errors.Is(second, log.ErrConflict) {
				w.Errorf("the transactions returned %v and %v", first, second)
			}
			return errBoom
		}
		w.wantErr(w.run(w.join(), consumer.Options{}, handle).wait(), errBoom)
		for _, retry := range []consumer.Retry{{Attempts: 3}, {}} {
			r := w.run(w.join(), consumer.Options{Retry: retry, DeadLetter: w.create("dead", log.Config{})}, handle)
			w.add(w.in(0), 5, 1)
			passCommitTime()
			w.check(r.stop())
		}
		equal(w, "calls, output, dead letters", []int{calls, len(w.records("out")), len(w.records("dead"))}, []int{15, 15, 0})
		equal(w, "progress", w.progress(), log.Progress{Offset: 15})
	})
}
