package consumer_test

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// A quick handler gets its records in long turns, and the slow one is amid them.
func TestOneSlowRecordHoldsUpOnlyWhatIsOrderedBehindIt(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(1, 5000, 2000)
		seen, opts := new(notes), consumer.Options{Workers: 3, Order: order}
		r := w.run(w.join(), opts, seen.except(2500, hang))
		passCommitTime()
		want, rest := log.Progress{Offset: 2500}, span(2500, 5000)
		switch order {
		case consumer.ByKey:
			want.Finished, rest = []log.OffsetRange{{First: 2501, Next: 4500}, {First: 4501, Next: 5000}}, []int64{2500, 4500}
		case consumer.Unordered:
			want.Finished, rest = []log.OffsetRange{{First: 2501, Next: 5000}}, []int64{2500}
		}
		equal(w, "progress", w.progress(), want)

		image := w.disk.PowerCut(1)
		w.check(r.stop())
		w.restart(image)
		equal(w, "after a restart", w.drain(opts).offsets(), rest)
		equal(w, "progress", w.progress(), log.Progress{Offset: 5000})
	})
}

func TestStuckPartitionFillsTheWindowAndStarvesNoOther(t *testing.T) {
	for name, window := range map[string]consumer.Window{"records": {Records: 50}, "bytes": {Bytes: 100_000}, "least": {Records: 1, Bytes: 1}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.fill(3, 0, 1)
				w.add(w.in(0), 20_000, 5)
				seen, monitor := new(notes), new(consumer.Monitor)
				r := w.run(w.join(), consumer.Options{Workers: 2, Window: window, Monitor: monitor}, seen.except(0, hang))
				passCommitTime()
				w.add(w.in(1), 1000, 5)
				w.add(w.in(2), 1000, 5)
				passCommitTime()
				equal(w, "handled in the others", len(seen.all()), 2000)
				stats := monitor.Stats()
				if s := stats[0]; !s.Full || s.Offset != 0 || s.Running != 1 || s.Fetched > 3000 || window.Records > 0 && s.Records != window.Records {
					w.Fatalf("the stuck partition has %+v", s)
				}
				equal(w, "another", stats[1], consumer.Stats{Topic: "in", Partition: 1, Offset: 1000, Fetched: 1000})
				w.check(r.stop())
				equal(w, "after Run", monitor.Stats(), nil)
			})
		})
	}
}

// generated is a Source from outside the package: one partition whose records
// are made as they are fetched. Every 500th has the key of offset 0.
type generated struct {
	end       int64
	committed atomic.Pointer[log.Progress]
}

func (g *generated) Leases(ctx context.Context) iter.Seq2[consumer.Lease, error] {
	return func(yield func(consumer.Lease, error) bool) {
		if yield(g, nil) {
			<-ctx.Done()
		}
	}
}

func (g *generated) Partition() (string, int) { return "made", 0 }
func (g *generated) Revoked() <-chan struct{} { return nil }
func (g *generated) Release()                 {}

func (g *generated) Progress() log.Progress {
	if p := g.committed.Load(); p != nil {
		return *p
	}
	return log.Progress{}
}

func (g *generated) Commit(p log.Progress) error {
	g.committed.Store(&p)
	return nil
}

