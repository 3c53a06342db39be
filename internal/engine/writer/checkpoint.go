package writer

import "github.com/furrow/furrow/internal/disk/sidefile"

// checkpoint is the recovery point and the state file. The sync lock guards it.
type checkpoint struct {
	*shared
	point sidefile.Point // all before it is on disk, in the segments themselves
	file  *sidefile.StateFile
}

func (c *checkpoint) saved() sidefile.State {
	state, _ := c.file.State()
	return state
}

// state returns what is saved, with the present recovery point.
func (c *checkpoint) state() sidefile.State {
	state := c.saved()
	state.Recovery, state.FirstAppendTime = c.point, 0
	if c.point.Position > 0 {
		state.FirstAppendTime = c.firstAppendTime.Load()
	}
	state.FirstOpenTxn = c.txns.FirstOpenAt(c.point.Offset)
	state.Broker.MirroredBelow = c.mirroredBelow.Load()
	state.BatchBounds = c.txns.Marks().Below(c.point.Offset)
	return state
}

// saveIfMoved records the recovery point.
func (c *checkpoint) saveIfMoved() error {
	state := c.state()
	if state == c.saved() || c.gate.failed() != nil {
		return nil
	}
	return c.dir.Name(c.file.Save(state))
}

func (c *checkpoint) saveTwice(state sidefile.State) error {
	return c.dir.Name(c.file.SaveTwice(state))
}

// SavedState returns what the state file says.
func (w *Writer) SavedState() sidefile.State {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	return w.checkpoint.saved()
}

// UpdateState durably changes the state, so that files can be deleted on the strength
// of it.
func (w *Writer) UpdateState(edit func(*sidefile.State)) error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	if err := w.gate.check(); err != nil {
		return err
	}
	state := w.checkpoint.state()
	edit(&state)
	return w.checkpoint.saveTwice(state)
}
