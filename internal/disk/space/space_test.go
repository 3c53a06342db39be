package space

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

const kib = 1 << 10

func capped(maxBytes int64) *Space { return New(vfs.Host, Config{MaxBytes: maxBytes}) }

func TestEachPriorityLeavesRoomForTheHigher(t *testing.T) {
	for priority, limit := range map[Priority]int64{Append: 5600, RunAhead: 5700, Upkeep: 6200, Finish: 6200, Essential: 6400} {
		s := capped(6400)
		s.ledger.used = 1000
		if at, over := s.Fits(priority, limit-1000), s.Fits(priority, limit-999); at != nil || !errors.Is(over, logerr.ErrFull) {
			t.Errorf("priority %d: up to %d gets %v, and a byte more %v", priority, limit, at, over)
		}
	}
}

func TestOnlyWhatNoEmptyStoreTakesIsHopeless(t *testing.T) {
	s := capped(6400)
	s.ledger.used = 6400
	for _, c := range []struct {
		priority Priority
		need     int64
		want     bool
	}{{Append, 5600, false}, {Append, 5601, true}, {Finish, 6200, false}, {Finish, 6201, true}} {
		full, ok := errors.AsType[*FullError](s.Fits(c.priority, c.need))
		if !ok || full.Hopeless() != c.want {
			t.Errorf("%+v: got %v", c, full)
		}
	}
}

func TestSegmentBytes(t *testing.T) {
	for name, c := range map[string]struct {
		maxBytes int64
		queues   int
		isQueue  bool
		want     int64
	}{
		"no cap":                 {0, 4, true, 100 * kib},
		"a large cap":            {1 << 30, 0, false, 100 * kib},
		"a sixteenth of the cap": {1024 * kib, 4, false, 64 * kib},
		"queues share that":      {1024 * kib, 4, true, 16 * kib},
		"down to a block":        {1024 * kib, 100, true, 4 * kib},
		"unless the cap is tiny": {16 * kib, 100, true, kib},
	} {
		s := capped(c.maxBytes)
		for i := range c.queues {
			s.SetQueue(fmt.Sprint(i), true)
		}
		if got := s.SegmentBytes(100*kib, c.isQueue); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestTheSpareRoomIsForOneOldestSegmentAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := capped(1024 * kib)
		want := func(what string, f Finishing, priority Priority) {
			t.Helper()
			if got := s.PriorityOf(f); got != priority {
				t.Errorf("%s: got priority %d, want %d", what, got, priority)
			}
		}
		oldest := func(dir string) Finishing {
			return Finishing{Dir: dir, InQueue: true, InOldest: true, SegmentBytes: 64 * kib}
		}
		want("in a store without queues", Finishing{Dir: "plain"}, Finish)
		s.SetQueue("a", true)
		s.SetQueue("b", true)
		want("beside queues", Finishing{Dir: "plain"}, RunAhead)
		want("in a later segment", Finishing{Dir: "a", InQueue: true}, RunAhead)
		want("the first to ask", oldest("a"), Finish)
		want("the second", oldest("b"), RunAhead)
		want("the first again", oldest("a"), Finish)
		s.queues.segmentDeleted("a")
		want("the second, once the first is done", oldest("b"), Finish)
		time.Sleep(maxGrantIdle + 1)
		want("the first, once the second is idle", oldest("a"), Finish)
	})
}

func TestProducersShareAnEighthOfTheCap(t *testing.T) {
	s := capped(100 * 8 * producerBytes)
	s.SetProducers("a", 60, 60)
	if at, over := s.AdmitProducers("b", 40), s.AdmitProducers("b", 41); at != nil || !errors.Is(over, logerr.ErrTooLarge) {
		t.Errorf("the hundredth gets %v, and the next %v", at, over)
	}
	s.SetProducers("a", 0, 0)
	if err := s.AdmitProducers("b", 100); err != nil {
		t.Errorf("once the others are gone: %v", err)
	}
}

