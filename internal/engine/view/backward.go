package view

import (
	"errors"
	"iter"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Backward yields the records at and below from, newest first. It reads the log
// in short chunks, each of them forward.
func (v *View) Backward(from int64, opts ReadOptions) iter.Seq2[batch.Record, error] {
	return func(yield func(batch.Record, error) bool) {
		onDamage := opts.OnDamage
		var chunk []batch.Record
		var damages []*logerr.CorruptError
		opts := ReadOptions{Uncommitted: opts.Uncommitted, DurableOnly: opts.DurableOnly}
		opts.OnDamage = func(damage *logerr.CorruptError) bool { damages = append(damages, damage); return true }
		r := v.NewReader(from, opts)
		high, err := r.End()
		if end := r.visible(-1); err == nil && from >= end {
			err = v.OutOfRange(from, v.Start(), end)
		}
		for high = min(high, r.offset+1); err == nil && high > v.Start(); {
			if chunk, high, err = r.chunkBelow(high, chunk[:0]); err != nil {
				break
			}
			for len(chunk)+len(damages) > 0 {
				last, lastDamage := len(chunk)-1, len(damages)-1
				if last >= 0 && (lastDamage < 0 || chunk[last].Offset >= damages[lastDamage].First) {
					if !yield(chunk[last], nil) {
						return
					}
					chunk = chunk[:last]
					continue
				}
				damage := damages[lastDamage]
				damages = damages[:lastDamage]
				if onDamage == nil || !onDamage(damage) {
					yield(batch.Record{}, damage)
					return
				}
			}
		}
		if err != nil {
			yield(batch.Record{}, err)
		}
	}
}

// chunkBelow appends the records of a chunk that ends at high, and returns
// where the chunk starts.
func (r *Reader) chunkBelow(high int64, recs []batch.Record) ([]batch.Record, int64, error) {
	const chunkBytes = 64 << 10
	v := r.v
	seg := v.SegmentOf(high - 1)
	low, _ := seg.Before(high, chunkBytes) // on failure that is the base, and the read says why
	low = min(max(low, v.Start()), high-1)
	r.Rewind(high)
	if err := r.followTruncations(); err != nil {
		return nil, 0, err
	}
	began := r.generation
	r.Rewind(low)
	for r.stop = high; r.offset < high; {
		more, err := r.Poll()
		if gone, ok := errors.AsType[*logerr.RangeError](err); ok && gone.Offset < gone.Start && gone.Start < high {
			// The start has moved into the chunk, whose rest is still there.
			low, recs = gone.Start, recs[:0]
			r.Rewind(low)
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		recs = append(recs, more...)
		if len(more) == 0 {
			break
		}
	}
	// A truncation inside the chunk has not overtaken the forward read, but has overtaken the caller.
	r.generation = began
	r.Rewind(high)
	return recs, low, r.followTruncations()
}
