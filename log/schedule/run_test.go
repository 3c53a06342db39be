package schedule

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func TestRunIsPunctualAndWritesNothingWhenIdle(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Traits{Plain: true}, 1)
		w := worldOn(t, disk, log.Options{})
		s := must(Open(w.store, Options{}))
		w.start(s)
		due := time.Now().Add(90*time.Second + 1)
		check(t, s.Add(Entry{At: due.Add(year), Topic: "out"}, Entry{Cron: "@yearly", Topic: "out"}))
		synctest.Wait()
		check(t, s.Add(Entry{At: due, Topic: "out"}))
		must(must(w.store.Topic("out")).Partitions()[0].NewReader(log.Oldest, log.ReadOptions{}).Fetch(t.Context()))
		if !time.Now().Equal(due) {
			t.Errorf("arrived at %v, want %v", time.Now(), due)
		}
		w.start(must(Open(w.store, Options{}))) // which stands by
		time.Sleep(time.Minute)
		before := disk.Changes()
		time.Sleep(10 * time.Minute)
		if changes := disk.Changes() - before; changes != 0 {
			t.Errorf("%d changes to the disk while idle", changes)
		}
	})
}

func TestStepsOfTheClock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check(t, w.Add(entry("", time.Hour, "one"), entry("", 3*time.Hour, "three")))
	check(t, w.Add(Entry{Cron: "30 * * * *", Topic: "out", Record: log.Record{Value: []byte("tick")}}))
	w.start(w.Scheduler)
	await := func(want ...string) {
		t.Helper()
		eventually(t, "the records arrive", func() bool { return len(w.arrived("out")) >= len(want) })
		same(t, "arrived", w.arrived("out"), want...)
	}
	w.set(2 * time.Hour)
	await("tick", "one")
	w.set(-time.Hour)
	check(t, w.Add(entry("", 45*time.Minute, "later"), entry("", -time.Hour, "now")))
	await("tick", "one", "now")
	w.set(2 * time.Hour)
	await("tick", "one", "now", "later")
	w.set(3 * time.Hour)
	await("tick", "one", "now", "later", "tick", "three")
}

func TestCancelAndReplaceRaceWithDeliveryByTwoSchedulers(t *testing.T) {
	t.Parallel()
	w, seed := worldOn(t, simfs.New(simfs.Traits{Plain: true}, 1), log.Options{}), seeded.Seed(t)
	must(w.store.EnsureTopic("out", log.Config{KeyIndex: true}))
	out := must(w.store.Topic("out")).Partitions()[0]
	hasArrived := func(value string) bool { _, err := out.Latest([]byte(value)); return err == nil }
	schedulers := []*Scheduler{w.Scheduler, w.another(w.store)}
	stopFirst := w.start(schedulers[0])
	w.start(schedulers[1])

	var mu sync.Mutex // guards want
	var want []string
	var workers sync.WaitGroup
	var cancelled, tooLate atomic.Int64
	for worker := range 4 {
		workers.Go(func() {
			rng, s := rand.New(rand.NewPCG(seed, uint64(worker))), schedulers[worker%2]
			for i := range 300 {
				id := fmt.Sprint(worker, "-", i)
				add := func(value string) {
					e := entry(id, 0, value)
					e.Record.Key = e.Record.Value
					must(0, s.Add(e))
				}
				add(id)
				time.Sleep(time.Duration(rng.IntN(1<<rng.IntN(11))) * time.Microsecond)
				var due []string
				if i%2 == 0 {
					add(id + "new")
					due = append(due, id+"new")
					if hasArrived(id) {
						due = append(due, id)
					}
				} else if err := s.Cancel(id); err == nil {
					cancelled.Add(1)
				} else {
					tooLate.Add(1)
					due = append(due, id)
					if !errors.Is(err, log.ErrNotFound) || !hasArrived(id) {
						t.Errorf("%s has not arrived, and Cancel says %v", id, err)
					}
				}
				mu.Lock()
				want = append(want, due...)
				mu.Unlock()
				if worker == 0 && i == 150 {
					stopFirst()
				}
			}
		})
	}
	workers.Wait()
	eventually(t, "nothing is pending", func() bool { return len(pendingIn(w.Scheduler)) == 0 })
	same(t, "arrived", sorted(w.arrived("out")), sorted(want)...)
	t.Logf("%d cancelled in time, %d too late", cancelled.Load(), tooLate.Load())
}

func TestAChangeBetweenReadingAndCommittingWins(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		inRun  bool
		others int
	}{{false, 0}, {true, 0}, {false, 2 * manyIDs}, {true, 2 * manyIDs}} {
		w, inRun := newWorld(t), c.inRun
		w.maxTail, w.minGarbage = maxTailOffsets, minGarbage
		var want []string
		for i := range c.others {
			want = append(want, fmt.Sprint(i))
			check(t, w.Add(entry(want[i], 1, want[i])))
		}
		check(t, w.Add(entry("a", 1, "cancelled"), entry("b", 1, "replaced"), entry("c", 1, "kept")))
		w.drain(0)
		if inRun {
			check(t, w.runner.flush())
			w.drain(0)
		}
		check(t, w.Cancel("a"), w.Add(entry("b", 2, "new")))
		check(t, w.runner.deliver(noon.UnixNano()+1)) // with an index that knows of neither
		wantErr(t, w.runner.cleaner.copyOldest(maxBatchBytes), log.ErrConflict)
		w.drain(2)
		same(t, "arrived", w.arrived("out"), append(want, "kept", "new")...)
	}
}

