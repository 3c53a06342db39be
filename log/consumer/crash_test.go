package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// fate decides when the process dies. What it does afterwards leaves no trace.
type fate struct {
	mu    sync.Mutex // guards the rest, and whatever a test records before the death
	rng   *rand.Rand
	image *simfs.Disk // nil while it lives
}

func (f *fate) roll(n int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.rng.IntN(n)
}

// scheduleCrash kills the process, or cuts its power, within so many changes to the disk.
func (f *fate) scheduleCrash(disk *simfs.Disk, within int, then func()) {
	left := f.roll(within)
	disk.Intercept(func(call simfs.Call) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !call.Op.Changes() {
			return nil
		}
		left--
		if left == -1 {
			f.image = disk.Kill()
			if f.rng.IntN(2) == 0 {
				f.image = disk.PowerCut(f.rng.Uint64())
			}
			then()
		}
		return nil
	})
}

// revive restarts the world if the process has died, and reports whether it had.
func (f *fate) revive(w *world) bool {
	w.disk.Intercept(nil)
	pass(0)
	if f.image == nil {
		return false
	}
	w.restart(f.image)
	f.image = nil
	return true
}

// referee knows what has been handled, and what must be before what.
type referee struct {
	*fate
	w       *world
	order   consumer.Order
	keys    int64
	handled [][]int // how often, by partition and offset
	running map[[2]int64]bool
}

