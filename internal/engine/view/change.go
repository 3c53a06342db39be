package view

import (
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/engine/txn"
)

// Editor is the right to change a view. It is safe for concurrent use, but only one
// caller at a time may move the end, and only one the start.
type Editor struct{ *View }

// New returns the view of a log as a plan found it, with the right to change it.
func New(dir *segfile.Dir, plan *recovery.Plan) Editor {
	e := Editor{&View{dir: dir, source: ownWriter{}, closing: make(chan struct{})}}
	e.generation.Store(new(Generation))
	e.segments.Store(new([]*segfile.Segment))
	e.Adopt(plan, nil)
	return e
}

// SetSource has readers ask source for news. It comes before the first read.
func (e Editor) SetSource(source Source) { e.source = source }

// SetEnd shows readers the records below end. Those who wait see them after a Wake.
func (e Editor) SetEnd(end int64) { e.end.Store(end) }

// SetDurable says that the records below an offset are on disk, and shows them.
func (e Editor) SetDurable(offset int64) {
	e.end.Store(max(offset, e.End()))
	e.durable.Store(offset)
}

// SetStart hides the records below start.
func (e Editor) SetStart(start int64) { e.start.Store(start) }

// ShowTransactions tells readers what the tracker knows.
func (e Editor) ShowTransactions(t *txn.Tracker) {
	t.Publish(e.End(), func(s *txn.Snapshot, abortedBelow int64) {
		e.abortedBelow.Store(abortedBelow)
		e.txns.Store(s)
	})
}

// WakeGrown wakes the readers that wait for the end to move.
func (e Editor) WakeGrown() { e.grown.Fire() }

// Wake wakes all readers that wait.
func (e Editor) Wake() {
	e.grown.Fire()
	e.synced.Fire()
}

func (e Editor) editSegments(edit func(list []*segfile.Segment) []*segfile.Segment) {
	for {
		old := e.segments.Load()
		if e.segments.CompareAndSwap(old, new(edit(*old))) {
			return
		}
	}
}

// AddSegment ends the log with a new segment.
func (e Editor) AddSegment(seg *segfile.Segment) {
	e.editSegments(func(list []*segfile.Segment) []*segfile.Segment { return append(slices.Clip(list), seg) })
}

// ReplaceSegments takes a run of segments out of the log and retires them. Those in
// their place may be none, if they lie below the start.
func (e Editor) ReplaceSegments(old []*segfile.Segment, with ...*segfile.Segment) {
	e.version.Add(int64(len(with)))
	e.editSegments(func(list []*segfile.Segment) []*segfile.Segment {
		i := slices.Index(list, old[0])
		return slices.Concat(list[:i], with, list[i+len(old):])
	})
	for _, seg := range old {
		seg.Retire()
	}
	e.version.Add(int64(len(with)))
}

// Adopt makes the plan's log what readers see. It keeps the segments that it has in
// common with the present one, unless they are outdated.
func (e Editor) Adopt(plan *recovery.Plan, outdated func(*segfile.Segment) bool) {
	known := map[string]*segfile.Segment{}
	for _, seg := range e.Segments() {
		known[seg.Path()] = seg
	}
	e.dir.GapsBelow.Store(plan.GapsBelow)
	list := make([]*segfile.Segment, len(plan.Segments))
	for i, planned := range plan.Segments {
		limit := int64(0)
		if i+1 < len(list) {
			limit = plan.Segments[i+1].Base
		} else if plan.LastSegmentShort {
			limit = plan.End.Offset
		}
		path := e.dir.File(planned.Base, planned.Suffix)
		seg := known[path]
		if seg == nil || seg.Limit() != 0 && seg.Limit() != limit || outdated(seg) {
			seg = e.dir.Segment(planned.Base, planned.Suffix)
		} else {
			delete(known, path)
		}
		if limit != 0 {
			seg.SetRolled(limit)
		} else {
			seg.SetSize(plan.End.Position)
		}
		list[i] = seg
	}
	if !slices.Equal(list, e.Segments()) {
		e.version.Add(1) // another process may have compacted them
	}
	e.start.Store(plan.Start)
	e.segments.Store(&list)
	e.end.Store(plan.End.Offset)
	e.durable.Store(min(plan.Durable, plan.End.Offset))
	for _, gone := range known {
		gone.Retire()
	}
}

// AdoptTruncated is Adopt for a log whose end has been truncated at an offset. A reader
// that starts meanwhile may see either log, so it too is told to look again.
func (e Editor) AdoptTruncated(plan *recovery.Plan, at int64) {
	e.newGeneration(at)
	e.end.Store(min(at, e.End()))
	e.durable.Store(min(at, e.Durable()))
	e.Adopt(plan, func(seg *segfile.Segment) bool { return seg.Limit() == 0 || seg.Limit() > at || e.dir.ReadOnly })
	e.newGeneration(at)
	e.Wake()
}

func (e Editor) newGeneration(truncatedAt int64) {
	g := &Generation{truncatedAt: truncatedAt}
	e.generation.Swap(g).next.Store(g)
	e.version.Add(1)
}

// Halt tells the readers that wait, and those who will, why no more records come.
func (e Editor) Halt(reason error) {
	e.halted.Store(&reason)
	e.Wake()
}

// Close fails all reads from now on, calls finish, and closes the segments' files. A
// second Close does nothing.
func (e Editor) Close(finish func()) {
	if e.closed.Swap(true) {
		return
	}
	close(e.closing)
	e.Wake()
	finish()
	for _, seg := range e.Segments() {
		seg.Close()
	}
	e.dir.CloseBorrowed()
}
