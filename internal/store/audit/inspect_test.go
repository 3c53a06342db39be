package audit

import (
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
)

// Offsets below 10 are known to be durable, and recovery would end the log at offset 20,
// which is byte 500 of the segment with base 5.
func TestClassify(t *testing.T) {
	type counts struct{ damage, holes, tornTails int }
	for name, c := range map[string]struct {
		base, position, first, intact int64
		short, noState                bool
		want                          counts
	}{
		"below the recovery point":     {base: 5, position: 100, first: 7, intact: 30, want: counts{damage: 1}},
		"in what recovery keeps":       {base: 5, position: 300, first: 15, intact: 30, want: counts{damage: 1}},
		"with nothing intact after it": {base: 5, position: 500, first: 20, intact: 20, want: counts{tornTails: 1}},
		"put down to a successor":      {base: 5, first: 20, intact: 20, want: counts{tornTails: 1}},
		"with a batch after it":        {base: 5, position: 500, first: 20, intact: 30, want: counts{holes: 1}},
		"in a later segment":           {base: 25, first: 25, intact: 30, want: counts{holes: 1}},
		"without a recovery point":     {base: 5, position: 500, first: 20, intact: 30, noState: true, want: counts{damage: 1}},
		"in a log that is too short":   {base: 5, position: 500, first: 20, intact: 20, short: true, want: counts{damage: 1}},
	} {
		plan := &recovery.Plan{Durable: 10, LastSegmentShort: c.short}
		plan.End.Offset, plan.End.Segment, plan.End.Position = 20, 5, 500
		if !c.noState {
			plan.State = new(sidefile.State)
		}
		found := finding{base: c.base, damage: []*logerr.CorruptError{{Position: c.position, First: c.first}}}
		in := inspection{Findings: &Findings{plan: plan, segments: []finding{found}}, intact: c.intact}
		in.classify()
		if got := (counts{len(in.Damage), len(in.Holes), len(in.Notes)}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
