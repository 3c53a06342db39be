package writer

import (
	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/engine/txn"
)

// Sync makes all that was appended before the call durable.
func (w *Writer) Sync() error {
	if err := w.gate.check(); err != nil {
		return err
	}
	p := w.StartSync(txn.MaxOffset)
	if p.w == nil && p.err == nil {
		return w.gate.checkFiles() // there is nothing to sync, but it may all be gone
	}
	return p.Wait()
}

// StartSync begins to make the offsets below one durable. What a failed partition has on
// disk already is no error, so that it can still be consumed.
func (w *Writer) StartSync(offset int64) Pending {
	w.mu.Lock()
	defer w.mu.Unlock()
	offset = min(offset, w.log.next)
	if w.view.Durable() >= offset {
		return Pending{err: w.view.CheckOpen()}
	}
	if err := w.gate.check(); err != nil {
		return Pending{err: err}
	}
	w.log.startFlusher() // to save the recovery point
	return w.log.pending(offset)
}

// SyncWritten returns once all below offset is durable, by this sync or another's. The
// log must have reached that offset, so it works during Close too.
func (w *Writer) SyncWritten(offset int64) error {
	if w.view.Durable() >= offset {
		return nil
	}
	var p Pending
	w.locked(func() { p = w.log.pending(offset) })
	return p.Wait()
}

// Pending is a part of a log that is on its way to the disk.
type Pending struct {
	w      *Writer // nil if there is nothing to wait for
	err    error
	offset int64

	// If the journal has it, flush makes the log durable below reach.
	flush       journal.Flush
	reach       int64
	truncations int64
}

// pending is for the offsets below one, which have been written.
func (a *appender) pending(offset int64) Pending {
	if a.covered().Offset < offset {
		a.journalTail(nil)
	}
	p := Pending{w: a.owner, offset: offset}
	if j := a.journaled; j.flush != 0 && j.end.Offset >= offset {
		p.flush, p.reach, p.truncations = j.flush, j.end.Offset, a.truncations.Load()
		// That takes system calls, so in a crowd it is left to the flusher, once a second.
		if !a.env.Journal.IsCrowded() {
			p.err = a.checkFiles()
		}
	}
	return p
}

// checkFiles stands in for the checks that come with a sync of the segment.
func (a *appender) checkFiles() error {
	if err := a.gate.checkFiles(); err != nil || a.file == nil || a.file.IsParked() {
		return err
	}
	if err := a.file.CheckSize(); err != nil {
		return a.gate.fail(err)
	}
	return nil
}

// IsDone reports whether Wait has nothing to wait for.
func (p Pending) IsDone() bool { return p.w == nil || p.err != nil }

// Wait returns once the part is durable.
func (p Pending) Wait() error {
	if p.IsDone() {
		return p.err
	}
	w := p.w
	synced := p.flush != 0 && w.env.Journal.Wait(p.flush)
	if w.view.Durable() >= p.offset {
		return nil
	}
	if !synced {
		return w.syncInPlace(p.offset)
	}
	defer w.view.Wake()
	return w.showJournaled(p)
}