func (r *referee) handle(ctx context.Context, batch consumer.Batch) error {
	r.mu.Lock()
	for i, m := range batch {
		at := [2]int64{int64(m.Partition), m.Offset}
		if r.running[at] {
			r.w.Errorf("%v runs twice at once", at)
		}
		r.running[at] = true
		before := m.Offset - map[consumer.Order]int64{consumer.ByPartition: 1, consumer.ByKey: r.keys, consumer.Unordered: m.Offset + 1}[r.order]
		inBatch := slices.ContainsFunc(batch[:i], func(b consumer.Message) bool { return b.Partition == m.Partition && b.Offset == before })
		if r.image == nil && before >= 0 && !inBatch && (r.handled[m.Partition][before] == 0 || r.running[[2]int64{at[0], before}]) {
			r.w.Errorf("%v starts before offset %d is finished", at, before)
		}
	}
	dice := r.rng.IntN(100)
	r.mu.Unlock()

	var err error
	switch {
	case dice < 2:
		err = errBoom
	case dice < 4:
		time.Sleep(60 * time.Millisecond)
		err = ctx.Err()
	case dice < 5:
		err = consumer.Snooze(5 * time.Millisecond)
	case dice < 30:
		time.Sleep(time.Millisecond)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range batch {
		delete(r.running, [2]int64{int64(m.Partition), m.Offset})
		if err == nil && r.image == nil {
			r.handled[m.Partition][m.Offset]++
		}
	}
	return err
}

// churn has a member consume for short spells, with all kinds of options.
func (r *referee) churn(ctx context.Context, m *consumer.Member) {
	for ctx.Err() == nil {
		opts := consumer.Options{
			Workers: 1 + r.roll(6), Order: r.order, CommitEvery: 20 * time.Millisecond,
			Window: consumer.Window{Records: 8 + r.roll(200)},
			Batch:  consumer.BatchLimits{Records: 8, Wait: time.Duration(r.roll(3)) * time.Millisecond},
		}
		if r.roll(4) > 0 {
			opts.Retry = consumer.Retry{Attempts: 2, Delay: 10 * time.Millisecond}
		}
		opts.Window.Waiting = r.roll(3) * r.roll(200)
		opts.Drain = time.Duration(r.roll(2)) * 30 * time.Millisecond
		spell, cancel := context.WithTimeout(ctx, time.Duration(r.roll(300))*time.Millisecond)
		var err error
		if r.roll(3) == 0 {
			err = consumer.RunBatches(spell, m, opts, r.handle)
		} else {
			err = consumer.Run(spell, m, opts, func(ctx context.Context, m consumer.Message) error { return r.handle(ctx, consumer.Batch{m}) })
		}
		cancel()
		if err != nil && !errors.Is(err, errBoom) {
			r.w.Error(err)
		}
		time.Sleep(time.Duration(r.roll(50)) * time.Millisecond)
	}
}

func TestNothingIsSkippedOrOutOfOrderWhateverHappens(t *testing.T) {
	for _, crashes := range []bool{false, true} {
		t.Run(fmt.Sprint("crashes=", crashes), func(t *testing.T) {
			inEveryOrder(t, func(w *world, order consumer.Order) {
				const partitions, records = 4, 1200
				r := &referee{fate: &fate{rng: seeded.Rand(w)}, w: w, order: order, keys: 13, running: map[[2]int64]bool{}}
				w.fill(partitions, records, int(r.keys))
				for range partitions {
					r.handled = append(r.handled, make([]int, records))
				}
				for life := 0; w.join() != nil && w.lag() > 0 && !w.Failed(); life++ {
					if life == 2000 {
						w.Fatal("the group makes no progress")
					}
					ctx, cancel := context.WithTimeout(w.Context(), time.Second)
					if crashes {
						r.scheduleCrash(w.disk, 60, cancel)
					}
					var members sync.WaitGroup
					for range 3 {
						m := w.join()
						members.Go(func() { r.churn(ctx, m) })
					}
					members.Wait()
					cancel()
					r.revive(w)
				}
				for p, counts := range r.handled {
					if o := slices.IndexFunc(counts, func(n int) bool { return n == 0 || n > 1 && !crashes }); o >= 0 {
						w.Fatalf("offset %d of partition %d was handled %d times", o, p, counts[o])
					}
				}
			})
		})
	}
}

// bank moves money in two steps. A transfer in "in" becomes a debit and a credit
// in "entries", and each of those is booked in "ledger".
type bank struct {
	*fate
	w *world
}

const transferFormat, entryFormat = "%d: %d to %d, %d", "%d: %d"

func (b bank) step(tx *log.Tx, m consumer.Message) error {
	if m.Topic == "entries" {
		return tx.Append(b.w.topic("ledger").PartitionFor(m.Key), log.Record{Key: m.Key, Value: m.Value})
	}
	var id, from, to, amount int
	if _, err := fmt.Sscanf(string(m.Value), transferFormat, &id, &from, &to, &amount); err != nil {
		return consumer.Permanent(errBoom)
	}
	post := func(account, amount int) error {
		key := fmt.Append(nil, account)
		return tx.Append(b.w.topic("entries").PartitionFor(key), log.Record{Key: key, Value: fmt.Appendf(nil, entryFormat, id, amount)})
	}
	return errors.Join(post(from, -amount), post(to, amount))
}

// handle fails now and then, both before and after its transaction.
func (b bank) handle(_ context.Context, batch consumer.Batch) error {
	dice := b.roll(10)
	err := b.w.store.Update(func(tx *log.Tx) error {
		for _, m := range batch {
			if err := b.step(tx, m); err != nil {
				return err
			}
		}
		if err := batch.Commit(tx); err != nil || dice > 0 {
			return err
		}
		return errBoom
	})
	if err != nil && !errors.Is(err, errBoom) {
		b.w.Error(err)
	}
	if err == nil && dice == 1 {
		return errBoom
	}
	return err
}

func (b bank) work(ctx context.Context, order consumer.Order) {
	opts := consumer.Options{
		Workers: 3, Order: order, CommitEvery: 5 * time.Millisecond, Batch: consumer.BatchLimits{Records: 4},
		Retry: consumer.Retry{Attempts: consumer.Forever, Delay: time.Millisecond, MaxDelay: 4 * time.Millisecond}, DeadLetter: b.w.topic("dead"),
	}
	single, batched := b.w.join("in", "entries"), b.w.join("in", "entries")
	var both sync.WaitGroup
	var errs [2]error
	both.Go(func() { errs[0] = consumer.RunBatches(ctx, batched, opts, b.handle) })
	errs[1] = consumer.Run(ctx, single, opts, func(ctx context.Context, m consumer.Message) error { return b.handle(ctx, consumer.Batch{m}) })
	both.Wait()
	b.w.check(errors.Join(errs[:]...))
}

func TestEveryTransferHappensExactlyOnceUnder200Kills(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		b := bank{&fate{rng: seeded.Rand(w)}, w}
		w.create("in", log.Config{Partitions: 2, SegmentBytes: 4096})
		w.create("entries", log.Config{Partitions: 2, SegmentBytes: 4096, Sync: log.SyncPeriodic})
		w.create("ledger", log.Config{SegmentBytes: 4096, Sync: log.SyncManual})
		w.create("dead", log.Config{SegmentBytes: 4096, Sync: log.SyncManual})

		var wantEntries, wantDead []string
		for id, kills := 1, 0; kills < 200 && !w.Failed(); id++ {
			from, to, amount := b.roll(5), b.roll(5), 1+b.roll(100)
			transfer := fmt.Sprintf(transferFormat, id, from, to, amount)
			if id%8 == 0 {
				transfer = fmt.Sprint("garbled ", id)
				wantDead = append(wantDead, fmt.Sprint(from, " ", transfer))
			} else {
				wantEntries = append(wantEntries, fmt.Sprintf("%d "+entryFormat, from, id, -amount), fmt.Sprintf("%d "+entryFormat, to, id, amount))
			}
			must(w.topic("in").Append(log.Record{Key: fmt.Append(nil, from), Value: []byte(transfer)}))

			ctx, cancel := context.WithTimeout(w.Context(), 100*time.Millisecond)
			b.scheduleCrash(w.disk, 24, cancel)
			b.work(ctx, order)
			cancel()
			if b.revive(w) {
				kills++
			}
		}
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		defer cancel()
		b.work(ctx, order)

		for topic, want := range map[string][]string{"entries": wantEntries, "ledger": wantEntries, "dead": wantDead} {
			surplus := map[string]int{}
			for _, rec := range w.records(topic) {
				surplus[fmt.Sprintf("%s %s", rec.Key, rec.Value)]++
			}
			for _, entry := range want {
				surplus[entry]--
				if surplus[entry] == 0 {
					delete(surplus, entry)
				}
			}
			equal(w, "too many or too few in "+topic, surplus, nil)
		}
		equal(w, "lag", w.lag(), 0)
	})
}
