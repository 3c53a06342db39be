package view

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// getters lends Get its buffers.
var getters = sync.Pool{New: func() any { return new(Reader) }}

// Get returns the record at offset.
func (v *View) Get(offset int64) (batch.Record, error) {
	r := getters.Get().(*Reader)
	defer getters.Put(r)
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
