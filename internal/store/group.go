package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/log/logerr"
)

// Group is a named reader of topics. The partitions given to its methods must be its
// store's. It is safe for concurrent use.
type Group struct {
	Name   string
	Handle Handle

	keeper  *state.Keeper // nil when read-only
	topics  *Registry
	commits *Commits

	// mu is held to claim, reset or delete, so that a claim waits for the other
	// two and does not fail. It comes before all other locks but the next.
	mu       sync.Mutex
	reserved bool // there is a Reservation; guarded by mu
	holds    int  // calls of Hold that are not released; guarded by mu

	borrowing sync.Mutex // held by Borrow
}

// Progress returns what the group has committed in a partition, or ErrNotFound.
func (g *Group) Progress(p *Partition) (stored state.Progress, err error) {
	var found bool
	err = g.commits.view(func(table *state.Table) { stored, found = table.Progress(g.Name, p.Engine.ID()) })
	if err == nil && !found {
		err = fmt.Errorf("%v: %w", p.Engine, logerr.ErrNotFound)
	}
	if err != nil || g.keeper != nil {
		return stored, err
	}
	// A crash may have left the group beyond the end, until a writable open takes it back.
	if p.Engine.CheckNews() != nil {
		return stored, nil // the end is not known
	}
	return stored.Below(p.Engine.End()), nil
}

// Wait returns once the group has committed all below an offset.
func (g *Group) Wait(ctx context.Context, p *Partition, offset int64) error {
	if g.keeper == nil {
		return logerr.ErrReadOnly
	}
	return g.keeper.Wait(ctx, g.Name, p.writable, offset)
}

