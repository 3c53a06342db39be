// Package view is a partition as its readers see it: the list of segments, and the
// start, end, durable and stable offsets. It holds the readers too.
//
// Only an [Editor] changes a view. The writer and the cleaner have one, or else a follower.
package view

import (
	"math"
	"sort"
	"sync/atomic"

	"github.com/furrow/furrow/internal/base/wake"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
)

// The offsets that stand for a partition's bounds.
const (
	Oldest int64 = math.MinInt64 + iota
	Newest
)

// Source keeps a view up to date.
type Source interface {
	// Refresh looks for what has been appended since the last look.
	Refresh() error

	// Confirm makes sure that the files just opened are not from after a truncation
	// that the view has yet to hear of.
	Confirm() error

	// Relist is Refresh after a read has failed, perhaps because its file has moved.
	Relist() error
}

// ownWriter is the source of a view whose writer, in this process, reports each change.
type ownWriter struct{}

func (ownWriter) Refresh() error { return nil }
func (ownWriter) Confirm() error { return nil }
func (ownWriter) Relist() error  { return nil }

// View is safe for concurrent use, and has no lock.
type View struct {
	dir    *segfile.Dir
	source Source

	// A segment is in the list, and has grown, before end says that it holds a record.
	segments atomic.Pointer[[]*segfile.Segment] // replaced, never changed
	start    atomic.Int64
	end      atomic.Int64
	durable  atomic.Int64

	txns         atomic.Pointer[txn.Snapshot] // nil while there is nothing to know
	abortedBelow atomic.Int64                 // see sidefile.BatchBounds

	generation atomic.Pointer[Generation]
	version    atomic.Int64

	halted  atomic.Pointer[error]
	closed  atomic.Bool
	closing chan struct{}
	grown   wake.Signal // end has moved, or never will again
	synced  wake.Signal // likewise for durable

	residency atomic.Pointer[residency]
}

// Generation is the time between two truncations of the end. A reader keeps the one
// that it last read in, and follows the chain to learn of every truncation since.
type Generation struct {
	truncatedAt int64 // the end with which it began
	next        atomic.Pointer[Generation]
}

// Ended reports whether the log has been truncated since.
func (g *Generation) Ended() bool { return g.next.Load() != nil }

// Dir returns what the segments have in common.
func (v *View) Dir() *segfile.Dir { return v.dir }

// String returns the name of the partition.
func (v *View) String() string { return v.dir.String() }

// Segments returns the segments, oldest first. The caller must not change the list.
func (v *View) Segments() []*segfile.Segment { return *v.segments.Load() }

// SegmentOf returns the segment that offset falls in.
func (v *View) SegmentOf(offset int64) *segfile.Segment {
	list := v.Segments()
	after := sort.Search(len(list), func(i int) bool { return list[i].Base > offset })
	return list[max(after-1, 0)]
}

// Start returns the first offset: Kafka's log start offset.
func (v *View) Start() int64 { return v.start.Load() }

// End returns the offset after the last that any read sees: Kafka's high watermark.
func (v *View) End() int64 { return v.end.Load() }

// Durable returns the offset below which no power cut takes a record back.
func (v *View) Durable() int64 { return v.durable.Load() }

// Stable returns the end for committed reads: Kafka's last stable offset.
func (v *View) Stable() int64 {
	end := v.End() // first, since a snapshot covers all that is below it
	return min(max(v.FirstUndecided(), v.Start()), end)
}

// FirstUndecided returns where the oldest transaction without an outcome begins, or
// txn.MaxOffset.
func (v *View) FirstUndecided() int64 {
	if s := v.txns.Load(); s != nil {
		return s.Stable
	}
	return txn.MaxOffset
}

// awaitStable is Stable, once a round that stands in the way has shown its outcome.
func (v *View) awaitStable() int64 {
	if s := v.txns.Load(); s != nil {
		s.AwaitRound(v.End())
	}
	return v.Stable()
}

// Refresh looks for what another process has appended. If that fails, what was known is
// still true, and a read will report the error.
func (v *View) Refresh() { _ = v.source.Refresh() }

// CheckNews is Refresh for a caller who cannot do with what was known.
func (v *View) CheckNews() error { return v.source.Refresh() }

// Bounds returns the first offset, and the one after the last that committed reads see.
func (v *View) Bounds() (start, end int64) {
	v.Refresh()
	end = v.awaitStable()
	start = v.Start()
	return start, max(start, end)
}

// Generation returns the present generation.
func (v *View) Generation() *Generation { return v.generation.Load() }

// Version returns a number that rises when records may have been removed from the
// middle or the end.
func (v *View) Version() int64 { return v.version.Load() }

// Closing is closed when the partition is.
func (v *View) Closing() <-chan struct{} { return v.closing }

// CheckOpen returns an error if the partition is closed.
func (v *View) CheckOpen() error {
	if v.closed.Load() {
		return v.dir.Name(logerr.ErrClosed)
	}
	return nil
}

// checkGrowing returns why the log will never grow again, if that is so.
func (v *View) checkGrowing() error {
	if halted := v.halted.Load(); halted != nil && !v.closed.Load() {
		return *halted
	}
	return v.CheckOpen()
}

// OutOfRange returns the error for an offset outside those bounds.
func (v *View) OutOfRange(offset, start, end int64) error {
	return &logerr.RangeError{Topic: v.dir.Topic, Partition: v.dir.Partition, Offset: offset, Start: start, End: end}
}
