package partition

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
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// watch keeps a read-only partition up with a writer in another process.
type watch struct {
	mu       sync.Mutex
	plan     *recovery.Plan // its End is the end as last seen
	hadState bool           // so that another's state means another topic of the same name
	gaps     bool           // any new offsets may have gaps
	listed   time.Time
	looks    atomic.Int64 // the directory's count when the state was last read
	last     []byte       // the bytes before the end, in a broker's log

	// The transactions are followed as far as tracked, and seen is what lies beyond.
	tracked int64
	seen    recovery.Sightings
}

func newWatch(plan *recovery.Plan) *watch {
	gaps := plan.Source.Kafka != nil && plan.GapsBelow == plan.End.Offset // or else data is missing at the end
	return &watch{plan: plan, hadState: plan.State != nil, gaps: gaps, listed: time.Now()}
}

var errDeleted = fmt.Errorf("%w: the topic has been deleted", logerr.ErrNotFound)

// refresh looks for what has been appended since the last look. It does nothing
// for a writable partition, which knows.
func (p *Partition) refresh() error {
	if p.watch == nil {
		return nil
	}
	return p.look(false)
}

// confirm makes sure that the files just opened for a read-only partition are not
// from after a cut that it has yet to hear of.
func (p *Partition) confirm() error {
	if p.watch == nil || p.watch.looks.Load() == p.dir.Looks.Load() {
		return nil
	}
	return p.look(false)
}

// cutError is a look's finding that the end of the log has been cut.
type cutError struct{ at int64 }

func (cutError) Error() string { return "the log has been cut" }

// look lists the directory only if there is a sign of change, since that costs as
// much as the log is long. Recheck is such a sign: a read has failed.
func (p *Partition) look(recheck bool) error {
	w := p.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.closed.Load() {
		return p.name(logerr.ErrClosed)
	}
	if err := p.lookAtFiles(recheck); err != nil {
		return err
	}
	return p.track()
}

// lookAtFiles needs the watch's lock, as does all below.
func (p *Partition) lookAtFiles(recheck bool) error {
	w := p.watch
	plan := w.plan
	if plan.Source.Kafka != nil {
		defer func() { w.last, _ = p.lastBytes(w.plan.End) }()
	}
	seen := plan.NewState()
	w.looks.Store(p.dir.Looks.Load())
	learn := p.learnFromState
	if plan.Source.Kafka != nil {
		learn = p.learnFromKafka
	}
	durable, relist, err := learn(&seen, recheck)
	if cut, ok := errors.AsType[cutError](err); ok {
		return p.lookAfresh(cut.at)
	}
	if err != nil {
		return p.name(err)
	}
	durable = max(durable, p.durable.Load())
	if !relist {
		if relist, err = p.lookAtTail(plan, seen, durable); !relist || err != nil {
			return p.name(err)
		}
		seen.Recovery = plan.End
	}
	if plan, err = recovery.Resurvey(plan.Source, seen); errors.Is(err, recovery.ErrGone) {
		return p.name(errDeleted)
	} else if err != nil {
		return err
	}
	plan.Durable, plan.Start = durable, min(plan.Start, plan.End.Offset)
	w.plan, w.listed = plan, time.Now()
	w.seen.Add(plan.Tail)
	p.adopt(plan, func(seg *segfile.Segment) bool { return (recheck || seg.Limit() == 0) && seg.Replaced() })
	return nil
}

// lookAfresh forgets what was seen of a log that has been cut.
func (p *Partition) lookAfresh(cutAt int64) error {
	source := p.watch.plan.Source
	if source.Kafka != nil {
		source.Kafka, source.Start = &recovery.Import{RecoveryPoint: cutAt}, p.start.Load()
	}
	plan, err := recovery.Survey(source)
	if err != nil {
		return err
	}
	if before := p.watch.plan.NewState(); plan.NewState().Truncations > before.Truncations+1 {
		cutAt = min(before.Start, plan.Start) // only the last cut is on record
	}
	p.watch.plan = plan
	p.trackAfresh(plan)
	p.adoptCut(plan, cutAt)
	return nil
}

