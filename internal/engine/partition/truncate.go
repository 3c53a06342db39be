package partition

import (
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// epoch is a time between two truncations. A reader keeps the one that it last
// read in, and follows the chain to learn of every cut since.
type epoch struct {
	cutAt int64 // where the log was cut to begin this epoch
	next  atomic.Pointer[epoch]
}

// newEpoch needs changeMu, or in a read-only partition the watch's lock.
func (p *Partition) newEpoch(cutAt int64) {
	e := &epoch{cutAt: cutAt}
	p.epoch.Swap(e).next.Store(e)
	p.version.Add(1)
}

// TruncateAfter makes offset+1 the end. No round may be under way. It calls clamp
// with the new end before anything more is appended.
func (p *Partition) TruncateAfter(offset int64, clamp func(end int64) error) error {
	return p.cut(clamp, func(start, end int64) (int64, int64, error) {
		if offset < start-1 || offset >= end {
			return 0, 0, p.outOfRange(offset, start, end)
		}
		return start, offset + 1, p.refuseInTransaction(offset+1, start, end)
	})
}

// Reset empties the partition, and has it go on at next. The rest is as for
// TruncateAfter.
func (p *Partition) Reset(next int64, clamp func(end int64) error) error {
	return p.cut(clamp, func(_, _ int64) (int64, int64, error) {
		if next < 0 || next == math.MaxInt64 {
			return 0, 0, p.name(fmt.Errorf("%w: %d is not an offset", logerr.ErrInvalid, next))
		}
		return next, next, nil
	})
}

// Begin is Reset for a partition that has never had a record, and does nothing to
// another.
func (p *Partition) Begin(next int64, clamp func(end int64) error) error {
	return p.cut(clamp, func(start, end int64) (int64, int64, error) {
		if end > 0 {
			return start, end, nil
		}
		return next, next, nil
	})
}

// cut gives the log the bounds that decide returns, and ends it with an empty
// segment. Appenders wait, and readers go on.
//
// The new files are prepared under other names. Saving the state then commits
// the change, and the rest is recovery, as it would be after a crash.
func (p *Partition) cut(clamp func(end int64) error, decide func(start, end int64) (int64, int64, error)) error {
	return p.exclusively(func() error {
		// A compaction gives way, since its keys may be of records that go.
		p.cutsWaiting.Add(1)
		p.compacting <- struct{}{}
		p.cutsWaiting.Add(-1)
		defer func() { <-p.compacting }()
		return p.change(func() error {
			p.producers.mu.Lock()
			defer p.producers.mu.Unlock()
			if _, marks := p.txns.asOf(0); marks.SequencedBelow > 0 {
				if err := p.loadProducers(); err != nil {
					return err
				}
			}
			p.keys.mu.Lock()
			defer p.keys.mu.Unlock()
			p.syncMu.Lock()
			defer p.syncMu.Unlock()
			p.mu.Lock()
			defer p.mu.Unlock()
			if err := p.usable(); err != nil {
				return err
			}
			if err := p.syncHolding(true, unlocked{}); err != nil {
				return err
			}
			start, next, err := decide(p.start.Load(), p.next)
			if err != nil {
				return err
			}
			if start == p.start.Load() && next == p.next {
				return p.name(p.state.SaveTwice(p.snapshot())) // the last writer may have died in the same call
			}
			return p.cutTo(start, next, clamp)
		})
	})
}

// cutTo needs all of the partition's locks.
func (p *Partition) cutTo(start, next int64, clamp func(end int64) error) error {
	if err := p.rewindProducers(next); err != nil {
		return err
	}
	boundary, lower := p.segmentOf(next), next < p.next
	aborts, err := p.abortsIn(next, boundary)
	if err == nil {
		err = p.prepareCut(start, next)
	}
	if err != nil {
		return p.name(err)
	}
	if err = p.commitCut(start, next); err == nil && lower {
		err = clamp(next)
	}
	if err != nil {
		return p.fail(err)
	}
	if start < next {
		p.listAborts(boundary.Base, aborts...)
	}
	return nil
}

func (p *Partition) prepareCut(start, next int64) error {
	fsys := p.dir.FS
	entries, err := fsys.List(p.dir.Path)
	for _, e := range entries {
		if base, suffix, _ := segment.ParseName(e.Name); err == nil && recovery.IsCut(suffix) {
			err = fsys.Remove(p.dir.File(base, suffix)) // from an attempt that failed
		}
	}
	if err == nil && start < next {
		err = p.copyBoundary(next)
	}
	if err == nil {
		err = vfs.Touch(fsys, p.dir.File(next, recovery.CutSuffix(p.truncations.Load()+1)))
	}
	if err != nil {
		return err
	}
	return vfs.SyncDir(fsys, p.dir.Path)
}

// copyBoundary copies what is kept of the segment that next falls in. Cutting it
// in place would change pages that sendfile may still be sending.
func (p *Partition) copyBoundary(next int64) error {
	c := cursor{p: p, offset: next}
	b, err := c.next(p.next, false)
	if b == nil || c.segment.Base >= next {
		return err
	}
	seg, kept := c.segment, c.scan.Position-int64(len(b))
	var last []byte
	if b.BaseOffset() < next {
		filter := batch.Filter{Next: next, Keep: func(r *batch.Record) bool { return r.Offset < next }}
		if last, err = filter.Append(nil, b, new(batch.Decoder)); err != nil {
			return c.malformed(b, err)
		}
	}
	path := p.dir.File(seg.Base, recovery.CutSuffix(p.truncations.Load()+1))
	err = vfs.With(p.dir.FS, path, vfs.CreateNew, func(f vfs.File) error {
		if _, err := io.CopyBuffer(io.NewOffsetWriter(f, 0), io.NewSectionReader(seg, 0, kept), make([]byte, min(kept, 1<<20)+1)); err != nil {
			return err
		}
		if _, err := f.WriteAt(last, kept); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		_ = p.dir.FS.Remove(path) // or else the next attempt, or open, does
	}
	return err
}

// commitCut needs all of the partition's locks.
func (p *Partition) commitCut(start, next int64) error {
	state := p.snapshot()
	if first, _ := state.Unended.Offset(); first >= next || start == next {
		state.Unended = 0
	}
	state.Marks = state.Below(next)
	if state.ForeignBelow != none {
		state.ForeignBelow = min(state.ForeignBelow, next)
	}
	state.Start, state.Recovery = start, sidefile.Point{Offset: next, Segment: next}
	state.GapsBelow, state.Cleaned, state.Born = min(state.GapsBelow, next), min(state.Cleaned, next), 0
	state.Truncations, state.TruncatedTo = state.Truncations+1, next
	// The active segment is about to be deleted or replaced.
	if err := p.anchorOn(p.dir.Path, nil); err != nil {
		return err
	}
	if err := p.state.Save(state); err != nil {
		return err
	}
	p.closeWriter()
	p.discardKeys()
	p.truncations.Store(state.Truncations)
	plan, err := recovery.Survey(p.source)
	if err != nil {
		return err
	}

	// Readers move to the new files before those are renamed.
	plan.Durable, plan.StateFile = next, p.state
	p.adoptCut(plan, next)
	p.txns.cut(next, start == next)
	p.txns.show(next)
	list := *p.segments.Load()
	p.active, p.next, p.point, p.mustRoll, p.arrival = list[len(list)-1], next, plan.End, false, 0
	p.born.Store(0)
	if start == next {
		p.doomed = nil // recovery removes those
	}
	if err := segfile.Renaming(list[max(len(list)-2, 0):], func() error { return plan.Apply(nil) }); err != nil {
		return err
	}
	if err := p.anchorOnActive(); err != nil {
		return err
	}
	return p.state.SaveTwice(p.snapshot())
}

// adoptCut shows readers a log that has been cut. One that starts meanwhile may
// see either log, so it too is told to look again.
func (p *Partition) adoptCut(plan *recovery.Plan, cutAt int64) {
	p.newEpoch(cutAt)
	p.end.Store(min(cutAt, p.end.Load()))
	p.durable.Store(min(cutAt, p.durable.Load()))
	p.adopt(plan, func(seg *segfile.Segment) bool { return seg.Limit() == 0 || seg.Limit() > cutAt || p.watch != nil })
	p.newEpoch(cutAt)
	p.wakeReaders()
}
