package index_test

import (
	"fmt"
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

func Example() {
	// Ten batches of 1000 bytes, each with five records, a second apart.
	var offsets index.Offsets
	var times index.Times
	builder := index.NewBuilder(2000)
	for i := range int64(10) {
		position, last := 1000*i, 5*i+4
		if builder.Observe(position, last, 1000*i) {
			offsets = builder.AppendOffset(offsets, position, last)
			times = builder.AppendTime(times)
		}
	}
	times = builder.AppendTime(times)

	fmt.Println(offsets.Len(), "entries")
	_, position := offsets.At(offsets.Below(37) - 1)
	fmt.Println("scan for offset 37 from byte", position)
	_, offset := times.At(times.Below(4500))
	fmt.Println("second 4.5 is reached by offset", offset)
	// Output:
	// 3 entries
	// scan for offset 37 from byte 6000
	// second 4.5 is reached by offset 34
}
