package partition

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// holding is what retention needs to know about a segment.
type holding struct {
	size    int64
	arrival int64 // of its newest record, in Unix milliseconds
}

// expired returns how many of the segments, oldest first, the limits do not
// cover, and how long it is until age takes the next. Empty segments at the end
// do not count.
func expired(segments []holding, s *Settings, now int64) (n int, wait time.Duration) {
	total, newest := int64(0), -1
	for i, h := range segments {
		total += h.size
		if h.size > 0 {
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

// change runs one change to what the log holds, after finishing any that failed
// halfway.
func (p *Partition) change(do func() error) error {
	if p.watch != nil {
		return cmp.Or(p.usable(), p.name(logerr.ErrReadOnly))
	}
	defer p.env.Writers.thin()
	p.changeMu.Lock()
	defer p.changeMu.Unlock()
	if err := p.usable(); err != nil {
		return err
	}
	if err := p.finishSwap(); err != nil {
		return p.name(err)
	}
	return do()
}

// retain applies the limits, and returns when they next need applying.
func (p *Partition) retain() (wait time.Duration, err error) {
	err = p.change(func() error {
		wait = never
		if p.captures.any() {
			return nil // the last to be released schedules it again
		}
		if held := p.heldFor(); held > 0 {
			wait = held
			return p.advanceStart(p.start.Load(), nil) // what a crash has left of a deletion
		}
		s, now := p.settings.Load(), time.Now().UnixMilli()
		rollWait, rollErr := p.rollIfOld(s, now)
		start := p.start.Load()
		if s.RetainAge > 0 || s.RetainBytes > 0 {
			list, end := p.contents()
			held, err := p.holdings(list, now)
			if err != nil {
				return err
			}
			var n int
			n, wait = expired(held, s, now)
			if n < len(list) {
				start = max(start, list[n].Base)
			} else {
				start = end
			}
		}
		wait = min(wait, rollWait)
		if s.UntilConsumed {
			err = p.advanceStart(max(min(p.env.Store.Consumed(p.ID()), p.end.Load()), p.start.Load()), nil)
		}
		return errors.Join(rollErr, err, p.advanceStart(max(start, p.start.Load()), &p.expired))
	})
	return wait, err
}

// contents returns the segments and the offset at which they end. What arrives
// later is at that offset or beyond, so it is never dropped for their age.
func (p *Partition) contents() ([]*segfile.Segment, int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *p.segments.Load(), p.next
}

func (p *Partition) holdings(list []*segfile.Segment, now int64) ([]holding, error) {
	held := make([]holding, len(list))
	for i, seg := range list {
		p.mu.Lock()
		if seg == p.active && p.arrival > 0 {
			p.arrival = min(p.arrival, now) // see Segment.Arrival
			seg.SetArrival(p.arrival)
		}
		p.mu.Unlock()
		span, err := seg.Span()
		held[i].size = span.End
		if err == nil {
			held[i].arrival, err = seg.Arrival(now)
		}
		if err != nil && !errors.Is(err, logerr.ErrCorrupt) { // a missing segment goes with the next
			return nil, p.name(err)
		}
	}
	for i := len(held) - 2; i >= 0; i-- {
		held[i].arrival = cmp.Or(held[i].arrival, held[i+1].arrival)
	}
	return held, nil
}

// rollIfOld ends the active segment if it has had its time, and otherwise
// returns how long it has left.
func (p *Partition) rollIfOld(s *Settings, now int64) (time.Duration, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.SegmentAge == 0 || p.next == p.active.Base {
		return never, nil
	}
	p.born.Store(min(cmp.Or(p.born.Load(), now), now))
	if left := s.SegmentAge - time.Duration(now-p.born.Load())*time.Millisecond; left > 0 {
		return left, nil
	}
	return never, p.rollNow()
}

// TruncateBefore makes offset the start.
func (p *Partition) TruncateBefore(offset int64) error {
	return p.change(func() error {
		start, end := p.Bounds()
		switch {
		case offset == Newest:
			offset = end
		case offset > end:
			return p.outOfRange(offset, start, end)
		}
		// It is saved even if it has not moved: an earlier attempt may have
		// made it known without making it durable.
		err := p.advanceStart(max(offset, start), nil)
		if errors.Is(err, errLeftover) {
			p.scheduleChores() // the records are gone, and retention sees to their files
			return nil
		} else if err != nil {
			return err
		}
		return p.persist(func(*sidefile.State) {})
	})
}

// OldestArrival returns when the oldest segment got its last record, unless the
// partition is empty.
func (p *Partition) OldestArrival() (arrival int64, ok bool) {
	list, end := p.contents()
	held, err := p.holdings(list[:1], time.Now().UnixMilli())
	if err != nil || list[0].Base == end || p.usable() != nil {
		return 0, false
	}
	return held[0].arrival, true
}

// DropOldest gives up the oldest segment, to make room, and reports whether it
// got anywhere. While a segment that it gave up before cannot be deleted, it gives
// up no other: that would lose records and free nothing. Nor does it once retention
// has freed what was needed.
func (p *Partition) DropOldest(needed func() bool) bool {
	before, owed := (*p.segments.Load())[0], false
	err := p.change(func() error {
		owed = len(p.doomed) > 0 || !needed()
		if owed {
			return p.removeLeftovers()
		}
		list, start := p.contents()
		if len(list) > 1 {
			start = list[1].Base
		}
		return p.advanceStart(max(start, p.start.Load()), &p.dropped)
	})
	if err != nil && !errors.Is(err, logerr.ErrClosed) {
		p.dir.Logger.Warn("cannot drop the oldest segment", "partition", p.String(), "error", err)
		p.scheduleChores()
	}
	return err == nil && (owed || (*p.segments.Load())[0] != before)
}

// Consumed says that a group has got further, or is gone.
func (p *Partition) Consumed() {
	const gather = time.Second // each move of the start takes syncs
	p.troubleMu.Lock()
	defer p.troubleMu.Unlock()
	if p.settings.Load().UntilConsumed && !p.closed.Load() {
		p.env.Chores.retention.Schedule(p, max(time.Until(p.retentionTrouble.until), gather))
	}
}

// advanceStart removes all below start, but for open transactions, and counts the
// offsets in tally. It needs changeMu.
func (p *Partition) advanceStart(start int64, tally *atomic.Int64) error {
	p.mu.Lock()
	if v := p.txns.view.Load(); v != nil {
		start = max(min(start, v.stable), p.start.Load())
	}
	err := p.usable()
	if err == nil && start == p.next && start > p.active.Base {
		// Only a segment with a successor can go.
		if err = p.rollNow(); errors.Is(err, logerr.ErrFull) {
			err = nil // the next roll frees it
		}
	}
	list, old := *p.segments.Load(), p.start.Load()
	p.mu.Unlock()
	n := 0
	for n+1 < len(list) && list[n+1].Base <= start {
		n++
	}
	if err != nil || n == 0 && start == old {
		return cmp.Or(err, p.removeLeftovers())
	}

	// The new start, and the segment that it is in, are on disk before anything
	// is unlinked.
	if err := p.syncThrough(start, list[n].Base); err != nil {
		return err
	}
	if err := p.keepProducers(start); err != nil {
		return err
	}
	if err := p.persist(func(state *sidefile.State) { state.Start = start }); err != nil {
		return err
	}
	p.start.Store(start)
	if tally != nil {
		tally.Add(start - old)
	}
	// A backup needs the segments below the start, unless they go to make room.
	if n > 0 && p.captures.any() && tally != &p.dropped {
		p.leftovers.Store(true) // so that retention comes back for them
		p.scheduleChores()
		p.wakeReaders()
		return nil
	}
	p.mu.Lock()
	kept := slices.Clone((*p.segments.Load())[n:])
	p.segments.Store(&kept)
	p.mu.Unlock()
	p.wakeReaders()
	for _, seg := range list[:n] {
		seg.Retire()
		p.doomed = append(p.doomed, seg.Base)
	}
	return p.removeLeftovers()
}

var errLeftover = errors.New("cannot delete a segment yet")

// removeLeftovers unlinks the segments that are no longer part of the log. That
// needs no sync: below the start, a file that comes back is a leftover again.
func (p *Partition) removeLeftovers() (err error) {
	p.doomed = slices.DeleteFunc(p.doomed, func(base int64) bool {
		failure := p.removeSegment(base, true)
		if failure != nil {
			err = p.name(fmt.Errorf("%w: %w", errLeftover, failure))
		}
		return failure == nil
	})
	list := *p.segments.Load()
	p.leftovers.Store(err != nil || len(list) > 1 && list[1].Base <= p.start.Load())
	return err
}

// removeSegment removes the files that describe a segment, and then its log.
func (p *Partition) removeSegment(base int64, withSnapshot bool) error {
	suffixes := slices.Clone(recovery.Companions)
	if withSnapshot {
		suffixes = append(suffixes, recovery.Snapshot)
	}
	for _, suffix := range append(suffixes, segment.Log) {
		if err := vfs.IgnoreMissing(p.dir.FS.Remove(p.dir.File(base, suffix))); err != nil {
			return err
		}
	}
	return nil
}
