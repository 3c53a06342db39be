package log

import (
	"cmp"
	"slices"

	"github.com/furrow/furrow/internal/state"
)

// Claim is the sole right to commit a group's progress in one partition. Package
// consumer takes and commits claims; use them directly only to build something
// like it. A Claim is safe for concurrent use.
type Claim struct {
	group *Group
	held  *state.Claim
}

// Claim claims all of the partitions or none, and returns the claims in the same
// order. It fails with [ErrConflict] if one is claimed already. In a partition that
// is new to it, the group is durably put where [Store.Group] says.
func (g *Group) Claim(partitions ...*Partition) (claims []*Claim, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var first []state.Move
	var fresh []*Partition
	for i := 0; i < len(partitions) && err == nil; i++ {
		var held *state.Claim
		if held, err = g.claim(partitions[i]); err != nil {
			break
		}
		claims = append(claims, &Claim{g, held})
		if _, known := held.Progress(); !known {
			first, fresh = append(first, state.Move{Claim: held}), append(fresh, partitions[i])
		}
	}
	if err == nil && len(first) > 0 {
		err = g.enter(first, fresh)
	}
	if err != nil {
		for _, c := range claims {
			c.Release()
		}
		return nil, g.explain(err)
	}
	return claims, nil
}

// enter commits a move in each of the partitions. In a topic that is new to the
// group, the same commit puts it at the start of every partition. So one that it
// knows nothing of was added later, and the group is owed all its records, even if
// they are gone by then. It needs mu.
func (g *Group) enter(moves []state.Move, partitions []*Partition) error {
	held, topics := map[*Partition]*state.Claim{}, map[[16]byte]bool{}
	for i, p := range partitions {
		held[p], topics[p.engine.ID().Topic] = moves[i].Claim, true
	}
	all := g.store.Topics()
	err := g.store.lookAtState(func(table *state.Table) {
		all = slices.DeleteFunc(all, func(t *Topic) bool { return !topics[t.id] || slices.Contains(table.Groups(t.id), g.name) })
	})
	if err != nil {
		return err
	}
	var starts []state.Move
	for _, p := range partitionsOf(all) {
		c := held[p]
		if c == nil {
			if c, err = g.claim(p); err != nil {
				return err
			}
			defer c.Release()
		}
		start, _ := p.Bounds()
		starts = append(starts, state.Move{Claim: c, Progress: state.Progress{Offset: start}})
	}
	return g.store.commit(&state.Txn{Moves: append(starts, moves...)})
}

func (g *Group) claim(p *Partition) (*state.Claim, error) {
	if err := g.store.owns(p); err != nil || g.store.keeper == nil {
		return nil, cmp.Or(err, ErrReadOnly)
	}
	return g.store.keeper.Claim(g.name, p.engine)
}

// Progress returns what is stored now, with what transactions have consumed.
func (c *Claim) Progress() Progress {
	stored, _ := c.held.Progress()
	return progressOf(stored)
}

// Commit durably adds p to what is stored: the offset only rises, what is finished
// stays finished, and a retry replaces the one for the same offset. The records that
// p speaks of are synced first. Concurrent commits share their syncs, and work on a
// full disk for as long as the store's reserve lasts.
//
// If the partition's end has been cut since it was claimed, the error is
// [ErrTruncated]: release the claim, take a new one, and go on from its Progress.
func (c *Claim) Commit(p Progress) error {
	stored, err := p.stored()
	if err != nil {
		return c.group.explain(err)
	}
	return c.group.store.commit(&state.Txn{Moves: []state.Move{{Claim: c.held, Progress: stored}}})
}

// Err returns nil while the claim holds, [ErrTruncated] once a cut has voided it, and
// [ErrClosed] once it is released.
func (c *Claim) Err() error { return c.group.explain(c.held.Err()) }

// Release gives the claim up, after which commits with it fail with [ErrClosed]. A
// second Release does nothing.
func (c *Claim) Release() { c.held.Release() }
