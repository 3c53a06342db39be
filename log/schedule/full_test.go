package schedule

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

const capBytes = 2 << 20

// inFullStores runs a test under a cap and on a small disk. Time is simulated, because a full
// store makes its writers wait.
func inFullStores(t *testing.T, test func(*testing.T, *world)) {
	for name, capacity := range map[string]int64{"cap": 0, "disk": 2 * capBytes} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				options := log.Options{MaxBytes: capBytes}
				if capacity > 0 {
					options.MaxBytes = 0
				}
				w := worldOn(t, simfs.New(simfs.Traits{Plain: true, Kind: simfs.Ext4, Capacity: capacity}, 1), options)
				w.maxSleep, w.maxTail, w.minGarbage = time.Second, 512, minGarbage
				if capacity > 0 {
					// Only segments that fit in the disk's reserve can be worked off with no other room.
					config := topicConfig
					config.SegmentBytes = 32 << 10
					must(w.store.EnsureTopic(topicName, config))
				}
				test(t, w)
			})
		})
	}
}

// fill adds entries until the store refuses them, and returns their IDs, which are their values.
func (w *world) fill(at func(i int) time.Duration) (ids []string) {
	for i := 0; ; i++ {
		id := fmt.Sprintf("%05d", i)
		err := w.Add(entry(id, at(i), padded(id, 1000)))
		if errors.Is(err, log.ErrFull) {
			return ids
		}
		check(w.t, err)
		ids = append(ids, id)
	}
}

func within(t *testing.T, limit time.Duration, what func() string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %s", limit, what())
		}
	}
}

func TestAStoreFullOfEntriesDrainsIntoAQueue(t *testing.T) {
	t.Parallel()
	inFullStores(t, func(t *testing.T, w *world) {
		rng := seeded.Rand(t)
		out := must(w.store.EnsureTopic("out", log.Config{RetainUntilConsumed: true})).Partitions()[0]
		claim := must(must(w.store.Group("workers")).Claim(out))[0]
		check(t, w.Add(entry("far", year, "far")))
		want := w.fill(func(int) time.Duration { return -time.Duration(rng.IntN(1000)) })
		w.start(w.Scheduler)
		var got []string
		within(t, time.Hour, func() string { return fmt.Sprint(len(got), " of ", len(want), " have arrived") }, func() bool {
			for rec, err := range out.Records(claim.Progress().Offset) {
				got = append(got, name(must(rec, err)))
				check(t, claim.Commit(log.Progress{Offset: rec.Offset + 1}))
			}
			return len(got) >= len(want)
		})
		same(t, "arrived", sorted(got), want...)
		within(t, time.Minute, func() string { return fmt.Sprint(w.ownBytes(), " bytes are left") }, func() bool { return w.ownBytes() < capBytes/4 })
		check(t, w.Add(slices.Repeat([]Entry{entry("more", year, padded("more", 10_000))}, 10)...))
		same(t, "pending", pendingIn(w.Scheduler), "far", "more")
	})
}

func TestCancelMakesRoomInAFullStore(t *testing.T) {
	t.Parallel()
	inFullStores(t, func(t *testing.T, w *world) {
		ids := w.fill(func(int) time.Duration { return year })
		w.start(w.Scheduler)
		var want []string
		for i, id := range ids {
			if i%3 != 0 {
				want = append(want, id)
				continue
			}
			var err error
			within(t, time.Hour, func() string { return fmt.Sprint("cancel ", i, ": ", err) }, func() bool { err = w.Cancel(id); return err == nil })
		}
		var err error
		within(t, time.Hour, func() string { return err.Error() }, func() bool {
			err = w.Add(slices.Repeat([]Entry{entry("more", year, padded("more", 10_000))}, 20)...)
			return err == nil
		})
		same(t, "pending", pendingIn(w.Scheduler), append(want, "more")...)
	})
}

func TestDeliveryResumesWhenOthersMakeRoom(t *testing.T) {
	t.Parallel()
	inFullStores(t, func(t *testing.T, w *world) {
		var want []string
		for i := range 400 {
			want = append(want, fmt.Sprint(i))
			check(t, w.Add(entry("", 0, padded(want[i], 1000))))
		}
		ballast := must(w.store.EnsureTopic("ballast", log.Config{}))
		var err error
		for err == nil {
			_, err = ballast.Append(log.Record{Value: make([]byte, 1000)})
		}
		wantErr(t, err, log.ErrFull)
		w.start(w.Scheduler)
		time.Sleep(time.Minute)
		check(t, w.store.DeleteTopic("ballast"))
		time.Sleep(time.Minute)
		same(t, "arrived", w.arrived("out"), want...)
	})
}

