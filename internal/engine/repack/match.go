package repack

import (
	"reflect"
	"slices"

	"github.com/furrow/furrow/segment/batch"
)

// MayBePack reports whether b could have been made of other batches.
func MayBePack(b batch.Batch) bool {
	return b.ProducerID() < 0 && !b.IsControl() && b.Codec() != batch.Uncompressed
}

// Agree reports whether two batches, of which one may be a pack, can be from the same
// log: where both have a record, it is the same. A record that only one has may have
// been removed from the other.
func Agree(a, b batch.Batch) bool {
	if !MayBePack(a) {
		a, b = b, a
	}
	if !MayBePack(a) {
		return false
	}
	var decoder batch.Decoder
	packed, err := appendRecords(nil, a, &decoder)
	if err != nil {
		return false
	}
	if b.IsControl() {
		marker, _ := b.Marker()
		_, taken := find(packed, b.BaseOffset())
		return !taken && (marker == batch.Commit || b.Count() == 0)
	}
	others, err := appendRecords(nil, b, &decoder)
	if err != nil || len(others) > 0 && a.LeaderEpoch() != b.LeaderEpoch() {
		return false
	}
	return !slices.ContainsFunc(others, func(other batch.Record) bool {
		i, found := find(packed, other.Offset)
		return found && !reflect.DeepEqual(packed[i], other)
	})
}

// find returns the place of the first record at or after an offset.
func find(recs []batch.Record, offset int64) (i int, found bool) {
	return slices.BinarySearchFunc(recs, offset, func(r batch.Record, offset int64) int { return int(min(max(r.Offset-offset, -1), 1)) })
}

// Rest returns batches that cover a pack's offsets from one on, for a log that has the
// earlier ones as they were before it was made. Open is the transactions that begin in
// the pack and still lack their markers in that log, which get them at the first offsets
// that hold no record. It returns nil if there are too few of those.
//
// A pack that has lost all its records looks like any gap, which does not show how the
// transactions ended. They are aborted then, so that the log shows what its source does.
func Rest(pack batch.Batch, from int64, open []batch.Producer, now int64) ([]batch.Batch, error) {
	recs, err := appendRecords(nil, pack, new(batch.Decoder))
	if err != nil {
		return nil, err
	}
	outcome := batch.Commit
	if len(recs) == 0 {
		outcome = batch.Abort
	}
	first, _ := find(recs, from)
	recs = recs[first:]
	encoding := batch.Encoding{Codec: pack.Codec(), LeaderEpoch: pack.LeaderEpoch()}
	var rest []batch.Batch
	for _, producer := range open {
		n := 0
		for n < len(recs) && recs[n].Offset == from+int64(n) {
			n++
		}
		hole := from + int64(n)
		if hole == pack.NextOffset() {
			return nil, nil
		}
		rest, err = appendPart(rest, encoding, from, hole, recs[:n])
		if err != nil {
			return nil, err
		}
		marker := batch.Batch(encoding.AppendMarker(nil, now, producer, outcome))
		marker.SetBaseOffset(hole)
		rest, recs, from = append(rest, marker), recs[n:], hole+1
	}
	return appendPart(rest, encoding, from, pack.NextOffset(), recs)
}

// appendPart appends the batch that covers the offsets from base to before next, if any.
func appendPart(parts []batch.Batch, encoding batch.Encoding, base, next int64, recs []batch.Record) ([]batch.Batch, error) {
	if base == next {
		return parts, nil
	}
	if len(recs) == 0 {
		return append(parts, encoding.AppendEmpty(nil, base, int32(next-base))), nil
	}
	part, err := encoding.AppendSparse(nil, base, next, recs...)
	return append(parts, part), err
}
