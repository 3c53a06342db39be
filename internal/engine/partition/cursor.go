package partition

import (
	"errors"
	"io"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// cursor walks a partition's batches, from segment to segment, checking each.
// Every kind of read is built on it. It holds no file between calls.
type cursor struct {
	p       *Partition
	offset  int64            // all below it is behind the cursor
	segment *segfile.Segment // nil: seek before reading
	scan    segment.Scanner

	belowStart bool // it may read what is left of the first segment before the start
}

func (c *cursor) moveTo(offset int64) { c.offset, c.segment = offset, nil }

// buffered reports whether next can go on without overwriting earlier batches.
func (c *cursor) buffered() bool { return c.segment != nil && c.scan.Buffered() }

// next returns the next batch that reaches c.offset and starts below end, or nil
// if there is none. The caller moves c.offset past what it has used. With
// onlyBuffered it returns nil rather than read.
//
// Damage is a *logerr.CorruptError whose Next is beyond c.offset.
func (c *cursor) next(end int64, onlyBuffered bool) (batch.Batch, error) {
	for c.offset < end {
		if onlyBuffered && !c.buffered() {
			return nil, nil
		}
		if c.segment == nil {
			seg := c.p.segmentOf(c.offset)
			if start := c.p.start.Load(); c.offset < start && !c.belowStart { // loaded second, since it moves first
				return nil, c.p.outOfRange(c.offset, start, c.p.end.Load())
			}
			if err := seg.Seek(&c.scan, c.offset); err != nil && seg.Retired() {
				continue
			} else if err != nil {
				return nil, c.failed(seg, err, end)
			}
			c.segment = seg
		}
		b, err := c.scan.Next()
		switch {
		case err == nil && c.scan.Offset <= c.offset:
		case err == nil && b.BaseOffset() >= end: // after a gap
			c.moveTo(end)
		case err == nil:
			return b, nil
		case onlyBuffered:
			return nil, nil // the next call meets it again
		default:
			if err := c.overcome(err, end); err != nil && c.segment.Retired() {
				c.segment = nil
			} else if err != nil {
				return nil, c.failed(c.segment, err, end)
			}
		}
	}
	return nil, nil
}

// overcome gets past what stopped the scanner, if no record that the cursor
// wants is lost by that.
func (c *cursor) overcome(stop error, end int64) error {
	if errors.Is(stop, logerr.ErrCorrupt) {
		c.segment.LearnGaps()
	}
	span, err := c.segment.Span()
	if err != nil {
		return err
	}
	scan := &c.scan
	grown := span.End > scan.End || span.GapsBelow > scan.GapsBelow
	scan.End, scan.Limit, scan.GapsBelow = span.End, span.Limit, span.GapsBelow
	if grown {
		return nil
	}
	if errors.Is(stop, io.EOF) {
		if span.Limit == 0 {
			return &logerr.CorruptError{Position: span.End, First: scan.Offset, Next: end, Reason: "the segment ends early"}
		}
		if err := c.segment.CheckEnd(scan.Span); err != nil {
			return err
		}
		c.moveTo(span.Limit)
		return nil
	}
	damage, ok := errors.AsType[*logerr.CorruptError](stop)
	if !ok || damage.File != "" {
		return stop
	}
	if err := scan.SkipDamage(damage); err != nil {
		return err
	}
	if scan.Position == scan.End && span.Limit == 0 {
		damage.Next = end
	}
	if damage.Next > c.offset {
		return damage
	}
	return nil
}

// failed completes an error from seg, and leaves the cursor ready to try again.
func (c *cursor) failed(seg *segfile.Segment, err error, end int64) error {
	c.segment = nil
	damage, ok := errors.AsType[*logerr.CorruptError](err)
	if !ok {
		return c.p.name(err)
	}
	if damage.File == "" {
		damage = seg.Describe(damage)
	}
	if damage.Next <= c.offset { // a missing file, of which only the start is known
		damage.Next = end
		if limit := seg.Limit(); limit > c.offset {
			damage.Next = limit
		}
	}
	if visible := c.p.end.Load(); damage.Next > visible && visible > c.offset {
		damage.Next = visible
	}
	return damage
}

// malformed describes the batch just returned, whose checksum holds and whose
// records make no sense.
func (c *cursor) malformed(b batch.Batch, cause error) error {
	seg := c.segment
	c.segment = nil
	if !errors.Is(cause, logerr.ErrCorrupt) && !errors.Is(cause, logerr.ErrTooLarge) {
		return c.p.name(cause)
	}
	return seg.Describe(&logerr.CorruptError{
		Position: c.scan.Position - int64(len(b)), Length: int64(len(b)),
		First: max(b.BaseOffset(), c.offset), Next: b.NextOffset(), Reason: cause.Error(),
	})
}

// each visits the batches up to end, and passes over what retention takes meanwhile.
func (c *cursor) each(end int64, pastDamage bool, visit func(batch.Batch)) error {
	for {
		b, err := c.next(end, false)
		if damage, ok := errors.AsType[*logerr.CorruptError](err); ok && pastDamage {
			c.moveTo(damage.Next)
			continue
		}
		if gone, ok := errors.AsType[*logerr.RangeError](err); ok && gone.Offset < gone.Start {
			c.moveTo(gone.Start)
			continue
		}
		if b == nil {
			return err
		}
		visit(b)
		c.offset = c.scan.Offset
	}
}
