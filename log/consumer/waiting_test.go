package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// deadKey is a handler for which the key "k0" fails until it is mended.
type deadKey struct {
	notes
	mended  atomic.Bool
	monitor consumer.Monitor
}

func (d *deadKey) handle(ctx context.Context, m consumer.Message) error {
	if string(m.Key) == "k0" && !d.mended.Load() {
		return errBoom
	}
	return d.notes.handle(ctx, m)
}

func (d *deadKey) options(waiting int) consumer.Options {
	return consumer.Options{
		Workers: 4, Order: consumer.ByKey, Monitor: &d.monitor,
		Window: consumer.Window{Records: 64, Waiting: waiting},
		Retry:  consumer.Retry{Attempts: consumer.Forever, Delay: time.Minute},
	}
}

// wantOrder requires that each key's records have come in order, and once.
func (n *notes) wantOrder(w *world) {
	w.Helper()
	next := map[string]int64{}
	for _, m := range n.all() {
		key := fmt.Sprintf("%d %s", m.Partition, m.Key)
		if m.Offset < next[key] {
			w.Fatalf("key %s has offset %d after %d", m.Key, m.Offset, next[key]-1)
		}
		next[key] = m.Offset + 1
	}
}

func TestADeadKeyStopsNoOtherAndResumesInOrder(t *testing.T) {
	for _, between := range []string{"nothing", "a restart", "a rebalance"} {
		t.Run(between, func(t *testing.T) {
			simulate(t, func(w *world) {
				const n = 6000
				w.fill(2, n, 3)
				var d deadKey
				r := w.run(w.join(), d.options(n), d.handle)
				passCommitTime()
				equal(w, "handled of the other keys", len(d.all()), 2*n*2/3)
				equal(w, "stats", d.monitor.Stats()[0], consumer.Stats{Topic: "in", Fetched: n, Delayed: 1, Waiting: n / 3, Age: 3 * time.Second})
				equal(w, "finished ranges", len(w.progress().Finished), n/3)

				switch between {
				case "a restart":
					image := w.disk.PowerCut(1)
					w.check(r.stop())
					w.restart(image)
					r = w.run(w.join(), d.options(n), d.handle)
				case "a rebalance":
					other := w.run(w.join(), d.options(n), d.handle)
					defer func() { w.check(other.stop()) }()
				}
				pass(5 * time.Minute)
				equal(w, "waiting", d.monitor.Stats()[1].Waiting, n/3)
				d.mended.Store(true)
				pass(2 * time.Minute)
				equal(w, "handled", len(d.all()), 2*n)
				d.wantOrder(w)
				equal(w, "stats", d.monitor.Stats()[0], consumer.Stats{Topic: "in", Offset: n, Fetched: n})
				equal(w, "progress", w.progress(), log.Progress{Offset: n})
				w.check(r.stop())
			})
		})
	}
}

func TestAKeyThatHangsStopsNoOther(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 3000, 3)
		var d deadKey
		d.mended.Store(true)
		r := w.run(w.join(), d.options(3000), d.except(0, func(ctx context.Context, m consumer.Message) error {
			time.Sleep(time.Minute)
			return d.handle(ctx, m)
		}))
		passCommitTime()
		equal(w, "handled meanwhile", len(d.all()), 2000)
		pass(time.Minute)
		equal(w, "handled", d.offsets(), span(0, 3000))
		d.wantOrder(w)
		w.check(r.stop())
	})
}

func TestFetchingWaitsAtTheLimitOfWaiting(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 3000, 2)
		var d deadKey
		r := w.run(w.join(), d.options(100), d.handle)
		passCommitTime()
		stats := d.monitor.Stats()[0]
		equal(w, "full, offset and records held", fmt.Sprint(stats.Full, stats.Offset, stats.Waiting+stats.Records), "true 0 164")
		d.mended.Store(true)
		pass(2 * time.Minute)
		equal(w, "handled", d.offsets(), span(0, 3000))
		w.check(r.stop())
	})
}

func TestUnorderedRecordsWaitForTheirRetriesAsOffsets(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1000, 1)
		var d deadKey
		opts := d.options(1000)
		opts.Order = consumer.Unordered
		r := w.run(w.join(), opts, d.handle)
		passCommitTime()
		stats := d.monitor.Stats()[0]
		equal(w, "waiting, delayed and bytes", fmt.Sprint(stats.Waiting, stats.Delayed, stats.Bytes), "1000 1000 0")
		d.mended.Store(true)
		pass(time.Minute)
		equal(w, "handled", d.offsets(), span(0, 1000))
		equal(w, "attempt", d.all()[999].Attempt, 2)
		w.check(r.stop())
	})
}

func TestASourceThatCannotReadAgainKeepsToItsWindow(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1000, 2)
		var d deadKey
		foreign := altered{w.join(), func(l consumer.Lease) consumer.Lease { return inheriting{l, l.Progress()} }}
		r := w.run(foreign, d.options(1000), d.handle)
		passCommitTime()
		stats := d.monitor.Stats()[0]
		equal(w, "full, records and waiting", fmt.Sprint(stats.Full, stats.Records, stats.Waiting), "true 64 0")
		w.check(r.stop())
	})
}

