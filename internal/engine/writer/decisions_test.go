package writer

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

func TestTruncatedState(t *testing.T) {
	openAt := func(offset int64) (first sidefile.MinOffset) {
		first.Note(offset)
		return first
	}
	for name, c := range map[string]struct {
		before      sidefile.State
		start, next int64
		want        sidefile.State // but for what every truncation sets
	}{
		"bounds below the end stay": {
			sidefile.State{GapsBelow: 4, Cleaned: 5, ForeignBelow: 6, FirstOpenTxn: openAt(9)}, 2, 10,
			sidefile.State{GapsBelow: 4, Cleaned: 5, ForeignBelow: 6, FirstOpenTxn: openAt(9)},
		},
		"bounds beyond it fall": {
			sidefile.State{GapsBelow: 14, Cleaned: 15, ForeignBelow: 16, BatchBounds: sidefile.BatchBounds{AbortedBelow: 17}}, 2, 10,
			sidefile.State{GapsBelow: 10, Cleaned: 10, ForeignBelow: 10, BatchBounds: sidefile.BatchBounds{AbortedBelow: 10}},
		},
		"a transaction that goes is not open": {sidefile.State{FirstOpenTxn: openAt(10)}, 2, 10, sidefile.State{}},
		"nor is any in an empty log":          {sidefile.State{FirstOpenTxn: openAt(3)}, 10, 10, sidefile.State{}},
		"a mirror stays one":                  {sidefile.State{ForeignBelow: txn.MaxOffset}, 2, 10, sidefile.State{ForeignBelow: txn.MaxOffset}},
	} {
		c.before.Truncations, c.before.FirstAppendTime = 3, 1234
		c.before.Recovery = sidefile.Point{Offset: 20, Segment: 8, Position: 900}
		c.want.Truncations, c.want.TruncatedTo, c.want.Start = 4, c.next, c.start
		c.want.Recovery = sidefile.Point{Offset: c.next, Segment: c.next}
		if got := truncatedState(c.before, c.start, c.next); got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}

// A batch is encoded straight into as much of the mapping as sizeBound asks for.
func TestSizeBoundCoversEverySmallBatch(t *testing.T) {
	rng := seeded.Rand(t)
	size := func() int { return rng.IntN(1 << rng.IntN(11)) }
	small := 0
	for range 1000 {
		recs := make([]batch.Record, 1+rng.IntN(1<<rng.IntN(7)))
		for i := range recs {
			recs[i] = batch.Record{Key: make([]byte, size()), Value: make([]byte, size()), Time: time.UnixMilli(rng.Int64N(1 << 60))}
			for range rng.IntN(1 << rng.IntN(5)) {
				recs[i].Headers = append(recs[i].Headers, batch.Header{Key: strings.Repeat("k", size()), Value: make([]byte, size())})
			}
		}
		bound := sizeBound(recs)
		if bound > tail.MaxMappedBytes {
			continue
		}
		small++
		b, err := batch.Encoding{}.Append(nil, 0, 1, recs...)
		if err != nil || len(b) > bound {
			t.Fatalf("%d records take %d bytes, %v; the bound is %d", len(recs), len(b), err, bound)
		}
	}
	if small < 100 {
		t.Errorf("only %d batches count as small", small)
	}
}

func TestCheckCondition(t *testing.T) {
	s := &shared{dir: &segfile.Dir{Topic: "t"}}
	for name, c := range map[string]struct {
		cond        Condition
		next, count int64
		want        error
	}{
		"none":                {Condition{}, 5, 1, nil},
		"met":                 {Condition{Set: true, Next: 5}, 5, 1, nil},
		"behind":              {Condition{Set: true}, 5, 1, logerr.ErrConflict},
		"ahead":               {Condition{Set: true, Next: 6}, 5, 0, logerr.ErrConflict},
		"the last offsets":    {Condition{}, math.MaxInt64 - 3, 2, nil},
		"offsets are used up": {Condition{}, math.MaxInt64 - 3, 3, logerr.ErrTooLarge},
	} {
		if err := s.CheckCondition(c.cond, c.next, c.count); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestSegmentAge(t *testing.T) {
	for name, c := range map[string]struct {
		first int64
		want  time.Duration
	}{"known": {400, 600 * time.Millisecond}, "unknown": {0, 0}, "the clock was set back": {5000, 0}} {
		var s shared
		s.firstAppendTime.Store(c.first)
		if got, later := s.SegmentAge(1000), s.SegmentAge(2000); got != c.want || later != c.want+time.Second {
			t.Errorf("%s: got %v, and %v a second later", name, got, later)
		}
	}
}
