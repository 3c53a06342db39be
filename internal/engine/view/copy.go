package view

import (
	"errors"
	"fmt"
	"io"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/zerocopy"
)

// CopyTo sends whole batches, from the one that holds offset from, until the
// next would take it over maxBytes. It sends at least one if there is any, and
// returns the offset after the last that it sent in full.
func (v *View) CopyTo(w io.Writer, from, maxBytes int64) (int64, error) {
	r := v.NewReader(from, ReadOptions{Reuse: true})
	if maxBytes <= 0 {
		return r.offset, v.dir.Name(fmt.Errorf("%w: maxBytes is %d", logerr.ErrInvalid, maxBytes))
	}
	end, err := r.End()
	c := &r.Cursor
	for sent, relisted := int64(0), 0; err == nil && c.offset < end && sent < maxBytes; {
		var part chunk
		if part, err = c.chunk(end, maxBytes-sent, sent == 0); err != nil && v.relisted(&relisted, &err) {
			err = nil
			continue
		}
		if part.length == 0 {
			break
		}
		if r.generation.Ended() { // the chunk may be from after a truncation
			end, err = r.End()
			continue
		}
		// The file stays open throughout, so that retention or compaction
		// cannot leave w with half a batch.
		source, release, failure := part.segment.Borrow()
		if failure != nil && part.segment.Retired() {
			c.segment = nil
			continue
		}
		if failure == nil {
			_, failure = zerocopy.Copy(w, source, part.position, part.length)
			release()
		}
		if failure != nil {
			return c.offset, c.copyFailed(part, failure)
		}
		sent += part.length
		c.MoveTo(part.next)
	}
	return c.offset, err
}

func (c *Cursor) copyFailed(part chunk, err error) error {
	if c.v.closed.Load() {
		return c.v.checkGrowing()
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return part.segment.Describe(&logerr.CorruptError{
			Position: part.position, First: c.offset, Next: part.next, Reason: "the segment was shortened",
		})
	}
	return c.v.dir.Name(err)
}

// chunk is a run of whole batches in one segment.
type chunk struct {
	segment          *segfile.Segment
	position, length int64
	next             int64
}

// chunk finds the batches from the cursor on that lie below end and fit in
// room. It reads only the batches at its two ends.
func (c *Cursor) chunk(end, room int64, atLeastOne bool) (chunk, error) {
	b, err := c.next(end, false)
	if b == nil || int64(len(b)) > room && !atLeastOne {
		return chunk{}, err
	}
	seg, scan := c.segment, &c.scan
	part := chunk{seg, scan.Position - int64(len(b)), int64(len(b)), scan.Offset}
	limit := part.position + min(room, scan.End)

	// Jump to the last indexed batch that is sure to start in range.
	near, err := seg.LastBefore(limit, end)
	if err == nil && near > part.next {
		err = seg.Seek(scan, near)
	}
	for err == nil && scan.Offset < end && scan.Position <= limit {
		if scan.Position-part.position > part.length {
			part.length, part.next = scan.Position-part.position, scan.Offset
		}
		_, err = scan.Next()
	}
	if err == nil && scan.Position <= limit {
		part.length, part.next = scan.Position-part.position, scan.Offset
	}
	// Whatever stopped the scan stops the next chunk at its start.
	return part, nil
}
