package placement

import (
	"math"
	"slices"
	"testing"
)

const gib = 1 << 30

func TestPlace(t *testing.T) {
	type partition struct{ AppendedBytes, GrowthBytes int64 }
	idle, busy := partition{}, partition{AppendedBytes: gib}
	holding := func(partitions []partition) (u Usage) {
		for _, p := range partitions {
			u.Add(p.AppendedBytes, p.GrowthBytes)
		}
		return u
	}
	for name, c := range map[string]struct {
		disks  []Disk
		n      int
		retain int64
		want   []int // how many each disk gets
	}{
		"equal disks share equally": {[]Disk{{FreeBytes: gib}, {FreeBytes: gib}, {FreeBytes: gib}}, 9, 0, []int{3, 3, 3}},

		// By count each would get 55, and by size the large one 109.
		"a small disk is not overfilled, nor a large one overloaded": {
			[]Disk{{FreeBytes: 10 * gib}, {FreeBytes: 1000 * gib}}, 110, 0, []int{10, 100},
		},
		"the first partition goes where most is free": {[]Disk{{FreeBytes: gib}, {FreeBytes: 2 * gib}}, 1, 0, []int{0, 1}},
		"idle partitions count":                       {[]Disk{{gib, holding([]partition{idle, idle})}, {FreeBytes: gib}}, 4, 0, []int{1, 3}},
		"a busy disk is spared though it is larger": {
			[]Disk{{2 * gib, holding([]partition{busy, busy})}, {gib, holding([]partition{idle, idle})}}, 2, 0, []int{0, 2},
		},
		"a few bytes are no load": {
			[]Disk{{2 * gib, holding([]partition{{AppendedBytes: 100}, idle})}, {gib, holding([]partition{idle, idle})}}, 1, 0, []int{1, 0},
		},
		"a disk takes only what it can hold": {[]Disk{{FreeBytes: 25 * gib}, {FreeBytes: 400 * gib}}, 30, 10 * gib, []int{2, 28}},
		"space that is promised is not free": {
			[]Disk{{100 * gib, holding([]partition{{GrowthBytes: 95 * gib}})}, {20 * gib, holding([]partition{idle})}}, 2, 10 * gib, []int{0, 2},
		},
		"a full disk gets nothing":   {[]Disk{{}, {1, holding([]partition{busy})}}, 3, 0, []int{0, 3}},
		"limits that fit nowhere":    {[]Disk{{FreeBytes: gib}, {FreeBytes: 4 * gib}}, 6, math.MaxInt64, []int{2, 4}},
		"all full goes to the first": {[]Disk{{FreeBytes: -1}, {}}, 2, 0, []int{2, 0}},
	} {
		got := make([]int, len(c.disks))
		for _, d := range Place(c.disks, c.n, c.retain) {
			got[d]++
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
