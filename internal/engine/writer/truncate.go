package writer

import (
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/txn"
)

// Paused is a writer whose log is all on disk, and which neither appends nor syncs. It
// is valid during one call of [Writer.Pause].
type Paused struct{ w *Writer }

// Pause syncs the log, and calls do while appends wait. Readers go on.
func (w *Writer) Pause(do func(Paused) error) error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.gate.check(); err != nil {
		return err
	}
	if err := w.syncPaused(); err != nil {
		return err
	}
	return do(Paused{w})
}

// Next returns the offset that the next record gets.
func (p Paused) Next() int64 { return p.w.log.next }

// TakeSequences returns the table of sequences, or nil, and stops keeping it.
func (p Paused) TakeSequences() *txn.Sequences {
	s := p.w.log.sequences
	p.w.log.sequences = nil
	return s
}

// SaveState makes the state durable as it is.
func (p Paused) SaveState() error { return p.w.checkpoint.saveTwice(p.w.checkpoint.state()) }

// Truncate gives the log the bounds start and next, whose files have been prepared in the
// directory of source. Saving the state commits the change, and the rest is recovery, as
// it would be after a crash. It calls then before anything more can be appended. Any
// error fails the partition.
func (p Paused) Truncate(source recovery.Source, start, next int64, then func() error) error {
	err := p.commit(start, next)
	if err == nil {
		err = p.recover(source, start, next)
	}
	if err == nil {
		err = then()
	}
	if err != nil {
		return p.w.gate.fail(err)
	}
	return nil
}

func (p Paused) commit(start, next int64) error {
	w := p.w
	state := truncatedState(w.checkpoint.state(), start, next)
	// The active segment is about to be deleted or replaced.
	if err := w.gate.anchorOnDir(); err != nil {
		return err
	}
	if err := w.checkpoint.file.Save(state); err != nil {
		return err
	}
	w.log.closeFiles()
	w.truncations.Store(state.Truncations)
	w.mirroredBelow.Store(state.Broker.MirroredBelow)
	return nil
}

// truncatedState returns the state of a log that has been given those bounds, and ends
// with an empty segment.
func truncatedState(state sidefile.State, start, next int64) sidefile.State {
	if first, _ := state.FirstOpenTxn.Offset(); first >= next || start == next {
		state.FirstOpenTxn = 0
	}
	if state.ForeignBelow != txn.MaxOffset {
		state.ForeignBelow = min(state.ForeignBelow, next)
	}
	state.BatchBounds, state.Broker = state.Below(next), state.Broker.Below(next)
	if start == next {
		state.Broker.MirroredBelow = 0 // an empty log takes any source
	}
	state.Start, state.Recovery = start, sidefile.Point{Offset: next, Segment: next}
	state.GapsBelow, state.Cleaned, state.FirstAppendTime = min(state.GapsBelow, next), min(state.Cleaned, next), 0
	state.Repacked, state.Purged = min(state.Repacked, next), min(state.Purged, next)
	state.Truncations, state.TruncatedTo = state.Truncations+1, next
	return state
}

func (p Paused) recover(source recovery.Source, start, next int64) error {
	w := p.w
	plan, err := recovery.Survey(source)
	if err != nil {
		return err
	}
	// Readers move to the new files before those are renamed.
	plan.Durable, plan.StateFile = next, w.checkpoint.file
	w.view.AdoptTruncated(plan, next)
	w.txns.Truncate(next, start == next)
	w.view.ShowTransactions(w.txns)

	list := w.view.Segments()
	w.log.active, w.log.next, w.log.mustRoll, w.log.arrival = list[len(list)-1], next, false, 0
	w.checkpoint.point, w.log.journaled = plan.End, journaled{}
	w.firstAppendTime.Store(0)
	if err := segfile.Renaming(list[max(len(list)-2, 0):], func() error { return plan.Apply(nil) }); err != nil {
		return err
	}
	if err := w.gate.anchorOnActive(w.log.active); err != nil {
		return err
	}
	return p.SaveState()
}
