package txn

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment/batch"
)

// Two of this store's transactions, and one of Kafka's.
const ours, alsoOurs, kafkas = FirstID, FirstID + 1, 7

func encode(p batch.Producer, base int64, count int) batch.Batch {
	data, err := batch.Encoding{}.Append(nil, base, 1, make([]batch.Record, count)...)
	if err != nil {
		panic(err)
	}
	batch.Batch(data).SetProducer(p)
	return data
}

func data(id int64) batch.Batch { return encode(batch.Producer{ID: id, Transactional: true}, 0, 1) }

func marker(id int64, m batch.Marker) batch.Batch {
	return batch.Encoding{}.AppendMarker(nil, 1, batch.Producer{ID: id, Transactional: true}, m)
}

// track returns the tracker of a log with one batch at each offset from 0, and its aborts.
func track(foreignBelow int64, log ...batch.Batch) (t *Tracker, aborts []sidefile.Abort) {
	t = NewTracker(sidefile.State{ForeignBelow: foreignBelow})
	for offset, b := range log {
		b.SetBaseOffset(int64(offset))
		abort, isAbort := t.Observe(b)
		if isAbort {
			aborts = append(aborts, abort)
		}
	}
	return t, aborts
}

func publish(t *Tracker, end int64) Snapshot {
	shown := Snapshot{Stable: MaxOffset}
	t.Publish(end, func(s *Snapshot, _ int64) {
		if s != nil {
			shown = *s
		}
	})
	return shown
}

func firsts(all []Transaction) (offsets []int64) {
	for _, o := range all {
		offsets = append(offsets, o.First)
	}
	return offsets
}

func TestStableOffsetAndAborts(t *testing.T) {
	plain := func() batch.Batch { return encode(batch.Producer{ID: -1}, 0, 1) }
	for name, c := range map[string]struct {
		log    []batch.Batch
		stable int64
		aborts []sidefile.Abort
	}{
		"no transaction":           {[]batch.Batch{plain()}, MaxOffset, nil},
		"open since its first":     {[]batch.Batch{plain(), data(ours), data(ours)}, 1, nil},
		"committed":                {[]batch.Batch{data(ours), data(ours), marker(ours, batch.Commit)}, MaxOffset, nil},
		"the later one ends first": {[]batch.Batch{data(ours), data(kafkas), marker(kafkas, batch.Commit)}, 0, nil},
		"a marker without data":    {[]batch.Batch{marker(ours, batch.Abort)}, MaxOffset, nil},
		"a producer's next":        {[]batch.Batch{data(kafkas), marker(kafkas, batch.Commit), data(kafkas)}, 2, nil},
		"aborted": {
			[]batch.Batch{plain(), data(ours), marker(ours, batch.Abort)},
			MaxOffset, []sidefile.Abort{{Producer: ours, First: 1, Marker: 2, Stable: 3}},
		},
		"aborted beside an open one": {
			[]batch.Batch{data(ours), data(kafkas), marker(ours, batch.Abort)},
			1, []sidefile.Abort{{Producer: ours, First: 0, Marker: 2, Stable: 1}},
		},
	} {
		tracker, aborts := track(0, c.log...)
		if stable := publish(tracker, 3).Stable; stable != c.stable || !slices.Equal(aborts, c.aborts) {
			t.Errorf("%s: stable at %d with %v, want %d with %v", name, stable, aborts, c.stable, c.aborts)
		}
	}
}

