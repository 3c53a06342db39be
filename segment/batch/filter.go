package batch

import (
	"encoding/binary"
	"errors"

	"github.com/furrow/furrow/internal/base/wire"
)

const flagDeleteHorizon = 0x40

// DeleteHorizon returns the time, in Unix milliseconds, from which compaction may
// drop the batch's tombstones, if it has been given one.
func (b Batch) DeleteHorizon() (int64, bool) {
	return int64(be.Uint64(b[atBaseTimestamp:])), b.flags()&flagDeleteHorizon != 0
}

// Filter is a way to rewrite a batch with fewer records. The zero Filter keeps
// none, which leaves a bare header that still covers the batch's offsets. It is
// safe for concurrent use if Keep is, and each call has a Decoder of its own.
type Filter struct {
	// Keep reports whether a record stays, and may be asked twice. The default keeps none.
	Keep func(*Record) bool

	// Next, unless zero, becomes the batch's next offset. Keep must refuse the
	// records from there on.
	Next int64

	// DeleteHorizon, unless zero, is given to the batch. As in Kafka it takes
	// the place of the base timestamp, and the records keep their times. That
	// can lengthen them, so a batch that it would take over [MaxSize] goes without.
	DeleteHorizon int64
}

// Append appends to dst what f leaves of b, which must have passed
// [Batch.Check]. Offsets, the codec and the producer's fields stay as they are.
// It uses d, and fails as that does.
func (f Filter) Append(dst []byte, b Batch, d *Decoder) ([]byte, error) {
	out, err := f.rewrite(dst, b, d)
	if errors.Is(err, errNoRoomForHorizon) {
		f.DeleteHorizon = 0
		return f.rewrite(dst, b, d)
	}
	return out, err
}

var errNoRoomForHorizon = errors.New("the delete horizon takes the batch over its limit")

func (f Filter) rewrite(dst []byte, b Batch, d *Decoder) ([]byte, error) {
	var header [HeaderSize]byte
	h := Batch(header[:copy(header[:], b)])
	oldBase := int64(be.Uint64(b[atBaseTimestamp:]))
	base := oldBase
	if f.DeleteHorizon != 0 {
		base, h[atAttributes+1] = f.DeleteHorizon, h.flags()|flagDeleteHorizon
	}
	if f.Next != 0 {
		be.PutUint32(h[atLastDelta:], uint32(f.Next-1-b.BaseOffset()))
	}

	scratch := borrowScratch()
	defer scratch.release()
	records, count, latest := scratch.bytes[:0], uint32(0), int64(noTimestamp)
	if err := d.Reset(b); err != nil {
		return dst, err
	}
	for r := new(Record); d.More() && f.Keep != nil; {
		body, key, timeDelta, offset := d.peek()
		if err := d.Next(r); err != nil {
			return dst, err
		}
		if !f.Keep(r) {
			continue
		}
		timestamp := oldBase + timeDelta
		timeDelta, offset = timestamp-base, offset-b.BaseOffset()
		records = binary.AppendVarint(records, 1+wire.VarintSize(timeDelta)+wire.VarintSize(offset)+int64(len(body)-key))
		records = binary.AppendVarint(binary.AppendVarint(append(records, 0), timeDelta), offset)
		records, count, latest = append(records, body[key:]...), count+1, max(latest, timestamp)
	}
	scratch.bytes = records
	if f.DeleteHorizon != 0 && len(records) > MaxSize-HeaderSize {
		return dst, errNoRoomForHorizon
	}

	if count == 0 {
		base, h[atAttributes+1] = noTimestamp, h.flags()&^(codecMask|flagDeleteHorizon)
	} else if h.flags()&flagAppendTime == 0 {
		be.PutUint64(h[atMaxTimestamp:], uint64(latest))
	}
	be.PutUint64(h[atBaseTimestamp:], uint64(base))
	be.PutUint32(h[atCount:], count)
	out := append(dst, h...) //nolint:gocritic // dst is what a failure returns
	if codec := h.Codec(); codec == Uncompressed {
		out = append(out, records...)
	} else {
		var err error
		if out, err = codecs[codec].compress(out, records); err != nil {
			return dst, err
		}
	}
	Batch(out[len(dst):]).sign(b.BaseOffset())
	return out, nil
}
