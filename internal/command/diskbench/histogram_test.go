package diskbench

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPercentileIsAtMostASixteenthHigh(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samples := rapid.SliceOfN(rapid.Int64Range(0, int64(time.Hour)), 1, 300).Draw(t, "samples")
		var halves [2]histogram
		for i, d := range samples {
			halves[i%2].add(time.Duration(d))
		}
		halves[0].merge(&halves[1])
		slices.Sort(samples)
		for _, p := range []int{50, 99, 100} {
			exact := time.Duration(samples[(len(samples)*p+99)/100-1])
			if got := halves[0].percentile(int64(p)); got < exact || got > exact+exact/16 {
				t.Fatalf("percentile %d is %v, want %v", p, got, exact)
			}
		}
	})
}