// Delete durably forgets all of the group's progress.
func (g *Group) Delete() error {
	if g.keeper == nil {
		return logerr.ErrReadOnly
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reserved {
		return errReserved
	}
	var topics [][16]byte
	if err := g.keeper.View(func(table *state.Table) { topics = table.Topics(g.Name) }); err != nil {
		return err
	}
	if err := g.keeper.DeleteGroup(g.Name); err != nil {
		return err
	}
	for _, p := range g.partitionsIn(topics) {
		p.Cleaner.Jobs.Consumed()
	}
	return nil
}

// partitionsIn passes over the topics that have been deleted.
func (g *Group) partitionsIn(topics [][16]byte) []*partition.Writable {
	return writables(partitionsOf(g.topics.withIDs(topics)))
}

func writables(partitions []*Partition) []*partition.Writable {
	all := make([]*partition.Writable, len(partitions))
	for i, p := range partitions {
		all[i] = p.writable
	}
	return all
}

// Claim claims all of the partitions or none, and returns the claims in the same order.
func (g *Group) Claim(partitions []*Partition) (claims []*state.Claim, err error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	err = g.pauseRemovals(partitions, func(paused pausedGroup) error {
		if g.reserved {
			return errReserved
		}
		claims, err = paused.claimAll(partitions)
		return err
	})
	return claims, err
}

// Reset durably moves the group to the offset that choose picks within the bounds.
func (g *Group) Reset(p *Partition, choose func(start, end int64) (int64, error)) error {
	return g.pauseRemovals([]*Partition{p}, func(paused pausedGroup) error {
		if g.reserved {
			return errReserved
		}
		return paused.reset(p, choose)
	})
}

// ResetRunning is Reset to an offset, whether or not the partition is claimed. The claim
// is voided as by a truncation, and the next one waits until the group has been moved.
func (g *Group) ResetRunning(p *Partition, offset int64) error {
	return g.pauseRemovals([]*Partition{p}, func(paused pausedGroup) error {
		start, end := p.boundsAfterRemoval()
		if offset < start || offset > end {
			return &logerr.RangeError{Topic: p.Topic, Partition: p.ID, Offset: offset, Start: start, End: end}
		}
		paused.paused.Evict(g.Name, p.writable)
		return paused.reset(p, func(_, _ int64) (int64, error) { return offset, nil })
	})
}

// Borrow calls claim, which is to claim the partitions. Those claims give way to any
// later ones but a borrower's, so that a command never makes the program's members fail.
func (g *Group) Borrow(partitions []*Partition, claim func() error) error {
	if g.keeper == nil {
		return logerr.ErrReadOnly
	}
	g.borrowing.Lock()
	defer g.borrowing.Unlock()
	for _, p := range partitions {
		if err := g.keeper.Unclaimed(g.Name, p.writable); err != nil {
			return fmt.Errorf("group %q: %w", g.Name, err)
		}
	}
	if err := claim(); err != nil {
		return err
	}
	for _, p := range partitions {
		g.keeper.Lend(g.Name, p.writable)
	}
	return nil
}

// pauseRemovals calls do with mu held, while the partitions' topics are neither truncated
// nor lose records for being consumed. So the bounds that do gets from
// boundsAfterRemoval still hold when it has stored the group's place.
func (g *Group) pauseRemovals(partitions []*Partition, do func(pausedGroup) error) error {
	if g.keeper == nil {
		return logerr.ErrReadOnly
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.keeper.PauseRemovals(writables(partitions), g.partitionsIn, func(paused state.Paused) error {
		return do(pausedGroup{g, paused})
	})
}

func topicIDs(partitions []*Partition) (ids [][16]byte) {
	for _, p := range partitions {
		ids = append(ids, p.Engine.ID().Topic)
	}
	return ids
}

// pausedGroup has the methods that are safe only within pauseRemovals.
type pausedGroup struct {
	*Group
	paused state.Paused
}

func (g pausedGroup) claim(p *Partition) (*state.Claim, error) {
	return g.paused.Claim(g.Name, p.writable)
}

func (g pausedGroup) reset(p *Partition, choose func(start, end int64) (int64, error)) error {
	c, err := g.claim(p)
	if err != nil {
		return err
	}
	defer c.Release()
	offset, err := choose(p.boundsAfterRemoval())
	if err != nil {
		return err
	}
	move := state.Move{Claim: c, Progress: state.Progress{Offset: offset}, How: state.Replace}
	return g.join(map[*Partition]*state.Claim{p: c}, state.Label{}, []state.Move{move})
}

func (g pausedGroup) claimAll(partitions []*Partition) ([]*state.Claim, error) {
	claims, err := g.claimEach(partitions)
	if err != nil {
		return nil, err
	}
	var firstMoves []state.Move
	held := map[*Partition]*state.Claim{}
	for i, c := range claims {
		held[partitions[i]] = c
		switch at, stored := c.Position(); {
		case !stored:
			firstMoves = append(firstMoves, state.Move{Claim: c})
		case at.Uncommitted: // Kafka's clients are to go on from where this holder begins
			firstMoves = append(firstMoves, state.Move{Claim: c, Progress: state.Progress{Offset: at.Offset}, How: state.Set})
		}
	}
	if len(firstMoves) == 0 {
		return claims, nil
	}
	if err := g.join(held, state.Label{}, firstMoves); err != nil {
		g.keeper.Release(claims...)
		return nil, err
	}
	return claims, nil
}

// claimEach claims all of the partitions or none, and stores nothing.
func (g pausedGroup) claimEach(partitions []*Partition) ([]*state.Claim, error) {
	var claims []*state.Claim
	for _, p := range partitions {
		c, err := g.claim(p)
		if err != nil {
			g.keeper.Release(claims...)
			return nil, err
		}
		claims = append(claims, c)
	}
	return claims, nil
}

// join commits moves in partitions that are held. In each of their topics that is new to the
// group, the same commit first puts it at the start of every partition, with that label. So one
// that it knows nothing of was added later, and the group has yet to read all its records, even if
// they are gone by then.
func (g pausedGroup) join(held map[*Partition]*state.Claim, label state.Label, moves []state.Move) error {
	fresh := g.topics.withIDs(topicIDs(slices.Collect(maps.Keys(held))))
	err := g.commits.view(func(table *state.Table) {
		fresh = slices.DeleteFunc(fresh, func(t *Topic) bool { return table.Reads(g.Name, t.ID) })
	})
	if err != nil {
		return err
	}
	var starts []state.Move
	var others []*state.Claim
	defer func() { g.keeper.Release(others...) }()
	for _, p := range partitionsOf(fresh) {
		c := held[p]
		if c == nil {
			c, err = g.claim(p)
			if err != nil {
				return err
			}
			others = append(others, c)
		}
		start, _ := p.boundsAfterRemoval()
		starts = append(starts, state.Move{Claim: c, Progress: state.Progress{Offset: start}, How: state.Set, Label: label})
	}
	if len(starts)+len(moves) == 0 {
		return nil
	}
	return g.commits.Commit(&state.Txn{Moves: append(starts, moves...)})
}
