package partition

import (
	"errors"
	"math"
	"slices"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// mostRolled is how many rolled segments may await their sync, each with its
// file open, before appenders help with the syncing.
const mostRolled = 8

// rolled is a segment that is complete and not yet known to be on disk.
type rolled struct {
	segment *segfile.Segment
	writer  *tail.Writer
	anchor  *anchor
	seal    sidefile.Seal
}

// fits reports whether a batch of that size, which ends before offset next, can
// be written after pending other bytes with no more ado. All in this file needs
// the append lock.
func (p *Partition) fits(pending, size int, next int64) bool {
	if !p.upkeep.running || p.writer == nil || p.mustRoll || !p.settled {
		return false
	}
	// A batch larger than a segment gets one to itself.
	used := p.writer.Size() + int64(pending)
	return used == 0 || used+int64(size) <= p.segmentBytes() && next-1-p.active.Base <= math.MaxInt32
}

func (p *Partition) segmentBytes() int64 {
	s := p.settings.Load()
	return p.env.Space.SegmentBytes(s.SegmentBytes, s.UntilConsumed)
}

// makeRoom wakes an idle partition, and rolls if b does not fit.
func (p *Partition) makeRoom(b batch.Batch) error {
	if !b.IsControl() {
		p.held.Store(false)
	}
	if err := p.wake(); err != nil || p.fits(0, len(b), p.next+b.NextOffset()-b.BaseOffset()) {
		return err
	}
	return p.rollNow()
}

// wake gets what an idle partition has let go of.
func (p *Partition) wake() error {
	if err := p.checkAnchor(); err != nil {
		return err
	}
	p.startUpkeep()
	p.txns.edit(func() { p.txns.marks.Epoch = max(p.txns.marks.Epoch, int64(p.leaderEpoch)) })
	if p.writer == nil && p.active.Limit() == 0 {
		if err := p.openWriter(); err != nil {
			return p.name(err)
		}
	}
	return p.settle()
}

// rollNow ends the active segment, unless it is empty.
func (p *Partition) rollNow() error {
	if err := p.usable(); err != nil || p.next == p.active.Base {
		return err
	}
	if err := p.wake(); err != nil {
		return err
	}
	// Once begun, a roll stays due, so that no file left by a failed attempt
	// can come to lie in the middle of the active segment's offsets.
	p.mustRoll = true
	if err := p.roll(); err != nil {
		return p.writeFailed(err)
	}
	p.mustRoll = false
	return nil
}

func (p *Partition) openWriter() error {
	span, err := p.active.Span()
	if err != nil {
		return err
	}
	if err := p.active.Attach(); err != nil {
		return err
	}
	writer, err := tail.Open(p.dir.FS, p.active.Path(), span.End, p.segmentBytes(), p.env.Ahead)
	if err == nil {
		p.opened(writer)
	}
	return err
}

// settle comes before the first append. The last writer may have died between
// removing a segment and syncing that, which leaves no trace for recovery to
// find. A power cut could then bring it back, behind what we are about to write.
func (p *Partition) settle() error {
	if p.settled {
		return nil
	}
	dir, err := p.dir.FS.OpenDir(p.dir.Path)
	if err != nil {
		return p.name(err)
	}
	defer vfs.CloseQuietly(dir)
	if err := dir.Sync(); err != nil {
		return p.fail(err)
	}
	p.settled = true
	return nil
}

// roll starts a new segment and leaves the old one's sync to whoever syncs next.
func (p *Partition) roll() (err error) {
	// Trimming comes first, so that no reader, Kafka included, finds padding in
	// a segment that has a successor.
	if p.writer != nil {
		if err := p.writer.Trim(); err != nil {
			return err
		}
	}
	if p.parent == nil {
		p.parent, err = p.dir.FS.OpenDir(p.dir.Path)
		if err != nil {
			p.parent = nil
			return err
		}
	}
	next := p.dir.Segment(p.next, segment.Log)
	next.Grow(0)
	writer, err := tail.Open(p.dir.FS, next.Path(), 0, p.segmentBytes(), p.env.Ahead)
	if err != nil {
		return err
	}
	if err := next.Attach(); err != nil {
		vfs.CloseQuietly(writer)
		return err
	}
	previous := p.anchor.Load()
	if err := p.anchorOn(next.Path(), next); err != nil {
		vfs.CloseQuietly(writer)
		return err
	}
	if p.writer != nil {
		writer.Succeed(p.writer)
		p.rolled = append(p.rolled, rolled{p.active, p.writer, previous, p.active.Mark(p.next, p.arrival, true)})
		p.active.Roll(p.next)
		if p.arrival > 0 {
			p.active.SetArrival(p.arrival)
		}
	}
	list := append(slices.Clip(*p.segments.Load()), next)
	p.segments.Store(&list)
	p.active, p.arrival = next, 0
	p.born.Store(0)
	p.opened(writer)
	p.wakeUpkeep()
	return nil
}

// trim gives back the space allocated ahead. Padding that stays does no harm.
func (p *Partition) trim() {
	if p.writer == nil || p.failure.Load() != nil {
		return
	}
	if err := p.writer.Trim(); errors.Is(err, tail.ErrBroken) {
		_ = p.fail(err) // the next call reports it
	} else if err != nil {
		p.dir.Logger.Warn("cannot trim a segment", "segment", p.active.Path(), "error", err)
	}
}
