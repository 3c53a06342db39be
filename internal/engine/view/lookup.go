package view

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Getter looks up records by offset. It is not safe for concurrent use.
type Getter struct {
	v *View
	r *Reader
}

// getters lends a Getter its buffers.
var getters = sync.Pool{New: func() any { return new(Reader) }}

// NewGetter returns a Getter, which must be released.
func (v *View) NewGetter() Getter { return Getter{v, getters.Get().(*Reader)} }

// Release ends the use of g. The records that it has returned stay valid.
func (g Getter) Release() { getters.Put(g.r) }

// Get returns the record at offset.
func (v *View) Get(offset int64) (batch.Record, error) {
	g := v.NewGetter()
	defer g.Release()
	return g.Get(offset)
}

// Get returns the record at offset.
func (g Getter) Get(offset int64) (batch.Record, error) {
	v, r := g.v, g.r
	r.reset(v, offset, ReadOptions{Reuse: true})
	offset = r.offset
	r.stop, r.maxRecords = offset+1, 1
	recs, err := r.Poll()
	for errors.Is(err, logerr.ErrTruncated) { // a Get has read nothing that a truncation could undo
		r.SetOffset(offset)
		recs, err = r.Poll()
	}
	switch {
	case err != nil:
		return batch.Record{}, err
	case len(recs) == 1:
		return Clone(&recs[0]), nil
	case r.offset == offset:
		return batch.Record{}, v.OutOfRange(offset, v.Start(), min(offset, v.Stable()))
	default:
		return batch.Record{}, v.dir.Name(fmt.Errorf("%w: offset %d holds no committed record", logerr.ErrNotFound, offset))
	}
}

// Earlier is for after a Get of offset that has returned a record or ErrNotFound. It
// returns the committed records that match among those before offset in the same batch,
// oldest first, and the batch's base offset. It reads no file.
func (g Getter) Earlier(offset int64, match func(*batch.Record) bool) (recs []batch.Record, base int64) {
	last, decoder := g.r.last, &g.r.decoder
	if last.Batch == nil || last.BaseOffset() >= offset {
		return nil, offset
	}
	if !last.visible {
		return nil, last.BaseOffset()
	}
	decoder.Recycle()
	err := decoder.Reset(last.Batch)
	for rec := new(batch.Record); err == nil && decoder.More(); {
		err = decoder.Next(rec)
		if err != nil || rec.Offset >= offset {
			break
		}
		if match(rec) {
			recs = append(recs, Clone(rec))
		}
	}
	if err != nil {
		return nil, offset // a Get of the record that is malformed reports it
	}
	return recs, last.BaseOffset()
}

// Clone copies a record with one allocation for all its bytes.
func Clone(r *batch.Record) batch.Record {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Value)
	}
	all := make([]byte, 0, size)
	own := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		all = append(all, b...)
		return all[len(all)-len(b) : len(all) : len(all)]
	}
	c := batch.Record{Offset: r.Offset, Time: r.Time, Key: own(r.Key), Value: own(r.Value), Headers: slices.Clone(r.Headers)}
	for i := range c.Headers {
		c.Headers[i].Value = own(c.Headers[i].Value)
	}
	return c
}

// OffsetAt returns the first offset whose record has a timestamp, in Unix
// milliseconds, at or after the given one.
func (v *View) OffsetAt(timestamp int64) (int64, error) {
	if err := v.source.Refresh(); err != nil {
		return -1, err
	}
	r := v.NewReader(v.Start(), ReadOptions{Reuse: true, Uncommitted: true, MaxBytes: 32 << 10})
	for end := v.End(); ; {
		if err := v.CheckOpen(); err != nil {
			return -1, err
		}
		from := max(r.offset, v.Start())
		end = min(end, v.End())
		if from >= end {
			return -1, v.dir.Name(fmt.Errorf("%w: no record is that recent", logerr.ErrNotFound))
		}
		seg := v.SegmentOf(from)
		r.stop = seg.Limit()
		if r.stop <= from || r.stop > end {
			r.stop = end
		}
		floor, err := seg.TimeFloor(timestamp)
		if err != nil {
			floor = from // the read says what is wrong
		}
		r.SetOffset(min(max(floor, from), r.stop))
		if offset, err := r.findTime(timestamp); offset >= 0 || err != nil && r.offset >= v.Start() {
			if errors.Is(err, logerr.ErrTruncated) {
				return v.OffsetAt(timestamp)
			}
			return offset, err
		}
	}
}

// findTime returns the first offset before r.stop whose record is that recent, or -1.
func (r *Reader) findTime(timestamp int64) (int64, error) {
	for r.offset < r.stop {
		recs, err := r.Poll()
		if len(recs) == 0 {
			return -1, err
		}
		for i := range recs {
			if t := recs[i].Time; !t.IsZero() && t.UnixMilli() >= timestamp {
				return recs[i].Offset, nil
			}
		}
	}
	return -1, nil
}