func TestAnAbortIsShownUntilReadersSeeItsMarker(t *testing.T) {
	tracker, _ := track(0, data(kafkas), marker(kafkas, batch.Commit), data(kafkas), marker(kafkas, batch.Abort))
	for _, c := range []struct {
		end, producer, offset int64
		want                  bool
	}{{3, kafkas, 2, true}, {3, kafkas, 0, false}, {3, kafkas, 4, false}, {3, ours, 2, false}, {4, kafkas, 2, false}} {
		shown := publish(tracker, c.end)
		if got := shown.IsAborted(c.producer, c.offset); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestOnlyOurOwnAreDecided(t *testing.T) {
	for name, c := range map[string]struct {
		foreignBelow int64
		decided      []int64
		stable       int64
	}{
		"not Kafka's":               {0, []int64{0, 1}, 2},
		"nor one that was mirrored": {1, []int64{1}, 0},
		"none in a mirror":          {MaxOffset, nil, 0},
	} {
		tracker, _ := track(c.foreignBelow, data(ours), data(alsoOurs), data(kafkas))
		tracker.Decide(func(o Transaction) Outcome { return CommittedIf(o.Producer.ID == ours) })
		tracker.Decide(func(Transaction) Outcome { return Committed }) // too late
		shown := publish(tracker, 3)
		if got := firsts(tracker.PendingMarkers()); !slices.Equal(got, c.decided) || shown.Stable != c.stable {
			t.Errorf("%s: decided %v and stable at %d, want %v and %d", name, got, shown.Stable, c.decided, c.stable)
		}
		if got, want := shown.IsAborted(alsoOurs, 1), c.decided != nil; got != want {
			t.Errorf("%s: aborted is %t, want %t", name, got, want)
		}
	}
}

func TestOnlyForeignOnesCanBeAborted(t *testing.T) {
	tracker, _ := track(1, data(ours), data(alsoOurs), data(kafkas))
	for producer, want := range map[int64]bool{ours: true, alsoOurs: false, kafkas: true, 8: false} {
		if got := tracker.AbortForeign(producer); got != want {
			t.Errorf("producer %d: got %t", producer, got)
		}
	}
}

func TestARoundsTransactionsDoNotCountAsBlocking(t *testing.T) {
	tracker, _ := track(0, data(ours), data(kafkas))
	before := firsts(tracker.Blocking())
	tracker.SetRound(new(Round), 2)
	if during := firsts(tracker.Blocking()); !slices.Equal(before, []int64{0, 1}) || !slices.Equal(during, []int64{1}) {
		t.Errorf("blocking: %v before the round, and %v during it", before, during)
	}
}

func TestEndedBelowNeedsTheMarkerOnDisk(t *testing.T) {
	tracker, _ := track(0, data(kafkas), data(ours), marker(ours, batch.Commit), data(alsoOurs))
	for _, c := range []struct {
		offset, durable int64
		want            bool
	}{{1, 0, true}, {2, 2, false}, {2, 3, true}, {3, 3, true}, {4, 4, false}} {
		if got := tracker.EndedBelow(c.offset, c.durable); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

// Recovery starts looking for open transactions at FirstOpenAt. That may be too low, where
// the tracker has joined its entries, but never too high.
func TestFirstOpenAtCoversEveryUnsyncedMarker(t *testing.T) {
	var log []batch.Batch
	for range 40 {
		log = append(log, data(ours), marker(ours, batch.Commit))
	}
	tracker, _ := track(0, log...)
	for point := range int64(80) {
		first, ok := tracker.FirstOpenAt(point).Offset()
		if want := point &^ 1; !ok || first > want || point < 30 && first != want {
			t.Fatalf("at %d: got %d, %t; want %d", point, first, ok, want)
		}
	}
	if first, ok := tracker.FirstOpenAt(80).Offset(); ok {
		t.Errorf("all markers are on disk, and %d is still open", first)
	}
}

func TestTruncate(t *testing.T) {
	for name, c := range map[string]struct {
		foreignBelow, next int64
		empty              bool
		open               []int64
		wantForeignBelow   int64
	}{
		"what begins at the end goes": {0, 1, false, []int64{0}, 0},
		"an empty log has none":       {0, 9, true, nil, 0},
		"reused offsets are ours":     {2, 1, false, []int64{0}, 1},
		"a mirror stays one":          {MaxOffset, 1, false, []int64{0}, MaxOffset},
	} {
		tracker, _ := track(c.foreignBelow, data(kafkas), data(kafkas+1))
		tracker.Truncate(c.next, c.empty)
		if got := firsts(tracker.Blocking()); !slices.Equal(got, c.open) || tracker.ForeignBelow() != c.wantForeignBelow {
			t.Errorf("%s: %v are open, and foreign below %d", name, got, tracker.ForeignBelow())
		}
	}
}

func TestWhoWaitsForARound(t *testing.T) {
	const roundEnd = 5
	for name, c := range map[string]struct {
		end            int64
		decided, waits bool
	}{
		"not while it is undecided":       {roundEnd, false, false},
		"when it hides a later append":    {roundEnd + 1, false, true},
		"when others may show its result": {roundEnd, true, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var shown Snapshot
			returned := make(chan struct{}, 1)
			read := func(now bool) {
				if !now {
					return
				}
				go func() {
					shown.AwaitRound(c.end)
					returned <- struct{}{}
				}()
				synctest.Wait()
				if waits := len(returned) == 0; waits != c.waits {
					t.Errorf("%s: waits is %t", name, waits)
				}
			}
			RunRound(func(r *Round) {
				shown = Snapshot{round: r, roundEnd: roundEnd}
				read(!c.decided)
			}, func() { read(c.decided) })
			<-returned
		})
	}
}
