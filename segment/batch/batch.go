package batch

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/furrow/furrow/internal/base/wire"

	"github.com/furrow/furrow/log/logerr"
)

const (
	// HeaderSize is the number of bytes before a batch's records.
	HeaderSize = 61

	// MaxSize is the largest size of a batch before compression.
	MaxSize = 256 << 20

	// maxHeaders bounds what one decoded record can cost in memory, since a
	// header takes as little as 2 bytes on disk and 40 in the heap.
	maxHeaders = wire.MaxHeaders
)

// The positions of the header's fields.
const (
	atBaseOffset    = 0
	atLength        = 8
	atLeaderEpoch   = 12
	atMagic         = 16
	atCRC           = 17
	atAttributes    = 21
	atLastDelta     = 23
	atBaseTimestamp = 27
	atMaxTimestamp  = 35
	atProducerID    = 43
	atProducerEpoch = 51
	atBaseSequence  = 53
	atCount         = 57
)

// The bits of the low attribute byte.
const (
	codecMask         = 0x07
	flagAppendTime    = 0x08
	flagTransactional = 0x10
	flagControl       = 0x20
)

const magic = 2

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Batch is the stored form of a batch. Its accessors read the header alone and
// need at least [HeaderSize] bytes; trust them only after [Batch.Check].
// Concurrent reads are safe.
type Batch []byte

// BaseOffset returns the first offset that the batch covers. After compaction
// it may hold no record at that offset.
func (b Batch) BaseOffset() int64 { return int64(be.Uint64(b[atBaseOffset:])) }

// SetBaseOffset moves the batch to another offset. The checksum does not cover
// the field and stays valid.
func (b Batch) SetBaseOffset(offset int64) { be.PutUint64(b[atBaseOffset:], uint64(offset)) }

// NextOffset returns the offset after the last one that the batch covers.
func (b Batch) NextOffset() int64 { return b.BaseOffset() + int64(b.int32At(atLastDelta)) + 1 }

// Size returns the batch's whole size in bytes, as its header states it.
func (b Batch) Size() int64 { return int64(b.int32At(atLength)) + atLeaderEpoch }

// Count returns the number of records.
func (b Batch) Count() int { return int(b.int32At(atCount)) }

// Codec returns how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.flags() & codecMask) }

// MaxTimestamp returns the largest record time in Unix milliseconds, or -1.
func (b Batch) MaxTimestamp() int64 { return int64(be.Uint64(b[atMaxTimestamp:])) }

// ProducerID returns the id of the producer that wrote the batch, or -1.
func (b Batch) ProducerID() int64 { return int64(be.Uint64(b[atProducerID:])) }

// IsTransactional reports whether the batch belongs to a transaction.
func (b Batch) IsTransactional() bool { return b.flags()&flagTransactional != 0 }

// IsControl reports whether the batch holds a marker, such as the end of a
// transaction, and no data.
func (b Batch) IsControl() bool { return b.flags()&flagControl != 0 }

func (b Batch) flags() byte { return b[atAttributes+1] }

func (b Batch) int32At(at int) int32 { return int32(be.Uint32(b[at:])) }

// Plausible reports whether b starts with a header that a batch could have. It
// is the part of [Batch.Check] that needs no more than the header.
func (b Batch) Plausible() bool {
	if len(b) < HeaderSize || b[atMagic] != magic {
		return false
	}
	lastDelta := b.int32At(atLastDelta)
	return b.Size() >= HeaderSize && lastDelta >= 0 &&
		uint64(b.BaseOffset()) < math.MaxInt64-uint64(lastDelta) &&
		uint32(b.int32At(atCount)) <= uint32(lastDelta)+1
}

// Check verifies that b is exactly one batch with a sound header and checksum.
// The error matches ErrFormat for a message in one of Kafka's older formats,
// and ErrCorrupt otherwise.
func (b Batch) Check() error {
	if b.Plausible() && b.Size() == int64(len(b)) &&
		crc32.Update(0, castagnoli, b[atAttributes:]) == be.Uint32(b[atCRC:]) {
		return nil
	}
	return b.diagnose()
}

func (b Batch) diagnose() error {
	switch {
	case b.isLegacy():
		return fmt.Errorf("%w: Kafka message format v%d; only v2 (Kafka 0.11 and later) can be read", logerr.ErrFormat, b[atMagic])
	case len(b) < HeaderSize || b.Size() != int64(len(b)):
		return damage("the batch's length is wrong")
	case !b.Plausible():
		return damage("the batch's header is malformed")
	default:
		return damage("the batch's checksum does not match")
	}
}

// isLegacy tells an old message from a batch whose magic byte is damaged, by
// the checksum that the old formats keep where v2 has the leader epoch.
func (b Batch) isLegacy() bool {
	return len(b) > atMagic && b[atMagic] < magic &&
		crc32.ChecksumIEEE(b[atMagic:]) == be.Uint32(b[atLeaderEpoch:])
}

// damage is an ErrCorrupt whose text is the bare reason, for a caller that
// knows the file and the offsets to build on.
type damage string

func (d damage) Error() string { return string(d) }

func (damage) Unwrap() error { return logerr.ErrCorrupt }
