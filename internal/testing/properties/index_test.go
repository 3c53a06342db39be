package properties

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/furrow/furrow/index"
)

func TestSearchesAgreeWithAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var offsets index.Offsets
		var times index.Times
		builder := index.NewBuilder(rapid.Int64Range(0, 300).Draw(t, "interval"))
		var position, last int64
		for _, timestamp := range rapid.SliceOf(rapid.Int64Range(-1, 100)).Draw(t, "timestamps") {
			last += rapid.Int64Range(1, 5).Draw(t, "records")
			if builder.Observe(position, last, timestamp) {
				offsets, times = builder.AppendOffset(offsets, position, last), builder.AppendTime(times)
			}
			position += rapid.Int64Range(61, 200).Draw(t, "size")
		}
		target := rapid.Int64Range(-1, 120).Draw(t, "target")
		for i := range offsets.Len() {
			if offset, _ := offsets.At(i); offset < target != (i < offsets.Below(target)) {
				t.Fatalf("offset entry %d is %d, and %d are below %d", i, offset, offsets.Below(target), target)
			}
		}
		for i := range times.Len() {
			if timestamp, _ := times.At(i); timestamp < target != (i < times.Below(target)) {
				t.Fatalf("time entry %d is %d, and %d are below %d", i, timestamp, times.Below(target), target)
			}
		}
	})
}
