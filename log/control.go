package log

// Pause durably pauses the group: until [Group.Resume], its consumers begin no more
// records, also after a restart. It does not wait for the handlers that are running, and
// their commits go through. [Config.RetainUntilConsumed] still keeps what the group has
// not finished. Pausing a paused group does nothing. A group that has never claimed a
// partition or been reset is [ErrNotFound]. [Store.DeleteGroup] forgets the pause.
func (g *Group) Pause() error { return g.explain(g.inner.SetPaused(true)) }

// Resume durably undoes [Group.Pause]. It does nothing to a group that is not paused, and
// one that is not stored is [ErrNotFound].
func (g *Group) Resume() error { return g.explain(g.inner.SetPaused(false)) }

// Paused reports whether the group is paused. A read-only store can tell too.
func (g *Group) Paused() (bool, error) {
	paused, err := g.inner.IsPaused()
	return paused, g.explain(err)
}

// RetryNow durably makes a waiting record due at once, whether or not a consumer is
// running. The record keeps its count of attempts. It must be among the Retries of
// [Group.Progress], or the error is [ErrNotFound].
func (g *Group) RetryNow(p *Partition, offset int64) error {
	if err := g.store.owns(p); err != nil {
		return g.explain(err)
	}
	return g.explain(g.inner.RetryNow(p.inner, offset))
}

// Discard durably finishes a waiting record for this group, with no further attempt
// and no dead letter, whether or not a consumer is running. An attempt that has already
// begun runs on, but its [Tx.Consume] is an [ErrConflict]. The record must be among the
// Retries of [Group.Progress], or the error is [ErrNotFound].
func (g *Group) Discard(p *Partition, offset int64) error {
	if err := g.store.owns(p); err != nil {
		return g.explain(err)
	}
	return g.explain(g.inner.Discard(p.inner, offset))
}

// Control is what has been asked of a claim's holder through its [Group]. All of it is
// stored already, so the holder has nothing to commit for it.
type Control struct {
	// Paused is whether the group is paused now.
	Paused bool

	// RetryNow and Discarded are the offsets given to [Group.RetryNow] and [Group.Discard]
	// since the last call of [Claim.Control], or else since the claim was taken. The holder
	// may have finished some of them meanwhile.
	RetryNow, Discarded []int64

	// Changed is closed when there is more to hear. The end of the claim does not close it.
	Changed <-chan struct{}
}

// Control returns what the holder is to obey, without I/O. Call it before the first
// record, and again whenever Changed is closed. Each offset is told to one call only.
func (c *Claim) Control() Control { return Control(c.held.Control()) }
