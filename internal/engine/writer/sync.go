package writer

import (
	"errors"
	"slices"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// syncInPlace returns once all below offset is durable, by a sync of the segments if need be.
func (w *Writer) syncInPlace(offset int64) error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	if w.view.Durable() >= offset {
		return nil
	}
	err := w.sync(true)
	if errors.Is(err, tail.ErrParked) {
		return w.gate.fail(err) // an append may be waiting, whose outcome is now unknown
	}
	return err
}

// SyncThrough moves the recovery point to offset at least, and into the segment with
// that base at least.
func (w *Writer) SyncThrough(offset, base int64) error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	for _, withActive := range []bool{false, true} {
		if point := w.checkpoint.point; point.Offset >= offset && point.Segment >= base {
			break
		}
		if err := w.sync(withActive); err != nil {
			return err
		}
	}
	return nil
}

// pendingFiles is what one sync makes durable.
type pendingFiles struct {
	parent vfs.Dir
	rolled []rolled
	active *tail.Writer   // nil if it is left out
	target sidefile.Point // the recovery point once they are
}

// sync makes the rolled segments durable, and perhaps the active one. It needs syncMu,
// and takes the append lock only to look and to publish.
func (w *Writer) sync(withActive bool) error {
	var pending pendingFiles
	w.locked(func() { pending = w.log.takePending(w.checkpoint.point, withActive) })
	if err := w.writeBack(pending); err != nil || pending.isEmpty() {
		return err
	}
	var err error
	w.locked(func() { err = w.publish(pending) })
	if err == nil {
		w.sealRolled(pending)
	}
	return err
}

// syncPaused is sync of all files, for a caller that holds both locks throughout.
func (w *Writer) syncPaused() error {
	pending := w.log.takePending(w.checkpoint.point, true)
	if err := w.writeBack(pending); err != nil || pending.isEmpty() {
		return err
	}
	if err := w.publish(pending); err != nil {
		return err
	}
	w.sealRolled(pending)
	return nil
}

func (a *appender) takePending(point sidefile.Point, withActive bool) pendingFiles {
	if a.file == nil {
		return pendingFiles{}
	}
	p := pendingFiles{parent: a.parent, rolled: a.rolled, target: sidefile.Point{Offset: a.active.Base, Segment: a.active.Base}}
	if withActive && a.next > max(point.Offset, a.active.Base) {
		p.active, p.target.Offset, p.target.Position = a.file, a.next, a.file.Size()
	}
	a.parent = nil
	return p
}

func (p pendingFiles) isEmpty() bool { return p.parent == nil && len(p.rolled) == 0 && p.active == nil }

// writeBack fails the partition unless all the files reach the disk.
func (w *Writer) writeBack(p pendingFiles) error {
	if p.parent != nil {
		defer vfs.CloseQuietly(p.parent)
	}
	// A sync succeeds on a deleted file too. The check comes first because it is cheaper
	// while the processor's caches are warm.
	for _, r := range p.rolled {
		if err := r.anchor.check(); err != nil {
			return w.gate.fail(err)
		}
	}
	if err := w.gate.checkFiles(); err != nil || p.isEmpty() {
		return err
	}
	began := time.Now()
	if p.parent != nil {
		if err := p.parent.Sync(); err != nil {
			return w.gate.fail(err)
		}
	}
	for _, r := range p.rolled {
		if err := r.file.Sync(); err != nil {
			return w.gate.fail(err)
		}
	}
	if p.active != nil {
		err := p.active.Sync()
		if errors.Is(err, tail.ErrParked) {
			return w.dir.Name(err) // a parked file has nothing else pending
		}
		if err != nil {
			return w.gate.fail(err)
		}
	}
	w.syncs.add(time.Since(began))
	return nil
}

// publish moves the recovery point past files that are on disk. It needs both locks.
func (w *Writer) publish(p pendingFiles) error {
	// The removal of a failed write has a sync of its own, which may have been the one to
	// be told that our pages were lost.
	if err := w.gate.failed(); err != nil {
		return err
	}
	w.log.rolled = slices.Clone(w.log.rolled[len(p.rolled):])
	if point := w.checkpoint.point; p.target.Offset >= point.Offset && (p.active != nil || p.target.Segment > point.Segment) {
		w.checkpoint.point = p.target
		w.view.SetDurable(max(p.target.Offset, w.view.Durable()))
	}
	return nil
}

// sealRolled wakes the readers, and is done with the rolled segments.
func (s *shared) sealRolled(p pendingFiles) {
	s.view.Wake()
	for _, r := range p.rolled {
		s.closeFile(r.file)
		r.segment.Seal(r.seal)
	}
}

// sealActive saves the active segment's indexes, if all of it is on disk, so that the
// next open need not rebuild them. It needs syncMu.
func (w *Writer) sealActive(closing bool) {
	var seal func()
	w.locked(func() {
		log, active := &w.log, w.log.active
		if log.next != w.checkpoint.point.Offset || active.Limit() != 0 || !active.Indexed() || log.file == nil && active.Attach() != nil {
			return
		}
		prepared := active.PrepareSeal(log.next, log.arrival, closing)
		seal = func() { active.Seal(prepared) }
	})
	if seal != nil {
		seal()
	}
}