func TestTheReserveGrowsByBlocksAndNotForEachProducer(t *testing.T) {
	const partitions = 10_000
	dir := t.TempDir()
	s := New(vfs.Host, Config{})
	if err := s.Add([]string{dir}); err != nil {
		t.Fatal(err)
	}
	r, sizes := s.reserveOf(filepath.Join(dir, ReserveName)), map[int64]bool{}
	for i := range partitions {
		if err := s.AdmitProducers(fmt.Sprint(i), 1); err != nil {
			t.Fatal(err)
		}
		if need := int64(i+1) * producerBytes; r.spare-r.headroom < need {
			t.Fatalf("%d bytes are set aside for producers that take %d", r.spare-r.headroom, need)
		}
		sizes[r.spare] = true
	}
	if most := partitions * producerBytes / blockBytes; len(sizes) > most {
		t.Errorf("the reserve had %d sizes, want at most %d", len(sizes), most)
	}
}

// tenant is a partition of segments of 1000 bytes, which arrived at those times.
type tenant struct {
	ledger   *ledger
	arrivals []int64
	stuck    bool
}

func (*tenant) Trim() bool   { return false }
func (*tenant) Retain() bool { return false }
func (*tenant) Drains() bool { return false }

func (*tenant) HeldUp() string { return "" }

func (*tenant) NeverDrop() (string, bool) { return "", false }

func (t *tenant) OldestArrival() (int64, bool) {
	if len(t.arrivals) == 0 {
		return 0, false
	}
	return t.arrivals[0], true
}

func (t *tenant) DropOldest(func() bool) bool {
	if !t.stuck {
		t.arrivals, t.ledger.used = t.arrivals[1:], t.ledger.used-1000
	}
	return !t.stuck
}

// TestRetry appends to a store with 600 bytes left, and segments from the times 1 to 5.
func TestRetry(t *testing.T) {
	for name, c := range map[string]struct {
		dropOldest, firstStuck bool
		need, otherFiles       int64
		left                   []int64
		want                   error
	}{
		"nothing is dropped unasked":        {false, false, 1000, 0, []int64{1, 3, 5, 2, 4}, logerr.ErrFull},
		"the oldest of all partitions go":   {true, false, 2600, 0, []int64{3, 5, 4}, nil},
		"one that cannot go is passed over": {true, true, 1000, 0, []int64{1, 3, 5, 4}, nil},
		"none for what can never fit":       {true, false, 5601, 0, []int64{1, 3, 5, 2, 4}, logerr.ErrFull},
		"none if other files are too large": {true, false, 5500, 200, []int64{1, 3, 5, 2, 4}, logerr.ErrFull},
	} {
		var first, second tenant
		s := New(vfs.Host, Config{MaxBytes: 6400, DropOldest: c.dropOldest, Tenants: func() []Tenant { return []Tenant{&first, &second} }})
		first, second = tenant{s.ledger, []int64{1, 3, 5}, c.firstStuck}, tenant{s.ledger, []int64{2, 4}, false}
		s.ledger.used, s.ledger.sizes["other"] = 5000+c.otherFiles, &c.otherFiles
		write := func() error { return s.Fits(Append, c.need) }
		err := s.Retry(write(), nil, write)
		if left := slices.Concat(first.arrivals, second.arrivals); !errors.Is(err, c.want) || !slices.Equal(left, c.left) {
			t.Errorf("%s: got %v with %v left, want %v with %v", name, err, left, c.want, c.left)
		}
	}
}

func TestAStoreIsStuckUntilThereIsRoom(t *testing.T) {
	s := New(vfs.Host, Config{MaxBytes: 6400, Tenants: func() []Tenant { return nil }})
	s.ledger.used = 5600
	write := func() error { return s.Fits(Append, 1) }
	refused := s.Retry(write(), nil, write)
	if stuck := s.Stuck(); refused == nil || !errors.Is(stuck, logerr.ErrFull) {
		t.Errorf("the write gets %v, and Stuck is %v", refused, stuck)
	}
	s.ledger.used--
	if stuck := s.Stuck(); stuck != nil {
		t.Errorf("with room: %v", stuck)
	}
}