func TestWaitingRecordsThatAreRemovedAreReported(t *testing.T) {
	for _, skip := range []bool{false, true} {
		simulate(t, func(w *world) {
			w.fill(1, 20, 2)
			var d deadKey
			var missed []int64
			opts := d.options(100)
			opts.OnMissed = func(err *consumer.MissedError) bool {
				missed = append(missed, span(err.First, err.Next)...)
				return skip
			}
			r := w.run(w.join(), opts, d.handle)
			passCommitTime()
			w.check(w.in(0).TruncateBefore(5))
			d.mended.Store(true)
			pass(2 * time.Minute)
			if !skip {
				w.wantErr(r.wait(), log.ErrOutOfRange)
				equal(w, "offset", w.progress().Offset, 0)
				return
			}
			w.check(r.stop())
			equal(w, "missed", missed, []int64{0, 2, 4})
			equal(w, "handled", d.offsets(), append([]int64{1, 3}, span(5, 20)...))
			equal(w, "progress", w.progress(), log.Progress{Offset: 20})
		})
	}
}

func TestWaitingRecordsThatAreCompactedAwayAreFinished(t *testing.T) {
	simulate(t, func(w *world) {
		p := w.create("in", log.Config{Compact: true, SegmentBytes: 4 << 10}).Partitions()[0]
		var d deadKey
		r := w.run(w.join(), d.options(2000), d.handle)
		w.add(p, 2000, 2)
		passCommitTime()
		w.check(p.Compact(w.Context()))
		left := slices.DeleteFunc(w.records("in"), func(rec log.Record) bool { return string(rec.Key) != "k0" })
		before := len(d.all())
		d.mended.Store(true)
		pass(2 * time.Minute)
		w.check(r.stop())
		if got := len(d.all()) - before; len(left) > 500 || got != len(left) {
			w.Fatalf("%d handled of the %d that compaction has left", got, len(left))
		}
		equal(w, "progress", w.progress(), log.Progress{Offset: 2000})
	})
}

func TestWaitingRecordsAreForgottenAtATruncation(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1000, 2)
		var d deadKey
		r := w.run(w.join(), d.options(1000), d.handle)
		passCommitTime()
		w.check(w.in(0).TruncateAfter(99))
		w.add(w.in(0), 100, 1)
		before := len(d.all())
		d.mended.Store(true)
		pass(2 * time.Minute)
		w.check(r.stop())
		resumed := notes{messages: d.all()[before:]}
		resumed.wantOrder(w)
		equal(w, "handled", len(resumed.all()), 50+100)
	})
}

func TestWaitingRecordsAreFinishedExactlyOnceAcrossGaps(t *testing.T) {
	simulate(t, func(w *world) {
		p, out := w.create("in", log.Config{}).Partitions()[0], w.create("out", log.Config{}).Partitions()[0]
		for i := range 200 { // each transaction leaves a marker
			w.check(w.store.Update(func(tx *log.Tx) error { return tx.Append(p, log.Record{Key: fmt.Append(nil, "k", i%2)}) }))
		}
		var d deadKey
		r := w.run(w.join(), d.options(200), func(ctx context.Context, m consumer.Message) error {
			return w.store.Update(func(tx *log.Tx) error {
				return errors.Join(d.handle(ctx, m), tx.Append(out, log.Record{}), m.Commit(tx))
			})
		})
		passCommitTime()
		d.mended.Store(true)
		pass(2 * time.Minute)
		w.check(r.stop())
		equal(w, "results", len(w.records("out")), 200)
		equal(w, "progress", w.progress(), log.Progress{Offset: 400})
	})
}

func TestAFullStoreEmptiesOnceADeadKeyResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, unmount := simfs.New(simfs.Traits{Plain: true}, 1).Mount()
		w := &world{T: t, store: must(log.Open(dir+"/data", log.Options{MaxBytes: 4 << 20})), unmount: unmount}
		defer w.shut()
		p := w.create("in", log.Config{RetainUntilConsumed: true, Sync: log.SyncManual}).Partitions()[0]
		m := w.join()
		pair := []log.Record{{Key: []byte("k0"), Value: make([]byte, 500)}, {Key: []byte("k1"), Value: make([]byte, 500)}}
		var err error
		for err == nil {
			_, err = p.Append(pair...)
		}
		w.wantErr(err, log.ErrFull)
		_, end := p.Bounds()

		var d deadKey
		opts := d.options(int(end))
		opts.Retry = consumer.Retry{Attempts: consumer.Forever, MaxDelay: 10 * time.Millisecond, CountCrashes: true}
		ctx, stop := m.UntilCaughtUp(t.Context())
		defer stop()
		w.check(consumer.Run(ctx, m, opts, func(ctx context.Context, m consumer.Message) error {
			d.mended.CompareAndSwap(false, m.Offset == end-1)
			return d.handle(ctx, m)
		}))
		equal(w, "handled", d.offsets(), span(0, end))
		d.wantOrder(w)
		passCommitTime() // retention runs in the background
		_, err = p.Append(pair...)
		w.check(err)
	})
}
