package fuzz

import (
	"slices"
	"testing"

	"github.com/furrow/furrow/index"
)

// FuzzIndex searches its input as both kinds of index, then takes it for a list
// of batches and searches the indexes built from those.
func FuzzIndex(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x01\x00\x00\x00\x50\x00\x00\x00\x07\x00\x00\x01\x00\x00\x00\x00\x09\x00\x00\x02\x00\xff"), int64(7), uint8(100))
	f.Add(make([]byte, 48), int64(0), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, target int64, interval uint8) {
		searchIndexes(t, data, data, target)

		var offsets index.Offsets
		var times index.Times
		builder, position, last := index.NewBuilder(int64(interval)), int64(0), int64(-1)
		lastAt := map[int64]int64{}
		var rises [][2]int64 // each timestamp that tops all before it, and its offset
		latest := int64(-1)
		for b := range slices.Chunk(data[:len(data)/3*3], 3) {
			size, count, timestamp := 61+int64(b[0]), 1+int64(b[1]), int64(b[2])-1
			last += count
			lastAt[position] = last
			if timestamp > latest {
				latest, rises = timestamp, append(rises, [2]int64{timestamp, last})
			}
			if builder.Observe(position, last, timestamp) {
				offsets, times = builder.AppendOffset(offsets, position, last), builder.AppendTime(times)
			}
			position += size
		}
		times = builder.AppendTime(times)

		previous := int64(0)
		for i := range offsets.Len() {
			offset, at := offsets.At(i)
			if want, ok := lastAt[at]; !ok || offset != want || at-previous <= int64(interval) {
				t.Fatalf("offset entry %d is (%d, %d), after position %d", i, offset, at, previous)
			}
			previous = at
		}
		previous = -1
		for i := range times.Len() {
			timestamp, offset := times.At(i)
			if timestamp <= previous || !slices.Contains(rises, [2]int64{timestamp, offset}) {
				t.Fatalf("time entry %d is (%d, %d), want a later one of %v", i, timestamp, offset, rises)
			}
			previous = timestamp
		}
		if previous != latest {
			t.Fatalf("the time index ends at %d, want %d", previous, latest)
		}
		searchIndexes(t, offsets, times, target)
	})
}

// searchIndexes wants each search to end between an entry below the target and
// one that is not. That holds even out of order, and in order there is one such
// place.
func searchIndexes(t *testing.T, offsets index.Offsets, times index.Times, target int64) {
	for _, x := range []interface {
		Len() int
		At(int) (int64, int64)
		Below(int64) int
	}{offsets, times} {
		below := func(i int) bool { key, _ := x.At(i); return key < target }
		if n := x.Below(target); n < 0 || n > x.Len() || n > 0 && !below(n-1) || n < x.Len() && below(n) {
			t.Fatalf("%T.Below(%d) = %d of %d", x, target, n, x.Len())
		}
	}
}
