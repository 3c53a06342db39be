package cleaner

import (
	"slices"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment"
)

// swap is a replacement of segments that readers see and the directory does not show
// yet. It follows Kafka's order, so that either can finish it after a crash.
type swap struct {
	dir      *segfile.Dir
	segment  *segfile.Segment
	replaced []int64
	aborts   []sidefile.Abort // that they listed
}

// swapIn puts a pass's synced scratch file in the place of group. It needs mu.
func (c *Cleaner) swapIn(group []*segfile.Segment, p *pass) error {
	first, last := group[0], group[len(group)-1]
	if p.generation.Ended() || slices.ContainsFunc(group, (*segfile.Segment).Retired) {
		return errOvertaken
	}
	arrival, err := last.Arrival(time.Now().UnixMilli())
	if err != nil {
		return c.dir.Name(err)
	}
	aborts, err := view.ListedAborts(c.dir, txn.MaxOffset, group...)
	if err != nil {
		return c.dir.Name(err)
	}
	if err := c.log.Producers.Save(last.Limit()); err != nil {
		return err
	}
	gapsBelow := c.dir.GapsBelow.Load()
	if !p.keepsOffsets {
		gapsBelow = max(gapsBelow, last.Limit())
	}
	if err := c.log.Writer.UpdateState(func(state *sidefile.State) { state.GapsBelow = gapsBelow }); err != nil {
		return err
	}
	c.dir.GapsBelow.Store(gapsBelow)

	seg := c.dir.Segment(first.Base, segment.Log+recovery.SwapSuffix)
	seg.SetRolled(last.Limit())
	seg.SetArrival(arrival)
	if err := c.dir.FS.Rename(p.scratch, seg.Path()); err != nil {
		return c.dir.Name(err)
	}
	c.log.View.ReplaceSegments(group, seg)
	c.pendingSwap = &swap{dir: c.dir, segment: seg, aborts: aborts}
	for _, old := range group {
		c.pendingSwap.replaced = append(c.pendingSwap.replaced, old.Base)
	}
	return c.dir.Name(c.finishSwap())
}

// finishSwap can be repeated until it succeeds, and nothing else changes the log before
// it has. It needs mu.
func (c *Cleaner) finishSwap() error {
	s := c.pendingSwap
	if s == nil {
		return nil
	}
	nameSwap := func() error { return nil } // swapIn has done it
	for _, step := range []func() error{nameSwap, s.deleteReplaced, s.dropSuffix} {
		if err := step(); err != nil {
			return err
		}
		if err := vfs.SyncDir(c.dir.FS, c.dir.Path); err != nil {
			return err
		}
	}
	c.pendingSwap = nil
	s.segment.Prepare()
	c.log.Writer.ListAborts(s.segment.Base, s.aborts...)
	return nil
}

func (s *swap) deleteReplaced() error {
	for ; len(s.replaced) > 0; s.replaced = s.replaced[1:] {
		if err := deleteSegment(s.dir, s.replaced[0], s.replaced[0] != s.segment.Base); err != nil {
			return err
		}
	}
	return nil
}

func (s *swap) dropSuffix() error {
	from, to := s.segment.Path(), s.dir.File(s.segment.Base, segment.Log)
	if from == to {
		return nil
	}
	return segfile.Renaming([]*segfile.Segment{s.segment}, func() error { return s.dir.FS.Rename(from, to) })
}
