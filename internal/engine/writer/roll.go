package writer

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// maxRolled is how many rolled segments may await their sync, each with its file open,
// before appenders help with the syncing.
const maxRolled = 8

// rolled is a segment that is complete and not yet known to be on disk.
type rolled struct {
	segment *segfile.Segment
	file    *tail.Writer
	anchor  *anchor
	seal    sidefile.Seal
}

// Roll ends the active segment, unless it is empty, and returns the next offset.
func (w *Writer) Roll() (next int64, err error) {
	return w.RollIf(func(int64) bool { return true })
}

// RollIf is Roll if due says so, given the next offset.
func (w *Writer) RollIf(due func(next int64) bool) (next int64, err error) {
	w.write(func(log *appender) {
		next, err = log.next, w.gate.check()
		if err == nil && next != log.active.Base && due(next) {
			err = log.roll()
		}
	})
	return next, err
}

// SegmentAge returns how long ago the active segment got its first record. It is for a
// call of due in [Writer.RollIf]. If that is unknown, or the clock has been set back,
// the time starts now.
func (s *shared) SegmentAge(now int64) time.Duration {
	first := min(cmp.Or(s.firstAppendTime.Load(), now), now)
	s.firstAppendTime.Store(first)
	return time.Duration(now-first) * time.Millisecond
}

// fits reports whether a batch of that size, which ends before offset next, can be
// written after pending other bytes with no more ado.
func (a *appender) fits(pending, size int, next int64) bool {
	if !a.flusher.running || a.file == nil || a.file.IsParked() || a.mustRoll || !a.dirSynced {
		return false
	}
	// A batch larger than a segment gets one to itself.
	used := a.file.Size() + int64(pending)
	return used == 0 || used+int64(size) <= a.SegmentBytes() && next-1-a.active.Base <= math.MaxInt32
}

// isBehind reports whether appends have outrun the syncing of rolled segments.
func (a *appender) isBehind() bool {
	return len(a.rolled) > maxRolled || len(a.rolled) > 0 && a.dir.Pool.AllReserved()
}

// makeRoom wakes an idle partition, and rolls if b does not fit.
func (a *appender) makeRoom(b batch.Batch) error {
	if !b.IsControl() {
		a.inUse.Store(true)
	}
	if err := a.wake(); err != nil {
		return err
	}
	if a.next == a.active.Base || a.fits(0, len(b), a.next+b.NextOffset()-b.BaseOffset()) {
		return nil
	}
	return a.roll()
}

// wake gets what an idle partition has let go of.
func (a *appender) wake() error {
	if err := a.gate.checkFiles(); err != nil {
		return err
	}
	a.startFlusher()
	a.txns.RaiseMarks(sidefile.BatchBounds{Epoch: int64(a.leaderEpoch.Load())})
	if a.file == nil && a.active.Limit() == 0 {
		if err := a.openActive(); err != nil {
			return a.dir.Name(err)
		}
	}
	if a.file != nil && a.file.IsParked() {
		if err := a.file.Resume(); err != nil {
			return a.dir.Name(err)
		}
		a.env.Pool.add(a.owner)
		a.dir.Pool.Reserve(1)
	}
	return a.flushDirOnce()
}

func (a *appender) openActive() error {
	span, err := a.active.Span()
	if err != nil {
		return err
	}
	if err := a.active.Attach(); err != nil {
		return err
	}
	file, err := tail.Open(a.dir.FS, a.active.Path(), span.End, a.SegmentBytes(), a.env.Ahead)
	if err == nil {
		a.setFile(file)
	}
	return err
}

// flushDirOnce comes before the first append. The last writer may have died between
// removing a segment and syncing that, which leaves no trace for recovery to find. A
// power cut could then bring the segment back, behind what we are about to write.
func (a *appender) flushDirOnce() error {
	if a.dirSynced {
		return nil
	}
	dir, err := a.dir.FS.OpenDir(a.dir.Path)
	if err != nil {
		return a.dir.Name(err)
	}
	defer vfs.CloseQuietly(dir)
	if err := dir.Sync(); err != nil {
		return a.gate.fail(err)
	}
	a.dirSynced = true
	return nil
}

// roll ends the active segment, which is not empty.
func (a *appender) roll() error {
	if err := a.wake(); err != nil {
		return err
	}
	// Once begun, a roll stays due, so that no file left by a failed attempt can come to
	// lie in the middle of the active segment's offsets.
	a.mustRoll = true
	if err := a.startSegment(); err != nil {
		return a.gate.writeFailed(err)
	}
	a.mustRoll = false
	return nil
}

// startSegment leaves the old segment's sync to whoever syncs next.
func (a *appender) startSegment() error {
	// Trimming comes first, so that no reader, Kafka included, finds padding in a segment
	// that has a successor.
	if a.file != nil {
		if err := a.file.Trim(); err != nil {
			return err
		}
	}
	if a.parent == nil {
		parent, err := a.dir.FS.OpenDir(a.dir.Path)
		if err != nil {
			return err
		}
		a.parent = parent
	}
	next := a.dir.Segment(a.next, segment.Log)
	next.SetSize(0)
	file, err := tail.Open(a.dir.FS, next.Path(), 0, a.SegmentBytes(), a.env.Ahead)
	if err != nil {
		return err
	}
	oldAnchor := a.gate.anchor.Load()
	err = next.Attach()
	if err == nil {
		err = a.gate.anchorOn(next.Path(), next)
	}
	if err != nil {
		vfs.CloseQuietly(file)
		return err
	}
	if a.file != nil {
		file.InheritPace(a.file)
		a.rolled = append(a.rolled, rolled{a.active, a.file, oldAnchor, a.active.PrepareSeal(a.next, a.arrival, true)})
		a.active.Roll(a.next)
		a.noteArrival()
	}
	a.view.AddSegment(next)
	a.active, a.arrival = next, 0
	a.firstAppendTime.Store(0)
	a.setFile(file)
	a.wakeFlusher()
	return nil
}

// trim gives back the space allocated ahead. Padding that stays does no harm.
func (a *appender) trim() {
	if a.file == nil || a.gate.failed() != nil {
		return
	}
	if err := a.file.Trim(); errors.Is(err, tail.ErrBroken) {
		_ = a.gate.fail(err) // the next call reports it
	} else if err != nil {
		a.dir.Logger.Warn("cannot trim a segment", "segment", a.active.Path(), "error", err)
	}
}
