package partition

import (
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// Sync makes all that was appended before the call durable.
func (p *Partition) Sync() error { return p.flush(none) }

// SyncBelow is Sync for the offsets below one.
func (p *Partition) SyncBelow(offset int64) error { return p.flush(offset) }

func (p *Partition) flush(offset int64) error {
	p.mu.Lock()
	err, written := p.usable(), min(p.next, offset)
	if err == nil && p.watch != nil {
		err = p.name(logerr.ErrReadOnly)
	}
	if offset != none && p.durable.Load() >= written && !p.closed.Load() {
		err = nil // what a failed partition has on disk can still be consumed
	}
	if err == nil && p.durable.Load() < written {
		p.startUpkeep() // to save the recovery point
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	if offset == none && p.durable.Load() >= written {
		return p.checkAnchor() // there is nothing to sync, but it may all be gone
	}
	return p.syncTo(written)
}

// syncTo returns once all below offset is durable, by this sync or another's.
// That offset was written before any Close, which syncs it or fails.
func (p *Partition) syncTo(offset int64) error {
	if p.durable.Load() >= offset {
		return nil
	}
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	if p.durable.Load() >= offset {
		return nil
	}
	return p.sync(true)
}

// catchUp syncs the rolled segments, for an appender that has outrun upkeep.
func (p *Partition) catchUp() {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	_ = p.sync(false) // the append is in the page cache, as promised; the next one reports the failure
}

// sync makes the rolled segments durable, and with all the active one too. It
// needs syncMu, and takes the append lock only to look and to publish.
func (p *Partition) sync(all bool) error { return p.syncHolding(all, &p.mu) }

// unlocked stands in for a lock that the caller holds throughout.
type unlocked struct{}

func (unlocked) Lock()   {}
func (unlocked) Unlock() {}

func (p *Partition) syncHolding(all bool, appendLock sync.Locker) error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	appendLock.Lock()
	rolled, parent, writer := p.rolled, p.parent, p.writer
	if writer == nil {
		appendLock.Unlock()
		return p.checkAnchor()
	}
	target := sidefile.Point{Offset: p.active.Base, Segment: p.active.Base}
	all = all && p.next > max(p.point.Offset, p.active.Base)
	if all {
		target.Offset, target.Position = p.next, writer.Size()
	}
	p.parent = nil
	appendLock.Unlock()

	// A sync succeeds on a deleted file too. The check comes first because it is
	// cheaper while the processor's caches are warm.
	if err := p.checkAnchors(rolled); err != nil {
		if parent != nil {
			vfs.CloseQuietly(parent)
		}
		return err
	}
	if parent == nil && len(rolled) == 0 && !all {
		return nil
	}
	began := time.Now()
	if parent != nil {
		err := parent.Sync()
		vfs.CloseQuietly(parent)
		if err != nil {
			return p.fail(err)
		}
	}
	for _, r := range rolled {
		if err := r.writer.Sync(); err != nil {
			return p.fail(err)
		}
	}
	if all {
		if err := writer.Sync(); err != nil {
			return p.fail(err)
		}
	}
	p.syncs.add(time.Since(began))

	appendLock.Lock()
	// The removal of a failed write has a sync of its own, which may have been
	// the one to be told that our pages were lost.
	if failure := p.failure.Load(); failure != nil {
		appendLock.Unlock()
		return *failure
	}
	p.rolled = slices.Clone(p.rolled[len(rolled):])
	if target.Offset >= p.point.Offset && (all || target.Segment > p.point.Segment) {
		p.point = target
		p.end.Store(max(target.Offset, p.end.Load()))
		p.durable.Store(target.Offset)
	}
	appendLock.Unlock()
	p.wakeReaders()

	for _, r := range rolled {
		p.closeFile(r.writer)
		r.segment.Seal(r.seal)
	}
	return nil
}

// syncThrough moves the recovery point to offset at least, and into the segment
// with that base at least.
func (p *Partition) syncThrough(offset, base int64) error {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	for _, all := range []bool{false, true} {
		if p.point.Offset >= offset && p.point.Segment >= base {
			break
		}
		if err := p.sync(all); err != nil {
			return err
		}
	}
	return nil
}

// snapshot returns the state with the present recovery point. It needs syncMu.
func (p *Partition) snapshot() sidefile.State {
	state, _ := p.state.State()
	state.Recovery, state.Born = p.point, p.born.Load()
	if p.point.Position == 0 {
		state.Born = 0
	}
	state.Unended, state.Marks = p.txns.asOf(p.point.Offset)
	state.Marks = state.Below(p.point.Offset)
	return state
}

func (p *Partition) savedState() sidefile.State {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	state, _ := p.state.State()
	return state
}

// persist changes the state, so that files can be deleted on the strength of it.
func (p *Partition) persist(edit func(*sidefile.State)) error {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	if err := p.usable(); err != nil {
		return err
	}
	state := p.snapshot()
	edit(&state)
	return p.name(p.state.SaveTwice(state))
}

// saveState records the recovery point, if it has moved. It needs syncMu.
func (p *Partition) saveState() error {
	if saved, _ := p.state.State(); saved == p.snapshot() || p.failure.Load() != nil {
		return nil
	}
	return p.state.Save(p.snapshot())
}

// sealActive saves the active segment's indexes, if all of it is on disk, so
// that the next open need not rebuild them. It needs syncMu.
func (p *Partition) sealActive(closing bool) {
	p.mu.Lock()
	active := p.active
	if p.next != p.point.Offset || active.Limit() != 0 || !active.Indexed() || p.writer == nil && active.Attach() != nil {
		p.mu.Unlock()
		return
	}
	seal := active.Mark(p.next, p.arrival, closing)
	p.mu.Unlock()
	active.Seal(seal)
}