func TestCloseDuringRun(t *testing.T) {
	t.Parallel()
	w, rng := newWorld(t), seeded.Rand(t)
	var want []string
	for round := range 12 {
		var entries []Entry
		for i := range round % 3 * 200 {
			value := fmt.Sprint(round, "-", i)
			want, entries = append(want, value), append(entries, entry(value, 0, padded(value, 3000)))
		}
		check(t, w.Add(entries...))
		stopped := make(chan error)
		for _, s := range []*Scheduler{w.Scheduler, w.another(w.store)} {
			go func() { stopped <- s.Run(t.Context()) }()
		}
		time.Sleep(time.Duration(rng.IntN(20_000)) * time.Microsecond)
		check(t, w.store.Close())
		for _, err := range []error{<-stopped, <-stopped, w.Add(entry("", 0, "")), w.Cancel("a")} {
			wantErr(t, err, log.ErrClosed)
		}
		w.open()
	}
	w.drain(0)
	same(t, "arrived", w.arrived("out"), want...)
}

func TestATopicThatTakesNothingHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	configure := func(c log.Config) func(*world, *simfs.Disk) {
		return func(w *world, _ *simfs.Disk) { must(w.store.EnsureTopic("bad", c)) }
	}
	for name, spoil := range map[string]func(*world, *simfs.Disk){
		"deleted":   func(w *world, _ *simfs.Disk) { check(w.t, w.store.DeleteTopic("bad")) },
		"too small": configure(log.Config{MaxAppendBytes: 200}),
		"compacted": configure(log.Config{Compact: true}),
		"failing": func(_ *world, disk *simfs.Disk) {
			disk.Intercept(func(call simfs.Call) error {
				if call.Op.Changes() && strings.Contains(call.Path, "bad-0") {
					return simfs.ErrIO
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := simfs.New(simfs.Traits{Plain: true}, 1)
			w := worldOn(t, disk, log.Options{})
			must(w.store.EnsureTopic("bad", log.Config{}))
			var good, bad []string
			for i := range 40 {
				good, bad = append(good, fmt.Sprint("good", i)), append(bad, fmt.Sprint("bad", i))
				e := entry(bad[i], 0, padded(bad[i], 300))
				e.Topic = "bad"
				check(t, w.Add(e, entry("", 0, good[i])))
			}
			spoil(w, disk)
			for hour := range 15 {
				next := w.drain(time.Duration(hour) * time.Hour)
				if pause := time.Duration(next.until - w.clock.Load()); pause < minRetryPause || pause > maxRetryPause {
					t.Fatalf("the next attempt is in %v", pause)
				}
				same(t, "arrived", w.arrived("out"), good...)
			}
			same(t, "pending", pendingIn(w.Scheduler), bad...)
			check(t, w.Cancel(bad[0]))
			disk.Intercept(nil)
			_ = w.store.Close() // a failed partition reports it
			w.open()
			configure(log.Config{})(w, disk)
			w.drain(15 * time.Hour)
			same(t, "pending", pendingIn(w.Scheduler))
			same(t, "arrived", w.arrived("bad"), bad[1:]...)
		})
	}
}

func TestFarOffEntriesDoNotPinTheLog(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"delivered", "cancelled", "replaced"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			w := worldOn(t, simfs.New(simfs.Traits{Plain: true}, 1), log.Options{})
			config := topicConfig
			config.SegmentBytes = 32 << 10
			must(w.store.EnsureTopic(topicName, config))
			var far []string
			for round := range 20 {
				far = append(far, fmt.Sprint("far", round))
				check(t, w.Add(entry(far[round][:round%2*len(far[round])], year, far[round])))
				for i := range 50 {
					e := entry(fmt.Sprint(i), 2*year, padded("soon", 2000))
					if ending == "delivered" {
						e.At = noon
					}
					check(t, w.Add(e))
				}
				w.drain(0)
				for i := 0; i < 50 && ending == "cancelled"; i++ {
					check(t, w.Cancel(fmt.Sprint(i)))
				}
			}
			w.drain(0)
			eventually(t, "2 MB of log have shrunk", func() bool { return w.ownBytes() < 400<<10 })
			w.restart()
			w.drain(year)
			same(t, "arrived", slices.DeleteFunc(w.arrived("out"), func(v string) bool { return v == "soon" }), far...)
		})
	}
}

func TestAMissingBlockOfTheIndexIsWarnedOfOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var warnings strings.Builder
	w.logger = slog.New(slog.NewTextHandler(&warnings, nil))
	check(t, w.Add(slices.Repeat([]Entry{entry("", time.Hour, "lost")}, 40)...))
	w.drain(0)
	// Like what a repair gives up, the marker that ends a transaction is an offset without a record.
	first := &w.runner.index.runs[0]
	first.firstBlock, first.head = 40, nil
	check(t, w.Add(entry("", time.Hour, "kept")))
	w.drain(year)
	same(t, "arrived", w.arrived("out"), "kept")
	if strings.Count(warnings.String(), "index is missing") != 1 {
		t.Fatalf("the warnings are %q", &warnings)
	}
}