func TestDropOldestSparesEntries(t *testing.T) {
	t.Parallel()
	w := worldOn(t, simfs.New(simfs.Traits{Plain: true}, 1), log.Options{MaxBytes: capBytes, WhenFull: log.DropOldest})
	must(w.store.EnsureTopic("out", log.Config{NeverDrop: true})) // or what arrives may go to make room for cleaning
	var err error
	for i := 0; i < 3000 && err == nil; i++ {
		err = w.Add(entry(fmt.Sprint(i), time.Duration(1+i), padded(fmt.Sprint(i), 1000)))
	}
	wantErr(t, err, log.ErrFull)
	w.drain(3)
	same(t, "arrived", w.arrived("out"), "0", "1", "2")
	check(t, w.Cancel("3"))
}

func TestALargeEntryWithoutRoomHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for where, maxTail := range map[string]int64{"tail": 512, "run": 8} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := worldOn(t, simfs.New(simfs.Traits{Plain: true}, 1), log.Options{MaxBytes: capBytes})
				w.maxTail, w.minGarbage = maxTail, minGarbage
				entries, want := []Entry{entry("", 0, padded("large", 600_000))}, []string{}
				for i := range 20 {
					want = append(want, fmt.Sprint(i))
					entries = append(entries, entry([]string{"", want[i]}[i%2], time.Duration(i+1), want[i]))
				}
				wantErr(t, w.Add(entries...), log.ErrTooLarge)
				w.maxBytes = 0 // as if the cap had come later
				check(t, w.Add(entries...))
				w.drain(-1)
				ballast := must(w.store.EnsureTopic("ballast", log.Config{}))
				var err error
				for err == nil {
					_, err = ballast.Append(log.Record{Value: make([]byte, 1000)})
				}
				for i := range 40 {
					w.drain(time.Duration(i))
				}
				same(t, "arrived", w.arrived("out"), want...)
				w.restart()
				same(t, "pending", pendingIn(w.Scheduler), "large")

				// Neither a checkpoint nor a restart may forget what has gone ahead.
				check(t, w.store.DeleteTopic("ballast"))
				check(t, w.Add(slices.Repeat([]Entry{entry("a", 0, "")}, 40)...), w.Cancel("a"))
				w.drain(-1)
				w.restart()
				same(t, "pending", pendingIn(w.Scheduler), "large")
				w.drain(year)
				same(t, "arrived", w.arrived("out"), append(want, "large")...)
			})
		})
	}
}

// Such a segment cannot be copied forward within the reserve, so only deliveries can free it.
func TestAFullDiskDrainsSegmentsThatAreLargerThanItsReserve(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := worldOn(t, simfs.New(simfs.Traits{Plain: true, Kind: simfs.Ext4, Capacity: 2 * capBytes}, 1), log.Options{})
		w.maxSleep, w.maxTail, w.minGarbage = time.Second, maxTailOffsets, minGarbage
		config := topicConfig
		config.SegmentBytes = 512 << 10
		must(w.store.EnsureTopic(topicName, config))
		out := must(w.store.EnsureTopic("out", log.Config{RetainUntilConsumed: true})).Partitions()[0]
		w.start(w.Scheduler)
		want := w.fill(func(int) time.Duration { return time.Hour })
		time.Sleep(10 * time.Second) // in which cleaning must not use up the reserve
		check(t, w.Cancel(want[0]))
		w.set(time.Hour)
		same(t, "arrived", w.consume(out, len(want)-1), want[1:]...)
	})
}

// Postponing and copying the entries takes the store beyond the room that is kept for deliveries.
func TestAFullStoreDrainsOnceItsDeletedTopicIsBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := worldOn(t, simfs.New(simfs.Traits{Plain: true}, 1), log.Options{MaxBytes: capBytes / 2})
		w.now, w.maxSleep, w.maxTail, w.minGarbage = time.Now, time.Second, maxTailOffsets, minGarbage
		queue := log.Config{RetainUntilConsumed: true}
		must(w.store.EnsureTopic("out", queue))
		w.start(w.Scheduler)
		var want []string
		for due := time.Now().Add(time.Minute); ; {
			id := fmt.Sprintf("%05d", len(want))
			err := w.Add(Entry{At: due, Topic: "out", Record: log.Record{Value: []byte(padded(id, 1000))}})
			if errors.Is(err, log.ErrFull) {
				break
			}
			check(t, err)
			want = append(want, id)
		}
		check(t, w.store.DeleteTopic("out"))
		time.Sleep(2 * time.Minute)
		var out *log.Topic
		var err error
		within(t, time.Minute, func() string { return err.Error() }, func() bool {
			out, err = w.store.EnsureTopic("out", queue)
			return err == nil
		})
		same(t, "arrived", sorted(w.consume(out.Partitions()[0], len(want))), want...)
	})
}

// consume works off a queue until so many records have arrived.
func (w *world) consume(p *log.Partition, count int) (got []string) {
	claim := must(must(w.store.Group("workers")).Claim(p))[0]
	reader := p.NewReader(log.Oldest, log.ReadOptions{})
	within(w.t, time.Hour, func() string { return fmt.Sprint(len(got), " of ", count, " have arrived") }, func() bool {
		for _, rec := range must(reader.Poll()) {
			got = append(got, name(rec))
		}
		check(w.t, claim.Commit(log.Progress{Offset: reader.Offset()}))
		return len(got) >= count
	})
	return got
}