// learnFromState brings seen up to date with the writer's state file.
func (p *Partition) learnFromState(seen *sidefile.State, recheck bool) (durable int64, relist bool, err error) {
	file, err := sidefile.ReadState(p.dir.FS, p.dir.Path)
	if err != nil {
		return 0, false, err
	}
	saved, ok := file.State()
	if !ok || saved.Identity != p.source.ID {
		if ok && p.watch.hadState {
			err = errDeleted
		}
		return 0, recheck, err
	}
	if saved.Truncations != seen.Truncations {
		return 0, false, cutError{saved.TruncatedTo}
	}
	p.trackFromState(saved)
	relist = recheck || saved.Start != seen.Start || saved.Recovery.Segment > seen.Recovery.Segment
	seen.Start, seen.GapsBelow = saved.Start, saved.GapsBelow
	if saved.Recovery.Offset > seen.Recovery.Offset || saved.Recovery.Segment > seen.Recovery.Segment {
		seen.Recovery = saved.Recovery
	}
	return saved.Recovery.Offset, relist, nil
}

// learnFromKafka is learnFromState for a broker's checkpoints. They list all its
// partitions, so they are read only now and then.
func (p *Partition) learnFromKafka(seen *sidefile.State, recheck bool) (durable int64, relist bool, err error) {
	// A follower cuts its active segment in place for a new leader. Where is not
	// on record. A file that has gone is for the listing to find.
	if now, err := p.lastBytes(seen.Recovery); err == nil && p.watch.last != nil && !bytes.Equal(now, p.watch.last) {
		return 0, false, cutError{seen.Recovery.Segment}
	}
	if p.watch.gaps {
		seen.GapsBelow = math.MaxInt64
	}
	if !recheck && time.Since(p.watch.listed) < saveEvery {
		return 0, false, nil
	}
	tp := sidefile.TopicPartition{Topic: p.dir.Topic, Partition: p.dir.Partition}
	points, pointsErr := sidefile.ReadCheckpoint(p.dir.FS, filepath.Join(p.dir.Path, "..", sidefile.RecoveryCheckpoint))
	starts, startsErr := sidefile.ReadCheckpoint(p.dir.FS, filepath.Join(p.dir.Path, "..", sidefile.StartCheckpoint))
	seen.Start, durable = max(seen.Start, starts[tp]), points[tp]
	if err = errors.Join(pointsErr, startsErr); err == nil && points == nil {
		// Furrow may have taken the directory over.
		var file *sidefile.StateFile
		if file, err = sidefile.ReadState(p.dir.FS, p.dir.Path); err == nil {
			saved, _ := file.State()
			seen.Start, durable = max(seen.Start, saved.Start), saved.Recovery.Offset
		}
	}
	return durable, true, err
}

func (p *Partition) lastBytes(end sidefile.Point) ([]byte, error) {
	last := make([]byte, min(end.Position, 256))
	n, err := p.segmentOf(end.Segment).ReadAt(last, end.Position-int64(len(last)))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return last[:n], nil
}

// lookAtTail takes in the active segment's new batches, and reports whether a
// segment has been started after them.
func (p *Partition) lookAtTail(plan *recovery.Plan, seen sidefile.State, durable int64) (bool, error) {
	end, active := seen.Recovery, p.segmentOf(math.MaxInt64)
	if !plan.Short {
		span := segment.Span{Position: end.Position, Offset: end.Offset, GapsBelow: seen.GapsBelow}
		info, err := p.dir.FS.Stat(active.Path())
		if err != nil {
			return true, vfs.IgnoreMissing(err)
		}
		span.End = info.Size
		span, sightings, err := recovery.Extend(active, span)
		p.watch.seen.Add(sightings)
		if errors.Is(err, logerr.ErrCorrupt) {
			return true, nil // the file is not there any more
		} else if err != nil {
			return false, err
		}
		plan.End.Position, plan.End.Offset = span.Position, span.Offset
		p.dir.GapsBelow.Store(seen.GapsBelow)
		active.Grow(span.Position)
		p.end.Store(span.Offset)
		p.durable.Store(min(durable, span.Offset))
	}
	if plan.End.Offset == active.Base {
		return false, nil
	}
	return vfs.Exists(p.dir.FS, p.dir.File(plan.End.Offset, segment.Log))
}
