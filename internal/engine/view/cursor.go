package view

import (
	"errors"
	"io"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// Cursor walks a partition's batches, from segment to segment, checking each.
// Every kind of read is built on it. It holds no file between calls.
type Cursor struct {
	v       *View
	offset  int64            // all below it is behind the cursor
	segment *segfile.Segment // nil: seek before reading
	scan    segment.Scanner

	belowStart bool // it may read what is left of the first segment before the start
}

// NewCursor returns a cursor at an offset. It is not safe for concurrent use.
func NewCursor(v *View, offset int64) *Cursor { return &Cursor{v: v, offset: offset} }

// Offset returns the offset from which the next call reads.
func (c *Cursor) Offset() int64 { return c.offset }

// Next returns the next batch that reaches the cursor's offset and starts below end, or
// nil if there is none. It is valid until the next call.
func (c *Cursor) Next(end int64) (batch.Batch, error) { return c.next(end, false) }

// Advance moves the cursor's offset past the last batch.
func (c *Cursor) Advance() { c.offset = c.scan.Offset }

// Place returns the segment of the last batch, and the position at which that ends.
func (c *Cursor) Place() (*segfile.Segment, int64) { return c.segment, c.scan.Position }

// MoveTo moves the cursor to an offset.
func (c *Cursor) MoveTo(offset int64) { c.offset, c.segment = offset, nil }

// buffered reports whether next can go on without overwriting earlier batches.
func (c *Cursor) buffered() bool { return c.segment != nil && c.scan.Buffered() }

// next returns the next batch that reaches c.offset and starts below end, or nil
// if there is none. The caller moves c.offset past what it has used. With
// onlyBuffered it returns nil rather than read.
//
// Damage is a *logerr.CorruptError whose Next is beyond c.offset.
func (c *Cursor) next(end int64, onlyBuffered bool) (batch.Batch, error) {
	for c.offset < end {
		if onlyBuffered && !c.buffered() {
			return nil, nil
		}
		if c.segment == nil {
			seg := c.v.SegmentOf(c.offset)
			if start := c.v.Start(); c.offset < start && !c.belowStart { // loaded second, since it moves first
				return nil, c.v.OutOfRange(c.offset, start, c.v.End())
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
			c.MoveTo(end)
		case err == nil:
			return b, nil
		case onlyBuffered:
			return nil, nil // the next call meets it again
		default:
			if err := c.getPast(err, end); err != nil && c.segment.Retired() {
				c.segment = nil
			} else if err != nil {
				return nil, c.failed(c.segment, err, end)
			}
		}
	}
	return nil, nil
}

// getPast gets past what stopped the scanner, if no record that the cursor
// wants is lost by that.
func (c *Cursor) getPast(stop error, end int64) error {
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
		c.MoveTo(span.Limit)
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
func (c *Cursor) failed(seg *segfile.Segment, err error, end int64) error {
	c.segment = nil
	damage, ok := errors.AsType[*logerr.CorruptError](err)
	if !ok {
		return c.v.dir.Name(err)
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
	if visible := c.v.End(); damage.Next > visible && visible > c.offset {
		damage.Next = visible
	}
	return damage
}

// Malformed describes the batch just returned, whose checksum holds and whose
// records make no sense.
func (c *Cursor) Malformed(b batch.Batch, cause error) error {
	seg := c.segment
	c.segment = nil
	if !errors.Is(cause, logerr.ErrCorrupt) && !errors.Is(cause, logerr.ErrTooLarge) {
		return c.v.dir.Name(cause)
	}
	return seg.Describe(&logerr.CorruptError{
		Position: c.scan.Position - b.Size(), Length: b.Size(),
		First: max(b.BaseOffset(), c.offset), Next: b.NextOffset(), Reason: cause.Error(),
	})
}

// Each visits the batches up to end, and passes over what retention takes meanwhile.
func (c *Cursor) Each(end int64, skipDamage bool, visit func(batch.Batch)) error {
	for {
		b, err := c.next(end, false)
		if damage, ok := errors.AsType[*logerr.CorruptError](err); ok && skipDamage {
			c.MoveTo(damage.Next)
			continue
		}
		if gone, ok := errors.AsType[*logerr.RangeError](err); ok && gone.Offset < gone.Start {
			c.MoveTo(gone.Start)
			continue
		}
		if b == nil {
			return err
		}
		visit(b)
		c.offset = c.scan.Offset
	}
}
