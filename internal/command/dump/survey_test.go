package dump

import (
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
)

func TestAGapIsToldFromALoss(t *testing.T) {
	end := sidefile.Point{Offset: 20}
	for name, c := range map[string]struct {
		plan *recovery.Plan
		want bool // offsets 5 to 9 may be absent
	}{
		"outside a store":   {nil, true},
		"in a plain log":    {&recovery.Plan{End: end}, false},
		"compacted":         {&recovery.Plan{End: end, GapsBelow: 10}, true},
		"partly compacted":  {&recovery.Plan{End: end, GapsBelow: 9}, false},
		"a topic with gaps": {&recovery.Plan{End: end, Source: recovery.Source{HasGaps: true}}, true},
		"below the start":   {&recovery.Plan{End: end, Start: 10}, true},
		"from the end on":   {&recovery.Plan{End: sidefile.Point{Offset: 5}}, true},
	} {
		if got := (storeView{plan: c.plan}).mayLack(5, 10); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestBeyondEnd(t *testing.T) {
	known := storeView{plan: &recovery.Plan{End: sidefile.Point{Segment: 10, Position: 500}}}
	for _, c := range []struct {
		base, position int64
		want           bool
	}{{0, 900, false}, {10, 499, false}, {10, 500, true}, {11, 0, true}} {
		if got := known.beyondEnd(c.base, c.position); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
