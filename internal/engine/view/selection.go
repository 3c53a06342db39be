package view

import (
	"fmt"
	"io"
	"slices"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
	"github.com/furrow/furrow/zerocopy"
)

// Limits bounds a [Selection].
type Limits struct {
	Bytes      int64
	Extents    int
	AtLeastOne bool // batch, however large

	// Turns limits how many selections at once have whole batches in memory, as they do where the
	// headers do not simply follow on. Each of those keeps a value in it. Nil is no limit.
	Turns chan struct{}
}

// Selection says where in the files some batches of committed records are. It leaves out markers,
// and batches that are aborted or empty. It is made from their headers, so checksums are left to the receiver.
type Selection struct {
	Extents []Extent
	Bytes   int64
	Records int

	Start, End int64 // the bounds of committed reads
	Reached    int64 // the offset after the last batch selected, or else the one asked for
	Next       int64 // where to go on; no committed record lies between Reached and this
	Epoch      int32 // the leader epoch of the last batch before Next
}

// Extent is a run of whole batches in one file. It holds nothing open, and so holds nothing up.
type Extent struct {
	Length int64

	position   int64
	segment    *segfile.Segment
	generation *Generation
}

// Changed returns a channel that is closed when a [Selection] may next turn out differently, unless the
// store is read-only. Take it first, and then select.
func (v *View) Changed() <-chan struct{} { return v.grown.Arm() }

// Select finds the batches from the one that holds an offset on. Where hasHoles denies that any offset from
// one on lacks a committed record, it passes over batches by the index.
func (v *View) Select(from int64, limits Limits, hasHoles func(from int64) bool) (Selection, error) {
	if from < 0 {
		return Selection{}, v.OutOfRange(from, v.Start(), v.End())
	}
	if from < v.Stable() { // otherwise the reader looks for news by itself
		v.Refresh()
	}
	g := v.NewGetter()
	defer g.Release()
	for r, relisted := g.r, 0; ; {
		r.reset(v, from, ReadOptions{Reuse: true})
		end, err := r.End()
		s := Selection{Start: v.Start(), End: end, Reached: from, Next: from}
		if err == nil && from < end && (limits.Bytes > 0 || limits.AtLeastOne) {
			err = s.fill(r, limits, hasHoles(from) || from < v.abortedBelow.Load())
			if failure := v.source.Confirm(); failure != nil {
				return Selection{}, failure
			}
		}
		if r.generation.Ended() { // what was found may be from after a truncation
			continue
		}
		if err == nil || s.Bytes > 0 { // the next call meets the error again
			return s, nil
		}
		if !v.relisted(&relisted, &err) {
			return Selection{}, err
		}
	}
}

func (s *Selection) fill(r *Reader, limits Limits, holes bool) error {
	hasTurn := false
	defer func() {
		if hasTurn {
			r.segment, r.scan = nil, segment.Scanner{} // or the pool of readers would keep the buffer
			<-limits.Turns
		}
	}()
	for jumpedIn := (*segfile.Segment)(nil); ; {
		header := r.nextHeader(s.End)
		if header == nil && r.offset < s.End {
			if !hasTurn && limits.Turns != nil {
				limits.Turns <- struct{}{}
				hasTurn = true
			}
			var err error
			header, err = r.Next(s.End)
			if err != nil {
				return err
			}
		}
		if header == nil {
			s.Next = max(s.Next, r.offset)
			return nil
		}
		size, wanted := header.Size(), header.Count() > 0
		if header.IsControl() || header.IsTransactional() {
			outcome, err := r.outcomeOf(header)
			if err != nil {
				return err
			}
			wanted = wanted && outcome == txn.Committed
		}
		if wanted && !s.take(r, size, header.Count(), limits) {
			return nil
		}
		r.Advance()
		s.Next, s.Epoch = r.offset, header.LeaderEpoch()

		const minJumpBatches = 16
		if room := limits.Bytes - s.Bytes; wanted && !holes && jumpedIn != r.segment && min(room, r.scan.End-r.scan.Position) > minJumpBatches*size {
			jumpedIn = r.segment
			s.jump(r, room)
		}
	}
}

