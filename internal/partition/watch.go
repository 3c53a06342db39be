package partition

import (
	"errors"
	"fmt"
	"math"
	"sync"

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

// look lists the directory only if relist is set or there is a sign of a new
// segment, since that costs as much as the log is long.
func (p *Partition) look(relist bool) error {
	p.watch.mu.Lock()
	defer p.watch.mu.Unlock()
	if p.closed.Load() {
		return p.name(logerr.ErrClosed)
	}
	plan := p.watch.plan
	file, err := sidefile.ReadState(p.dir.FS, p.dir.Path)
	if err != nil {
		return p.name(err)
	}
	seen := sidefile.State{Start: plan.Start, Recovery: plan.End, GapsBelow: plan.GapsBelow}
	durable := p.durable.Load()
	switch saved, ok := file.State(); {
	case plan.Source.Kafka != nil:
		seen.GapsBelow = math.MaxInt64
	case !ok:
	case saved.Identity == p.identity:
		durable = max(durable, saved.Recovery.Offset)
		relist = relist || saved.Start != seen.Start || saved.Recovery.Segment > seen.Recovery.Segment
		seen.Start, seen.GapsBelow = saved.Start, saved.GapsBelow
		if saved.Recovery.Offset > seen.Recovery.Offset {
			seen.Recovery = saved.Recovery
		}
	case p.watch.hadState:
		return p.name(errDeleted)
	}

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
	plan.Durable = durable
	p.watch.plan = plan
	p.adopt(plan)
	return nil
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
		if span, err = recovery.Extend(active, span); err != nil {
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
