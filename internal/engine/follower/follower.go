// Package follower keeps the view of a read-only partition up with a writer in another
// process, which may be Furrow or a Kafka broker. It writes nothing.
package follower

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// checkpointsEvery is how often a broker's checkpoints are read.
const checkpointsEvery = time.Second

// Decisions returns the transactions that the last writer had decided to commit. That is
// final unless a writer is at work.
type Decisions func() (committed map[int64]bool, final bool, err error)

// Follower is the [view.Source] of a read-only partition. It is safe for concurrent use.
type Follower struct {
	view      view.Editor
	dir       *segfile.Dir
	txns      *txn.Tracker
	decisions Decisions
	looks     atomic.Int64 // the directory's count when the state was last read

	mu       sync.Mutex     // guards the rest, and is held for a whole look
	plan     *recovery.Plan // its End is the end as last seen
	hadState bool           // so that another's state means another topic of the same name
	gaps     bool           // any new offsets may have gaps
	listed   time.Time
	last     []byte // the bytes before the end, in a broker's log

	// The transactions are followed as far as tracked, and seen is what lies beyond.
	tracked int64
	seen    recovery.BatchSummary
}

// New returns the follower of the log that a plan has found, and that v shows.
func New(v view.Editor, plan *recovery.Plan, txns *txn.Tracker, decisions Decisions) *Follower {
	f := &Follower{view: v, dir: v.Dir(), txns: txns, decisions: decisions, plan: plan, hadState: plan.State != nil, listed: time.Now()}
	f.gaps = plan.Source.Kafka != nil && plan.GapsBelow == plan.End.Offset // or else data is missing at the end
	f.dir.CloseIdleFiles()
	f.resetTracker(plan)
	v.SetSource(f)
	return f
}

// Close fails all reads, and releases the files.
func (f *Follower) Close() error {
	f.view.Close(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.plan = nil // a look that was under way has ended, and no other gets this far
	})
	return nil
}

var errDeleted = fmt.Errorf("%w: the topic has been deleted", logerr.ErrNotFound)

// Truncations returns how often the log that the view shows has been truncated.
func (f *Follower) Truncations() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.plan == nil {
		return 0
	}
	return f.plan.NewState().Truncations
}

// Refresh implements view.Source.
func (f *Follower) Refresh() error { return f.look(false) }

// Relist implements view.Source.
func (f *Follower) Relist() error { return f.look(true) }

// Confirm implements view.Source.
func (f *Follower) Confirm() error {
	if f.looks.Load() == f.dir.PathLookups.Load() {
		return nil
	}
	return f.look(false)
}

// truncatedError is a look's finding that the end of the log has been truncated.
type truncatedError struct{ at int64 }

func (truncatedError) Error() string { return "the log has been truncated" }

// look lists the directory only if there is a sign of change, since that costs as
// much as the log is long. Recheck is such a sign: a read has failed.
func (f *Follower) look(recheck bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.view.CheckOpen(); err != nil {
		return err
	}
	if err := f.lookAtFiles(recheck); err != nil {
		return err
	}
	return f.track()
}

// lookAtFiles needs mu, as does all below.
func (f *Follower) lookAtFiles(recheck bool) error {
	plan := f.plan
	if plan.Source.Kafka != nil {
		defer func() { f.last, _ = f.lastBytes(f.plan.End) }()
	}
	seen := plan.NewState()
	f.looks.Store(f.dir.PathLookups.Load())
	learn := f.learnFromState
	if plan.Source.Kafka != nil {
		learn = f.learnFromKafka
	}
	durable, relist, err := learn(&seen, recheck)
	if truncated, ok := errors.AsType[truncatedError](err); ok {
		return f.reloadTruncated(truncated.at)
	}
	if err != nil {
		return f.dir.Name(err)
	}
	durable = max(durable, f.view.Durable())
	if !relist {
		if relist, err = f.lookAtTail(plan, seen, durable); !relist || err != nil {
			return f.dir.Name(err)
		}
		seen.Recovery = plan.End
	}
	if plan, err = recovery.Resurvey(plan.Source, seen); errors.Is(err, recovery.ErrGone) {
		return f.dir.Name(errDeleted)
	} else if err != nil {
		return err
	}
	plan.Durable, plan.Start = durable, min(plan.Start, plan.End.Offset)
	f.plan, f.listed = plan, time.Now()
	f.seen.Add(plan.Tail)
	f.view.Adopt(plan, func(seg *segfile.Segment) bool { return (recheck || seg.Limit() == 0) && seg.Replaced() })
	return nil
}