// take adds the bytes that end at the reader's position, if they are within the limits.
func (s *Selection) take(r *Reader, size int64, records int, limits Limits) bool {
	if s.Bytes+size > limits.Bytes && (s.Bytes > 0 || !limits.AtLeastOne) {
		return false
	}
	position, last := r.scan.Position-size, len(s.Extents)-1
	switch {
	case last >= 0 && s.Extents[last].segment == r.segment && s.Extents[last].position+s.Extents[last].Length == position:
		s.Extents[last].Length += size
	case len(s.Extents) < limits.Extents:
		s.Extents = append(s.Extents, Extent{Length: size, position: position, segment: r.segment, generation: r.generation})
	default:
		return false
	}
	s.Bytes, s.Records, s.Reached = s.Bytes+size, s.Records+records, r.scan.Offset
	return true
}

// jump lengthens the last extent, which ends at the reader, up to an indexed batch within room.
func (s *Selection) jump(r *Reader, room int64) {
	scan, from := &r.scan, r.scan.Span
	near, err := r.segment.LastBefore(from.Position+room, s.End)
	if err != nil || near <= from.Offset {
		return
	}
	err = r.segment.Seek(scan, near)
	size := scan.Position - from.Position
	if err != nil || size <= 0 || size > room || scan.Offset > s.End {
		scan.Reset(r.segment, from)
		return
	}
	r.Advance()
	s.Extents[len(s.Extents)-1].Length += size
	s.Bytes, s.Records, s.Reached, s.Next = s.Bytes+size, s.Records+int(r.offset-from.Offset), r.offset, r.offset
}

// nextHeader is Next for a caller that needs only the batch's header. It returns nil where the headers
// do not simply follow on, and then Next must read and check the whole batch.
func (c *Cursor) nextHeader(end int64) batch.Batch {
	if scan := &c.scan; c.segment != nil && scan.Position == scan.End && scan.Offset == scan.Limit {
		c.MoveTo(c.offset) // to the next segment
	}
	if c.segment == nil && c.offset < end {
		seg := c.v.SegmentOf(c.offset)
		if c.offset < c.v.Start() {
			return nil
		}
		if err := seg.Seek(&c.scan, c.offset); err != nil {
			return nil
		}
		c.segment = seg
	}
	for scan := &c.scan; c.offset < end; {
		h, err := scan.Peek()
		if err != nil || !h.Plausible() || h.BaseOffset() != scan.Offset || h.Size() > scan.End-scan.Position ||
			scan.Limit != 0 && h.NextOffset() > scan.Limit {
			break
		}
		scan.Position, scan.Offset = scan.Position+h.Size(), h.NextOffset()
		scan.ReadSize = minRead
		if h.Size() > minRead/2 {
			scan.ReadSize = batch.HeaderSize
		}
		if scan.Offset > c.offset {
			return h[:batch.HeaderSize]
		}
	}
	return nil
}

// AppendTo appends the extent's bytes to dst. It fails if they have been removed since they were selected.
func (e Extent) AppendTo(dst []byte) ([]byte, error) {
	grown := slices.Grow(dst, int(e.Length))[:len(dst)+int(e.Length)]
	_, err := e.segment.ReadAt(grown[len(dst):], e.position)
	if err := e.check(err); err != nil {
		return dst, err
	}
	return grown, nil
}

// CopyTo is AppendTo for a writer, to which the kernel copies if it can. Once it has begun, only
// the closing of the partition cuts it short.
func (e Extent) CopyTo(w io.Writer) error {
	file, release, err := e.segment.Borrow()
	if err == nil {
		defer release()
	}
	if err := e.check(err); err != nil {
		return err
	}
	_, err = zerocopy.Copy(w, file, e.position, e.Length)
	return err
}

// check comes after the file has been read or opened, with the error of that.
func (e Extent) check(err error) error {
	if e.generation.Ended() {
		err = logerr.ErrTruncated
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.segment.Path(), err)
	}
	return nil
}
