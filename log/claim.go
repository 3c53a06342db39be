package log

import (
	"slices"

	"github.com/furrow/furrow/internal/engine/state"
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
// is new to it, the group is durably put where [Store.Group] says. It waits for a
// [Partition.TruncateAfter] or [Partition.Reset] that is under way in their topics.
func (g *Group) Claim(partitions ...*Partition) (claims []*Claim, err error) {
	err = g.pauseRemovals(partitions, func() error {
		claims, err = g.claimAll(partitions)
		return err
	})
	return claims, g.explain(err)
}

// pauseRemovals calls do with mu held, while the partitions' topics are neither cut
// nor lose records for being consumed. So the bounds that do gets from
// BoundsAfterRemoval still hold when it has stored the group's place.
func (g *Group) pauseRemovals(partitions []*Partition, do func() error) error {
	if len(partitions) == 0 {
		return nil
	}
	var topics [][16]byte
	for _, p := range partitions {
		if err := g.store.owns(p); err != nil {
			return err
		}
		topics = append(topics, p.engine.ID().Topic)
	}
	if g.store.keeper == nil {
		return ErrReadOnly
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.store.keeper.PauseRemovals(topics, do)
	for _, p := range partitionsOf(g.store.topicsOf(partitions)) {
		p.engine.Consumed()
	}
	return err
}

// topicsOf returns the partitions' topics, but for those that have been deleted.
func (s *Store) topicsOf(partitions []*Partition) []*Topic {
	ids := map[[16]byte]bool{}
	for _, p := range partitions {
		ids[p.engine.ID().Topic] = true
	}
	return slices.DeleteFunc(s.Topics(), func(t *Topic) bool { return !ids[t.id] })
}

// claimAll needs pauseRemovals.
func (g *Group) claimAll(partitions []*Partition) (claims []*Claim, err error) {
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
		return nil, err
	}
	return claims, nil
}

// enter commits a move in each of the partitions. In a topic that is new to the
// group, the same commit puts it at the start of every partition. So one that it
// knows nothing of was added later, and the group is owed all its records, even if
// they are gone by then. It needs pauseRemovals.
func (g *Group) enter(moves []state.Move, partitions []*Partition) error {
	held := map[*Partition]*state.Claim{}
	for i, p := range partitions {
		held[p] = moves[i].Claim
	}
	all := g.store.topicsOf(partitions)
	err := g.store.lookAtState(func(table *state.Table) {
		all = slices.DeleteFunc(all, func(t *Topic) bool { return slices.Contains(table.Groups(t.id), g.name) })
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
		start, _ := p.engine.BoundsAfterRemoval()
		starts = append(starts, state.Move{Claim: c, Progress: state.Progress{Offset: start}})
	}
	return g.store.commit(&state.Txn{Moves: append(starts, moves...)})
}

func (g *Group) claim(p *Partition) (*state.Claim, error) {
	return g.store.keeper.Claim(g.name, p.engine)
}

// Progress returns what is stored now, with what transactions have consumed.
func (c *Claim) Progress() Progress {
	stored, _ := c.held.Progress()
	return progressOf(stored)
}

// Commit durably adds p to what is stored: the offset only rises, what is finished
// stays finished, and a retry replaces the one for the same offset. The records that
// p speaks of are synced first. Concurrent commits share their syncs, and work in a
// store that is full.
//
// An offset that is negative or beyond the end is [ErrOutOfRange], and so is a range
// that ends before it starts. A count of attempts that is negative or [math.MaxInt],
// or a time that Unix milliseconds cannot hold, is [ErrInvalid].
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
// [ErrClosed] once it is released, its topic deleted or the store closed. It waits for
// a cut of the partition that is under way, so it knows of any that a reader has seen.
func (c *Claim) Err() error { return c.group.explain(c.held.Err()) }

// Release gives the claim up, after which commits with it fail with [ErrClosed]. A
// second Release does nothing.
func (c *Claim) Release() { c.held.Release() }
