package consumer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

// rereader finds a lease's records by their offsets. It is not safe for concurrent use.
type rereader struct {
	lease    *lease
	onMissed func(*MissedError) (skip bool)
	skipped  log.OffsetRange // the last that onMissed has agreed to

	reader *log.Reader
	last   []log.Record    // of the reader's last call
	covers log.OffsetRange // what that call has read
}

// find returns the record at an offset, or nil if there is none. It is valid until the next call.
func (r *rereader) find(offset int64) (*log.Record, error) {
	if offset < r.covers.First || offset >= r.covers.Next {
		if r.reader == nil {
			// One batch at a time, as the next offset may be far away.
			r.reader = r.lease.partition.NewReader(offset, log.ReadOptions{Reuse: true, MaxBytes: 4 << 10})
		}
		if offset != r.reader.Offset() {
			r.reader.SetOffset(offset)
		}
		r.covers = log.OffsetRange{}
		var err error
		r.last, err = r.reader.Poll()
		if err != nil && r.reader.Offset() <= offset {
			return nil, err
		}
		if r.reader.Offset() <= offset { // so the partition now ends before a record that it had
			return nil, log.ErrTruncated
		}
		r.covers = log.OffsetRange{First: offset, Next: r.reader.Offset()}
	}
	i, found := slices.BinarySearchFunc(r.last, offset, func(rec log.Record, offset int64) int { return cmp.Compare(rec.Offset, offset) })
	if !found {
		return nil, nil
	}
	return &r.last[i], nil
}

// skipMissed returns an error unless offsets that have been removed may be skipped.
func (r *rereader) skipMissed(first, next int64) error {
	if first >= r.skipped.First && first < r.skipped.Next {
		return nil
	}
	if err := r.lease.claim.Err(); err != nil {
		return err
	}
	if r.lease.claim.Finished(log.OffsetRange{First: first, Next: first + 1}) { // it has been discarded
		return nil
	}
	missed := &MissedError{r.lease.topic, r.lease.partition.ID(), first, next}
	if r.onMissed == nil || !r.onMissed(missed) {
		return missed
	}
	r.skipped = log.OffsetRange{First: first, Next: next}
	return nil
}

// rest waits to be woken, and lets go of its buffers if that takes long.
func (r *rereader) rest(ctx context.Context, wake signal) {
	var idle <-chan time.Time
	if r.reader != nil {
		idle = time.After(time.Second)
	}
	select {
	case <-wake:
	case <-ctx.Done():
	case <-idle:
		r.reader, r.last, r.covers = nil, nil, log.OffsetRange{}
	}
}
