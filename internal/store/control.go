package store

import "github.com/furrow/furrow/internal/engine/state"

// IsPaused reports whether the group is stored as paused.
func (g *Group) IsPaused() (paused bool, err error) {
	err = g.commits.view(func(table *state.Table) { paused = table.IsPaused(g.Name) })
	return paused, err
}

// SetPaused durably pauses or resumes the group.
func (g *Group) SetPaused(paused bool) error {
	return g.commits.control(func() error { return g.keeper.SetPaused(g.Name, paused) })
}

// RetryNow durably makes a waiting record due.
func (g *Group) RetryNow(p *Partition, offset int64) error {
	return g.commits.control(func() error { return g.keeper.RetryNow(g.Name, p.writable, offset) })
}

// Discard durably finishes a waiting record.
func (g *Group) Discard(p *Partition, offset int64) error {
	return g.commits.control(func() error { return g.keeper.Discard(g.Name, p.writable, offset) })
}

// control changes a stored group. It makes room in a full store, as a commit does.
func (c *Commits) control(change func() error) error {
	if err := c.Usable(); err != nil {
		return err
	}
	return c.space.Retry(change(), new(state.Txn).Room, change)
}