// reloadTruncated forgets what was seen of a log that has been truncated.
func (f *Follower) reloadTruncated(truncatedAt int64) error {
	source := f.plan.Source
	if source.Kafka != nil {
		source.Kafka, source.Start = &recovery.Import{RecoveryPoint: truncatedAt}, f.view.Start()
	}
	plan, err := recovery.Survey(source)
	if err != nil {
		return err
	}
	if before := f.plan.NewState(); plan.NewState().Truncations > before.Truncations+1 {
		truncatedAt = min(before.Start, plan.Start) // only the last truncation is on record
	}
	f.plan = plan
	f.resetTracker(plan)
	f.view.AdoptTruncated(plan, truncatedAt)
	return nil
}

// learnFromState brings seen up to date with the writer's state file.
func (f *Follower) learnFromState(seen *sidefile.State, recheck bool) (durable int64, relist bool, err error) {
	file, err := sidefile.ReadState(f.dir.FS, f.dir.Path)
	if err != nil {
		return 0, false, err
	}
	saved, ok := file.State()
	if !ok || saved.Identity != f.plan.Source.ID {
		if ok && f.hadState {
			err = errDeleted
		}
		return 0, recheck, err
	}
	if saved.Truncations != seen.Truncations {
		return 0, false, truncatedError{saved.TruncatedTo}
	}
	f.trackFromState(saved)
	relist = recheck || saved.Start != seen.Start || saved.Recovery.Segment > seen.Recovery.Segment
	seen.Start, seen.GapsBelow = saved.Start, saved.GapsBelow
	if saved.Recovery.Offset > seen.Recovery.Offset || saved.Recovery.Segment > seen.Recovery.Segment {
		seen.Recovery = saved.Recovery
	}
	return saved.Recovery.Offset, relist, nil
}

// learnFromKafka is learnFromState for a broker's checkpoints. They list all its
// partitions, so they are read only now and then.
func (f *Follower) learnFromKafka(seen *sidefile.State, recheck bool) (durable int64, relist bool, err error) {
	// A Kafka replica truncates its active segment in place for a new leader. Where is not
	// on record. A file that has gone is for the listing to find.
	if now, err := f.lastBytes(seen.Recovery); err == nil && f.last != nil && !bytes.Equal(now, f.last) {
		return 0, false, truncatedError{seen.Recovery.Segment}
	}
	if f.gaps {
		seen.GapsBelow = math.MaxInt64
	}
	if !recheck && time.Since(f.listed) < checkpointsEvery {
		return 0, false, nil
	}
	tp := sidefile.TopicPartition{Topic: f.dir.Topic, Partition: f.dir.Partition}
	points, pointsErr := sidefile.ReadCheckpoint(f.dir.FS, filepath.Join(f.dir.Path, "..", sidefile.RecoveryCheckpoint))
	starts, startsErr := sidefile.ReadCheckpoint(f.dir.FS, filepath.Join(f.dir.Path, "..", sidefile.StartCheckpoint))
	seen.Start, durable = max(seen.Start, starts[tp]), points[tp]
	if err = errors.Join(pointsErr, startsErr); err == nil && points == nil {
		// Furrow may have taken the directory over.
		var file *sidefile.StateFile
		if file, err = sidefile.ReadState(f.dir.FS, f.dir.Path); err == nil {
			saved, _ := file.State()
			seen.Start, durable = max(seen.Start, saved.Start), saved.Recovery.Offset
		}
	}
	return durable, true, err
}

func (f *Follower) lastBytes(end sidefile.Point) ([]byte, error) {
	last := make([]byte, min(end.Position, 256))
	n, err := f.view.SegmentOf(end.Segment).ReadAt(last, end.Position-int64(len(last)))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return last[:n], nil
}

// lookAtTail takes in the active segment's new batches, and reports whether a
// segment has been started after them.
func (f *Follower) lookAtTail(plan *recovery.Plan, seen sidefile.State, durable int64) (bool, error) {
	end, active := seen.Recovery, f.view.SegmentOf(math.MaxInt64)
	if !plan.LastSegmentShort {
		span := segment.Span{Position: end.Position, Offset: end.Offset, GapsBelow: seen.GapsBelow}
		info, err := f.dir.FS.Stat(active.Path())
		if err != nil {
			return true, vfs.IgnoreMissing(err)
		}
		span.End = info.Size
		span, sightings, err := recovery.Extend(active, span)
		f.seen.Add(sightings)
		if errors.Is(err, logerr.ErrCorrupt) {
			return true, nil // the file is not there any more
		} else if err != nil {
			return false, err
		}
		plan.End.Position, plan.End.Offset = span.Position, span.Offset
		f.dir.GapsBelow.Store(seen.GapsBelow)
		active.SetSize(span.Position)
		f.view.SetEnd(span.Offset)
		f.view.SetDurable(min(durable, span.Offset))
	}
	if plan.End.Offset == active.Base {
		return false, nil
	}
	return vfs.Exists(f.dir.FS, f.dir.File(plan.End.Offset, segment.Log))
}