func (g *generated) Fetch(ctx context.Context, from int64) ([]log.Record, int64, error) {
	if from == g.end {
		<-ctx.Done()
		return nil, from, ctx.Err()
	}
	recs := make([]log.Record, min(500, g.end-from))
	data := make([]byte, 100*len(recs))
	for i := range recs {
		recs[i] = log.Record{Offset: from + int64(i), Key: data[100*i:][:1], Value: data[100*i:][1:100]}
		if recs[i].Offset%500 != 0 {
			recs[i].Key[0] = byte(1 + i%8)
		}
	}
	return recs, from + int64(len(recs)), nil
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestOffsetZeroNeverFinishes(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		src, monitor := &generated{end: 1_000_001}, new(consumer.Monitor)
		opts := consumer.Options{Workers: 4, Order: order, Window: consumer.Window{Records: 1000, Bytes: 4 << 20}, Monitor: monitor}
		calls, stuck := make([]uint8, src.end), true
		count := func(ctx context.Context, m consumer.Message) error {
			if m.Offset == 0 && stuck {
				return hang(ctx, m)
			}
			calls[m.Offset]++
			return nil
		}
		before := heapBytes()
		r := w.run(src, opts, count)
		pass(time.Minute)
		if grown := heapBytes() - before; grown > 2*opts.Window.Bytes {
			w.Errorf("the heap has grown by %d bytes", grown)
		}
		// Unordered, nothing gathers behind the record, so there is nothing to hold back.
		s, stored := monitor.Stats()[0], src.Progress()
		if flows := order == consumer.Unordered; s.Full == flows || (s.Fetched == src.end) != flows || stored.Offset != 0 || len(stored.Finished) > s.Records {
			w.Errorf("%+v, with offset %d and %d ranges stored", s, stored.Offset, len(stored.Finished))
		}
		w.check(r.stop())

		stuck = false
		r = w.run(src, opts, count)
		pass(time.Minute)
		w.check(r.stop())
		for offset, n := range calls {
			if n != 1 {
				w.Fatalf("offset %d was handled %d times", offset, n)
			}
		}
		equal(w, "progress", src.Progress(), log.Progress{Offset: src.end})
	})
}

func TestLagReachesZeroAfterCompactionFromEveryOffset(t *testing.T) {
	simulate(t, func(w *world) {
		p := w.create("in", log.Config{Compact: true, SegmentBytes: 256, TombstoneAge: time.Second}).Partitions()[0]
		for _, key := range "abcaaaaaaadaeefz" {
			must(p.Append(log.Record{Key: fmt.Append(nil, key), Value: []byte("v")}))
		}
		must(p.Append(log.Record{Key: fmt.Append(nil, 'z')}))
		for range 2 {
			w.check(p.Compact(w.Context()))
			passCommitTime()
		}
		survivors := []int64{1, 2, 10, 11, 13, 14}
		for from := range int64(18) {
			for len(survivors) > 0 && survivors[0] < from {
				survivors = survivors[1:]
			}
			w.check(must(w.store.Group("g")).Reset(p, from))
			equal(w, "handled", w.drain(consumer.Options{Workers: 2, Order: orders[from%3]}).offsets(), survivors)
			equal(w, "lag", w.lag(), 0)
		}
	})
}

// One record in each read waits, for its retry or behind one that does, and the
// reads together are several times the window.
func TestWaitingRecordsKeepOnlyTheirOwnMemory(t *testing.T) {
	for _, order := range []consumer.Order{consumer.ByKey, consumer.Unordered} {
		simulate(t, func(w *world) {
			src, monitor := &generated{end: 150_000}, new(consumer.Monitor)
			opts := consumer.Options{
				Workers: 4, Order: order, Window: consumer.Window{Bytes: 2 << 20}, Monitor: monitor,
				Retry: consumer.Retry{Attempts: 2, Delay: 10 * time.Minute},
			}
			seen, others := new(notes), new(atomic.Int64)
			handle := func(ctx context.Context, m consumer.Message) error {
				switch {
				case m.Offset%500 != 0:
					others.Add(1)
					return nil
				case m.Attempt == 1 && (order == consumer.Unordered || m.Offset == 0):
					return errBoom
				}
				return seen.handle(ctx, m)
			}
			before := heapBytes()
			start := func() running {
				r := w.run(src, opts, handle)
				pass(time.Minute)
				equal(w, "others handled", others.Load(), src.end-src.end/500)
				equal(w, "waiting", monitor.Stats()[0].Records, 300)
				if grown := heapBytes() - before; grown > 2*opts.Window.Bytes {
					w.Errorf("the heap has grown by %d bytes", grown)
				}
				return r
			}
			w.check(start().stop())
			w.check(start().stop()) // which reads them amid finished ones

			src.committed.Store(nil)
			others.Store(0)
			r := start()
			pass(10 * time.Minute)
			w.check(r.stop())
			equal(w, "progress", src.Progress(), log.Progress{Offset: src.end})
			equal(w, "handled after waiting", len(seen.all()), 300)
			for i, m := range seen.all() {
				if len(m.Key) != 1 || len(m.Value) != 99 || order == consumer.ByKey && m.Offset != 500*int64(i) {
					w.Fatalf("call %d got %+v", i, m)
				}
			}
		})
	}
}
