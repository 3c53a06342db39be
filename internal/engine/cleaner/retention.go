package cleaner

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
)

// segmentInfo is what retention needs to know about a segment.
type segmentInfo struct {
	size    int64
	arrival int64 // of its newest record, in Unix milliseconds
}

// countExpired returns how many of the segments, oldest first, the limits do not cover,
// and how long it is until age takes the next. Empty segments at the end do not count.
func countExpired(segments []segmentInfo, s *config.Settings, now int64) (n int, wait time.Duration) {
	total, newest := int64(0), -1
	for i, info := range segments {
		total += info.size
		if info.size > 0 {
			newest = i
		}
	}
	for ; n <= newest; n++ {
		left := s.RetainAge - time.Duration(now-segments[n].arrival)*time.Millisecond
		tooOld := s.RetainAge > 0 && left <= 0
		tooMuch := s.RetainBytes > 0 && total > s.RetainBytes && n < newest
		if !tooOld && !tooMuch && s.RetainAge > 0 {
			return n, left
		} else if !tooOld && !tooMuch {
			break
		}
		total -= segments[n].size
	}
	return n, never
}

func describeSegments(list []*segfile.Segment, now int64) ([]segmentInfo, error) {
	infos := make([]segmentInfo, len(list))
	for i, seg := range list {
		span, err := seg.Span()
		if err == nil {
			infos[i].size = span.End
			infos[i].arrival, err = seg.Arrival(now)
		}
		if err != nil && !errors.Is(err, logerr.ErrCorrupt) { // a missing segment goes with the next
			return nil, err
		}
	}
	for i := len(infos) - 2; i >= 0; i-- {
		infos[i].arrival = cmp.Or(infos[i].arrival, infos[i+1].arrival)
	}
	return infos, nil
}

// retain applies the limits, and returns when they next need applying.
func (c *Cleaner) retain() (wait time.Duration, err error) {
	v, wait := c.log.View, never
	err = c.change(func() error {
		if c.isSuspended() {
			return nil // the last to resume schedules it again
		}
		if held := c.Jobs.heldFor(); held > 0 {
			wait = held
			return c.advanceStart(v.Start(), nil) // what a crash has left of a deletion
		}
		s, now := c.log.Settings.Get(), time.Now().UnixMilli()
		rollWait, rollErr := c.rollIfOld(s, now)
		start, ageWait, err := c.startByLimits(s, now)
		if err != nil {
			return err
		}
		wait = min(ageWait, rollWait)
		if s.RetainUntilConsumed {
			consumed, _ := c.env.Consumed(c.source.ID)
			err = c.advanceStart(min(consumed, v.End()), nil)
		}
		return errors.Join(rollErr, err, c.advanceStart(start, &c.expired))
	})
	return wait, err
}

// startByLimits returns the start that RetainAge and RetainBytes ask for.
func (c *Cleaner) startByLimits(s *config.Settings, now int64) (start int64, wait time.Duration, err error) {
	if s.RetainAge == 0 && s.RetainBytes == 0 {
		return 0, never, nil
	}
	// What arrives later is at next or beyond, so it is never dropped for these segments' age.
	list, next := c.log.Writer.Contents()
	infos, err := describeSegments(list, now)
	if err != nil {
		return 0, never, c.dir.Name(err)
	}
	n, wait := countExpired(infos, s, now)
	if n == len(list) {
		return next, wait, nil
	}
	return list[n].Base, wait, nil
}

// rollIfOld ends the active segment if it has had its time, and otherwise returns how
// long it has left.
func (c *Cleaner) rollIfOld(s *config.Settings, now int64) (time.Duration, error) {
	wait := never
	if s.SegmentAge == 0 {
		return wait, nil
	}
	_, err := c.log.Writer.RollIf(func(int64) bool {
		left := s.SegmentAge - c.log.Writer.SegmentAge(now)
		if left > 0 {
			wait = left
		}
		return left <= 0
	})
	return wait, err
}

// TruncateBefore makes offset the start.
func (c *Cleaner) TruncateBefore(offset int64) error {
	return c.change(func() error {
		start, end := c.log.View.Bounds()
		switch {
		case offset == view.Newest:
			offset = end
		case offset > end:
			return c.log.View.OutOfRange(offset, start, end)
		}
		err := c.advanceStart(offset, nil)
		if errors.Is(err, errLeftover) {
			c.Jobs.Schedule() // the records are gone, and retention sees to their files
			return nil
		} else if err != nil || c.log.View.Start() > start {
			return err
		}
		// The start is saved even if it has not moved: an earlier attempt may have made it
		// known without making it durable.
		return c.log.Writer.UpdateState(func(*sidefile.State) {})
	})
}

// advanceStart removes all below start, but for open transactions, and counts the offsets
// in tally. It needs mu.
func (c *Cleaner) advanceStart(start int64, tally *atomic.Int64) error {
	v, w := c.log.View, c.log.Writer
	old := v.Start()
	// Contents waits for a write in progress, whose transactions readers have yet to hear of.
	w.Contents()
	start = max(min(start, v.FirstUndecided()), old)

	// Only a segment with a successor can go. If there is no room for one, the next roll frees it.
	_, err := w.RollIf(func(next int64) bool { return next == start })
	if err != nil && (!errors.Is(err, logerr.ErrFull) || errors.Is(err, logerr.ErrFailed)) {
		return err
	}
	list, n := v.Segments(), 0
	for n+1 < len(list) && list[n+1].Base <= start {
		n++
	}
	if n == 0 && start == old {
		return c.deletePending()
	}

	// The new start, and the segment that it is in, are on disk before anything is unlinked.
	if err := w.SyncThrough(start, list[n].Base); err != nil {
		return err
	}
	if err := c.log.Producers.Save(start); err != nil {
		return err
	}
	if err := w.UpdateState(func(state *sidefile.State) { state.Start = start }); err != nil {
		return err
	}
	v.SetStart(start)
	defer v.Wake()
	if tally != nil {
		tally.Add(start - old)
	}
	// A backup needs the segments below the start, unless they go to make room.
	if n > 0 && c.isSuspended() && tally != &c.dropped {
		c.hasLeftovers.Store(true) // so that retention comes back for them
		c.Jobs.Schedule()
		return nil
	}
	if n > 0 {
		v.ReplaceSegments(list[:n])
	}
	for _, seg := range list[:n] {
		c.pendingDeletes = append(c.pendingDeletes, seg.Base)
	}
	return c.deletePending()
}
