package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/furrow/furrow/log"
)

// cursor reads the records of a lease that the group has not finished.
type cursor struct {
	lease     Lease
	claim     *log.Claim // nil unless the lease is a Member's
	topic     string
	partition int
	inherited log.Progress // never changed
	onMissed  func(*MissedError) (skip bool)

	// The reading goroutine's alone.
	offset int64
	ahead  []log.OffsetRange // what is left of inherited.Finished
}

func newCursor(l Lease, onMissed func(*MissedError) bool) cursor {
	c := cursor{lease: l, inherited: l.Progress(), onMissed: onMissed}
	c.topic, c.partition = l.Partition()
	if own, ok := l.(*lease); ok {
		c.claim = own.claim // whose progress is normal already, and may be too large to copy
	} else {
		c.inherited = normalized(c.inherited)
	}
	c.offset, c.ahead = c.inherited.Offset, c.inherited.Finished
	return c
}

// read returns the unfinished records up to next, which is beyond the last.
// There may be none.
func (c *cursor) read(ctx context.Context) (recs []log.Record, next int64, err error) {
	if c.passFinished(c.offset) {
		c.offset = c.ahead[0].Next
		return nil, c.offset, nil
	}
	recs, next, err = c.lease.Fetch(ctx, c.offset)
	if gone, ok := errors.AsType[*log.RangeError](err); ok && gone.Start > c.offset {
		missed := MissedError{c.topic, c.partition, c.offset, gone.Start}
		if len(c.ahead) > 0 {
			missed.Next = min(missed.Next, c.ahead[0].First)
		}
		next = missed.Next
		discarded := c.claim != nil && c.claim.Finished(log.OffsetRange{First: missed.First, Next: next})
		if !discarded && (c.onMissed == nil || !c.onMissed(&missed)) {
			return nil, 0, &missed
		}
	} else if err != nil {
		return nil, 0, fmt.Errorf("fetching from offset %d: %w", c.offset, err)
	}
	if done := c.inherited.Finished; len(done) > 0 && c.offset <= done[len(done)-1].Next {
		recs = c.copyUnfinished(recs)
	}
	c.offset = next
	return recs, next, nil
}

// copyUnfinished returns copies of the unfinished records, since those that were read with them
// count against no window.
func (c *cursor) copyUnfinished(recs []log.Record) (left []log.Record) {
	for _, rec := range recs {
		if !c.passFinished(rec.Offset) {
			left = append(left, detach(rec))
		}
	}
	return left
}

// passFinished drops the ranges below offset, and reports whether the next holds it.
func (c *cursor) passFinished(offset int64) bool {
	for len(c.ahead) > 0 && c.ahead[0].Next <= offset {
		c.ahead = c.ahead[1:]
	}
	return len(c.ahead) > 0 && c.ahead[0].First <= offset
}

// retryOf returns the attempts that earlier owners made at a record, or nil.
func (c *cursor) retryOf(offset int64) *log.RetryState {
	retries := c.inherited.Retries
	if len(retries) == 0 || offset > retries[len(retries)-1].Offset {
		return nil
	}
	i, found := slices.BinarySearchFunc(retries, offset, func(r log.RetryState, offset int64) int { return cmp.Compare(r.Offset, offset) })
	if !found {
		return nil
	}
	return new(retries[i])
}
