package partition

import (
	"slices"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// swap is a replacement of segments that readers see and the directory does not
// show yet. It follows Kafka's order, so that either can finish it after a crash.
type swap struct {
	segment  *segfile.Segment
	replaced []int64
	aborts   []sidefile.Abort // that they listed
}

// swapIn puts the synced file at path in the place of group. It needs changeMu.
func (p *Partition) swapIn(group []*segfile.Segment, path string, since *epoch) error {
	first, last := group[0], group[len(group)-1]
	if p.epoch.Load() != since || slices.ContainsFunc(group, (*segfile.Segment).Retired) {
		return errOvertaken
	}
	arrival, err := last.Arrival(time.Now().UnixMilli())
	if err != nil {
		return p.name(err)
	}
	aborts, err := p.abortsIn(none, group...)
	if err != nil {
		return p.name(err)
	}
	if err := p.keepProducers(last.Limit()); err != nil {
		return err
	}
	gapsBelow := max(p.dir.GapsBelow.Load(), last.Limit())
	if err := p.persist(func(state *sidefile.State) { state.GapsBelow = gapsBelow }); err != nil {
		return err
	}
	p.dir.GapsBelow.Store(gapsBelow)

	seg := p.dir.Segment(first.Base, segment.Log+recovery.SwapSuffix)
	seg.Rolled(last.Limit())
	seg.SetArrival(arrival)
	if err := p.dir.FS.Rename(path, seg.Path()); err != nil {
		return p.name(err)
	}
	p.mu.Lock()
	list := *p.segments.Load()
	i := slices.Index(list, first)
	list = slices.Concat(list[:i], []*segfile.Segment{seg}, list[i+len(group):])
	p.version.Add(1)
	p.segments.Store(&list)
	p.mu.Unlock()
	p.swap = &swap{segment: seg, aborts: aborts}
	for _, old := range group {
		old.Retire()
		p.swap.replaced = append(p.swap.replaced, old.Base)
	}
	p.version.Add(1)
	return p.name(p.finishSwap())
}

// finishSwap can be repeated until it succeeds, and nothing else changes the
// log before it has. It needs changeMu.
func (p *Partition) finishSwap() error {
	s := p.swap
	if s == nil {
		return nil
	}
	stages := []func() error{
		func() error { return nil }, // the .swap name
		func() (err error) {
			for len(s.replaced) > 0 && err == nil {
				if err = p.removeSegment(s.replaced[0], s.replaced[0] != s.segment.Base); err == nil {
					s.replaced = s.replaced[1:]
				}
			}
			return err
		},
		func() error {
			from, to := s.segment.Path(), p.dir.File(s.segment.Base, segment.Log)
			if from == to {
				return nil
			}
			return segfile.Renaming([]*segfile.Segment{s.segment}, func() error { return p.dir.FS.Rename(from, to) })
		},
	}
	for _, stage := range stages {
		if err := stage(); err != nil {
			return err
		}
		if err := vfs.SyncDir(p.dir.FS, p.dir.Path); err != nil {
			return err
		}
	}
	p.swap = nil
	s.segment.Prepare()
	p.listAborts(s.segment.Base, s.aborts...)
	return nil
}

// removeScratch removes the file that compaction was writing, if it is still
// there. While one is, recovery takes the swaps after it for unfinished. It is
// for whoever holds compacting.
func (p *Partition) removeScratch() error {
	if p.scratchFile != "" {
		if err := vfs.IgnoreMissing(p.dir.FS.Remove(p.scratchFile)); err != nil {
			return p.name(err)
		}
	}
	p.scratchFile = ""
	return nil
}
