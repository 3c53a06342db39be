package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
)

// A file is a header and then blocks, one for each sync. A block is a checksum, a length
// and entries. The checksum starts from that of the header, and so covers the file's
// generation: what is left from the file's earlier use never passes.
const (
	tag     = "FJNL"
	version = 1

	fileHeaderLen  = 4 + 4 + 8 + 4          // tag, version, generation, checksum
	blockHeaderLen = 4 + 4                  // checksum, length of the entries
	entryHeaderLen = 16 + 4 + 8 + 8 + 4 + 4 // topic, partition, truncations, segment, position, length
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Entry is some bytes of a segment's log file.
type Entry struct {
	Truncations int64 // how often the partition had been truncated
	Segment     int64 // the base offset
	Position    int64
	Bytes       []byte
}

// End returns the position after the bytes.
func (e Entry) End() int64 { return e.Position + int64(len(e.Bytes)) }

// place is where in a partition an entry begins or ends.
type place struct{ truncations, segment, position int64 }

func (e Entry) start() place { return place{e.Truncations, e.Segment, e.Position} }

func (e Entry) end() place { return place{e.Truncations, e.Segment, e.End()} }

// block gathers the entries for one sync. The zero block is empty.
type block struct {
	data    []byte    // begins with room for a file's header and a block's
	members []*Member // one for each entry
	adds    int

	lastAt  int // where the last entry's bytes begin in data
	lastEnd place
}

const blockPrefixLen = fileHeaderLen + blockHeaderLen

// add extends the last entry if it can. It leaves b as it was if reading e faults.
func (b *block) add(m *Member, e Entry) {
	if len(b.data) == 0 {
		b.data = append(b.data, make([]byte, blockPrefixLen)...)
	}
	if n := len(b.members); n > 0 && b.members[n-1] == m && b.lastEnd == e.start() {
		b.data = append(b.data, e.Bytes...)
	} else {
		data := b.data
		data = append(data, m.ID.Topic[:]...)
		data = be.AppendUint32(data, uint32(m.ID.Partition))
		data = be.AppendUint64(data, uint64(e.Truncations))
		data = be.AppendUint64(data, uint64(e.Segment))
		data = be.AppendUint32(data, uint32(e.Position))
		data = be.AppendUint32(data, 0)
		data = append(data, e.Bytes...)
		b.data, b.members, b.lastAt = data, append(b.members, m), len(data)-len(e.Bytes)
	}
	be.PutUint32(b.data[b.lastAt-4:], uint32(len(b.data)-b.lastAt))
	b.lastEnd = e.end()
	b.adds++
}

// emptied returns an empty block that uses b's memory, unless that is a lot.
func (b *block) emptied() block {
	const maxKept = 1 << 20
	if cap(b.data) > maxKept {
		return block{}
	}
	clear(b.members)
	return block{data: b.data[:0], members: b.members[:0]}
}

// finish returns the bytes to write to a file of that generation, with its header if
// they are the first.
func (b *block) finish(generation uint64, first bool) []byte {
	header := b.data[:copy(b.data, tag)]
	header = be.AppendUint32(header, version)
	header = be.AppendUint64(header, generation)
	seed := crc32.Checksum(header, castagnoli)
	be.PutUint32(b.data[len(header):], seed)

	body := b.data[fileHeaderLen:]
	be.PutUint32(body[4:], uint32(len(body)-blockHeaderLen))
	be.PutUint32(body, crc32.Update(seed, castagnoli, body[4:]))
	if first {
		return b.data
	}
	return body
}

// parse calls found for each entry of a file, up to the first block that is not intact.
func parse(data []byte, found func(sidefile.Identity, Entry)) error {
	if len(data) < fileHeaderLen || string(data[:len(tag)]) != tag {
		return nil
	}
	seed := crc32.Checksum(data[:fileHeaderLen-4], castagnoli)
	if seed != be.Uint32(data[fileHeaderLen-4:]) {
		return nil
	}
	if v := be.Uint32(data[len(tag):]); v > version {
		return fmt.Errorf("%w: version %d is from a newer Furrow", logerr.ErrFormat, v)
	}
	for data = data[fileHeaderLen:]; len(data) >= blockHeaderLen; {
		end := blockHeaderLen + int64(be.Uint32(data[4:]))
		if end == blockHeaderLen || end > int64(len(data)) || crc32.Update(seed, castagnoli, data[4:end]) != be.Uint32(data) {
			break
		}
		parseEntries(data[blockHeaderLen:end], found)
		data = data[end:]
	}
	return nil
}

func parseEntries(data []byte, found func(sidefile.Identity, Entry)) {
	for len(data) >= entryHeaderLen {
		end := entryHeaderLen + int64(be.Uint32(data[40:]))
		if end > int64(len(data)) {
			return
		}
		id := sidefile.Identity{Topic: [16]byte(data), Partition: int32(be.Uint32(data[16:]))}
		found(id, Entry{
			Truncations: int64(be.Uint64(data[20:])), Segment: int64(be.Uint64(data[28:])),
			Position: int64(be.Uint32(data[36:])), Bytes: data[entryHeaderLen:end:end],
		})
		data = data[end:]
	}
}
