// Package index builds and searches the two sparse indexes that Kafka keeps
// beside a segment: .index from offsets to file positions, and .timeindex from
// times to offsets. It works on the files' bytes, mapped or read, and does no
// I/O. Offsets are relative to the segment's base offset.
package index

import (
	"encoding/binary"
	"sort"
)

// The sizes of an entry in the two files.
const (
	OffsetEntrySize = 8
	TimeEntrySize   = 12
)

var be = binary.BigEndian

// Offsets is the contents of an .index file, or any run of its entries. It is
// safe for concurrent reads.
type Offsets []byte

// Len returns the number of entries.
func (x Offsets) Len() int { return len(x) / OffsetEntrySize }

// At returns entry i: the last offset of a batch, and the position in the .log
// file at which that batch starts.
func (x Offsets) At(i int) (offset, position int64) {
	entry := be.Uint64(x[i*OffsetEntrySize:])
	return int64(int32(entry >> 32)), int64(int32(entry))
}

// Below returns the number of entries whose offset is less than offset, by
// binary search. The last of those is where a scan for offset starts; with
// none it starts at position 0.
func (x Offsets) Below(offset int64) int {
	low, high := 0, x.Len()
	for low < high {
		mid := int(uint(low+high) >> 1)
		if found, _ := x.At(mid); found < offset {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// Times is the contents of a .timeindex file, or any run of its entries. It is
// safe for concurrent reads.
type Times []byte

// Len returns the number of entries.
func (x Times) Len() int { return len(x) / TimeEntrySize }

// At returns entry i: the largest timestamp so far, in Unix milliseconds, and
// the last offset of the first batch that reached it.
func (x Times) At(i int) (timestamp, offset int64) {
	entry := x[i*TimeEntrySize:]
	return int64(be.Uint64(entry)), int64(int32(be.Uint32(entry[8:])))
}

// Below returns the number of entries whose timestamp is less than timestamp,
// by binary search.
func (x Times) Below(timestamp int64) int {
	return sort.Search(x.Len(), func(i int) bool {
		found, _ := x.At(i)
		return found >= timestamp
	})
}
