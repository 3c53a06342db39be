package index_test

import (
	"fmt"

	"github.com/furrow/furrow/index"
)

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
