package batch

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/furrow/furrow/internal/base/wire"

	"github.com/furrow/furrow/log/logerr"
)

// Encoding says how to turn records into a batch. The zero Encoding does not
// compress and allows [MaxSize] bytes. It is safe for concurrent use.
type Encoding struct {
	Codec Codec

	// MaxSize limits the batch's size before compression, header included.
	// Zero, and the most that has an effect, is [MaxSize].
	MaxSize int

	// LeaderEpoch is stamped on each batch. The default is 0.
	LeaderEpoch int32
}

// Append encodes recs as one batch that starts at offset base, and appends it
// to dst. A record whose Time is zero gets now, in Unix milliseconds. With room
// in dst and no compression it does not allocate, and stores the batch's length
// last, so dst may be a mapping of a file that others are reading.
//
// The error matches ErrTooLarge or ErrInvalid. Then dst comes back as long as it
// was, though its spare capacity may have been written to.
func (e Encoding) Append(dst []byte, base, now int64, recs ...Record) ([]byte, error) {
	if e.Codec != Uncompressed {
		return e.appendCompressed(dst, span{base: base}, now, recs)
	}
	out, err := e.appendUnsigned(dst, span{}, now, recs)
	if err != nil {
		return dst, err
	}
	Batch(out[len(dst):]).sign(base)
	return out, nil
}

// AppendSparse is [Encoding.Append] for records that have been read from a log: each keeps
// its Offset, and a zero Time stores none. The batch covers the offsets from base to
// before next, of which any may be without a record. Offsets that do not rise within
// those bounds are ErrInvalid.
func (e Encoding) AppendSparse(dst []byte, base, next int64, recs ...Record) ([]byte, error) {
	if base < 0 || next <= base || next-base > math.MaxInt32 {
		return dst, fmt.Errorf("%w: a batch cannot cover the offsets from %d to %d", logerr.ErrInvalid, base, next)
	}
	previous := base - 1
	for i := range recs {
		if recs[i].Offset <= previous || recs[i].Offset >= next {
			return dst, fmt.Errorf("%w: offset %d is not between %d and %d", logerr.ErrInvalid, recs[i].Offset, previous, next)
		}
		previous = recs[i].Offset
	}
	if e.Codec != Uncompressed {
		return e.appendCompressed(dst, span{base, next}, noTimestamp, recs)
	}
	out, err := e.appendUnsigned(dst, span{base, next}, noTimestamp, recs)
	if err != nil {
		return dst, err
	}
	Batch(out[len(dst):]).sign(base)
	return out, nil
}

// span is the offsets that a batch covers. If next is zero, its records are numbered from base on.
type span struct{ base, next int64 }

func (e Encoding) appendCompressed(dst []byte, offsets span, now int64, recs []Record) ([]byte, error) {
	if !e.Codec.known() {
		return dst, fmt.Errorf("%w: %v", logerr.ErrInvalid, e.Codec)
	}
	scratch := borrowScratch()
	defer scratch.release()
	plain, err := e.appendUnsigned(scratch.bytes[:0], offsets, now, recs)
	if err != nil {
		return dst, err
	}
	scratch.bytes = plain
	out, err := codecs[e.Codec].compress(append(dst, plain[:HeaderSize]...), plain[HeaderSize:])
	if err != nil {
		return dst, fmt.Errorf("compress with %v: %w", e.Codec, err)
	}
	b := Batch(out[len(dst):])
	b[atAttributes+1] |= byte(e.Codec)
	b.sign(offsets.base)
	return out, nil
}

// AppendEmpty appends to dst a batch that covers count offsets from base on, at
// least one, and holds no record, as compaction leaves them.
func (e Encoding) AppendEmpty(dst []byte, base int64, count int32) []byte {
	var h [HeaderSize]byte
	putHeader(&h, e.LeaderEpoch, int(count), noTimestamp, noTimestamp)
	be.PutUint32(h[atCount:], 0)
	Batch(h[:]).sign(base)
	return append(dst, h[:]...)
}

