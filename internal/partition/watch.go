package partition

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"time"

	"github.com/furrow/furrow/internal/recovery"
	"github.com/furrow/furrow/internal/sidefile"
	"github.com/furrow/furrow/internal/vfs"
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

// look lists the directory only if there is a sign of change, since that costs as
// much as the log is long. Recheck is such a sign: a read has failed.
func (p *Partition) look(recheck bool) error {
	w := p.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.closed.Load() {
		return p.name(logerr.ErrClosed)
	}
	plan := w.plan
	seen := sidefile.State{Start: plan.Start, Recovery: plan.End, GapsBelow: plan.GapsBelow}
	learn := p.learnFromState
	if plan.Source.Kafka != nil {
		learn = p.learnFromKafka
	}
	durable, relist, err := learn(&seen, recheck)
	if err != nil {
		return p.name(err)
	}
	if durable = max(durable, p.durable.Load()); !relist {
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
	p.adopt(plan, recheck)
	return nil
}

// learnFromState brings seen up to date with the writer's state file.
func (p *Partition) learnFromState(seen *sidefile.State, recheck bool) (durable int64, relist bool, err error) {
	file, err := sidefile.ReadState(p.dir.FS, p.dir.Path)
	if err != nil {
		return 0, false, err
	}
	saved, ok := file.State()
	if !ok || saved.Identity != p.identity {
		if ok && p.watch.hadState {
			err = errDeleted
		}
		return 0, recheck, err
	}
	relist = recheck || saved.Start != seen.Start || saved.Recovery.Segment > seen.Recovery.Segment
	seen.Start, seen.GapsBelow = saved.Start, saved.GapsBelow
	if saved.Recovery.Offset > seen.Recovery.Offset {
		seen.Recovery = saved.Recovery
	}
	return saved.Recovery.Offset, relist, nil
}

// learnFromKafka is learnFromState for a broker's checkpoints. They list all its
// partitions, so they are read only now and then.
func (p *Partition) learnFromKafka(seen *sidefile.State, recheck bool) (durable int64, relist bool, err error) {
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
		if span, err = recovery.Extend(active, span); errors.Is(err, logerr.ErrCorrupt) {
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
