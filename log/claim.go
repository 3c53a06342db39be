package log

import (
	"cmp"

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
// is new to it, the group is durably put at the start.
func (g *Group) Claim(partitions ...*Partition) (claims []*Claim, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var first state.Txn
	for i := 0; i < len(partitions) && err == nil; i++ {
		var held *state.Claim
		if held, err = g.claim(partitions[i]); err != nil {
			break
		}
		claims = append(claims, &Claim{g, held})
		if _, known := held.Progress(); !known {
			start, _ := partitions[i].Bounds()
			first.Moves = append(first.Moves, state.Move{Claim: held, Progress: state.Progress{Offset: start}})
		}
	}
	if err == nil && len(first.Moves) > 0 {
		err = g.store.commit(&first)
	}
	if err != nil {
		for _, c := range claims {
			c.Release()
		}
		return nil, g.explain(err)
	}
	return claims, nil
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