// sign fills in the base offset, the checksum and the length of a finished batch.
func (b Batch) sign(base int64) {
	b.SetBaseOffset(base)
	be.PutUint32(b[atCRC:], crc32.Update(0, castagnoli, b[atAttributes:]))
	be.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
}

// appendUnsigned appends the header and the records, uncompressed.
func (e Encoding) appendUnsigned(dst []byte, offsets span, now int64, recs []Record) ([]byte, error) {
	if len(recs) == 0 {
		return nil, fmt.Errorf("%w: a batch needs a record", logerr.ErrInvalid)
	}
	limit := int64(e.MaxSize)
	if limit <= 0 || limit > MaxSize {
		limit = MaxSize
	}
	start := len(dst)
	out := slices.Grow(dst, HeaderSize)[:start+HeaderSize]
	var baseTime, maxTime int64
	for i := range recs {
		r := &recs[i]
		ts, ok := wire.Millis(r.Time, now)
		if !ok {
			return nil, wire.TimeError(i, r.Time)
		}
		if i == 0 {
			baseTime, maxTime = ts, ts
		}
		maxTime = max(maxTime, ts)
		delta := i
		if offsets.next != 0 {
			delta = int(r.Offset - offsets.base)
		}

		size := wire.PrefixSize(ts-baseTime, delta) + wire.FieldSize(len(r.Key)) + wire.FieldSize(len(r.Value)) + 1
		if len(r.Headers) > 0 {
			extra, err := wire.HeadersSize(i, r.Headers)
			if err != nil {
				return nil, err
			}
			size += extra - 1
		}
		whole := wire.VarintSize(size) + size
		if int64(len(out)-start)+whole > limit {
			return nil, wire.SizeError(i, len(recs), int64(len(out)-start)+whole, limit)
		}

		at := len(out)
		out = slices.Grow(out, int(whole))[:at+int(whole)]
		at = putVarint(out, at, size)
		out[at] = 0 // attributes
		at = putVarint(out, at+1, ts-baseTime)
		at = putVarint(out, at, int64(delta))
		at = putField(out, at, r.Key)
		at = putField(out, at, r.Value)
		at = putVarint(out, at, int64(len(r.Headers)))
		for _, h := range r.Headers {
			at = putVarint(out, at, int64(len(h.Key)))
			at += copy(out[at:], h.Key)
			at = putField(out, at, h.Value)
		}
	}
	putHeader((*[HeaderSize]byte)(out[start:]), e.LeaderEpoch, len(recs), baseTime, maxTime)
	if offsets.next != 0 {
		be.PutUint32(out[start+atLastDelta:], uint32(offsets.next-offsets.base-1))
	}
	return out, nil
}

func putHeader(h *[HeaderSize]byte, epoch int32, count int, baseTime, maxTime int64) {
	be.PutUint32(h[atLeaderEpoch:], uint32(epoch))
	h[atMagic] = magic
	be.PutUint16(h[atAttributes:], 0)
	be.PutUint32(h[atLastDelta:], uint32(count-1))
	be.PutUint64(h[atBaseTimestamp:], uint64(baseTime))
	be.PutUint64(h[atMaxTimestamp:], uint64(maxTime))
	be.PutUint64(h[atProducerID:], math.MaxUint64) // -1: no producer
	be.PutUint16(h[atProducerEpoch:], math.MaxUint16)
	be.PutUint32(h[atBaseSequence:], math.MaxUint32)
	be.PutUint32(h[atCount:], uint32(count))
}

func putVarint(b []byte, at int, v int64) int {
	u := wire.Zigzag(v)
	for ; u >= 0x80; u >>= 7 {
		b[at] = byte(u) | 0x80
		at++
	}
	b[at] = byte(u)
	return at + 1
}

func putField(b []byte, at int, field []byte) int {
	if field == nil {
		b[at] = 1 // -1 as a varint
		return at + 1
	}
	at = putVarint(b, at, int64(len(field)))
	return at + copy(b[at:], field)
}
