package state

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
)

var errClaimed = fmt.Errorf("%w: a member of the group is consuming", logerr.ErrConflict)

// Claim is the sole right to move a group's progress in a partition. It is safe
// for concurrent use.
type Claim struct {
	place
	keeper    *Keeper
	partition *partition.Writable
	gate      *gate
	revoked   error // why it no longer holds; guarded by the claimSet's mu
	lent      bool  // it gives way to the next claim; guarded likewise
	inbox     inbox
}

// Claim claims a partition for a group. Its topic must be among the paused ones, or the
// claim could show the progress from before a truncation.
func (paused Paused) Claim(group string, p *partition.Writable) (c *Claim, err error) {
	if err := closed(p); err != nil {
		return nil, err
	}
	k, at, gate := paused.keeper, place{group, p.ID()}, paused.gates[p.ID().Topic]
	if gate == nil {
		return nil, fmt.Errorf("%v: %w: removals are not paused in its topic", p, logerr.ErrInvalid)
	}
	if held, lent := k.claims.find(at); lent {
		k.evict(held, fmt.Errorf("%v: %w", p, errClaimed))
	}
	err = k.View(func(*Table) {
		if !k.claims.has(at) {
			c = k.claims.add(&Claim{place: at, keeper: k, partition: p, gate: gate})
		}
	})
	if err == nil && c == nil {
		err = fmt.Errorf("%v: %w", p, errClaimed)
	}
	return c, err
}

// closed returns an error if p's topic has been deleted, or its store closed.
func closed(p *partition.Writable) error {
	select {
	case <-p.Closing():
		return fmt.Errorf("%v: %w", p, logerr.ErrClosed)
	default:
		return nil
	}
}

// Position returns the group's position in the partition, if it has any progress there.
func (c *Claim) Position() (at Position, stored bool) {
	c.keeper.stored.withEntry(c.place, func(e *entry, exists bool) { at, stored = Position{e.offset, e.label}, exists })
	return at, stored
}

// Finished reports whether all offsets of a range are stored as finished.
func (c *Claim) Finished(r Range) (finished bool) {
	c.keeper.stored.withEntry(c.place, func(stored *entry, _ bool) { finished = stored.covers(r) })
	return finished
}

// Progress returns a copy of what is stored.
func (c *Claim) Progress() (progress Progress) {
	c.keeper.stored.withEntry(c.place, func(stored *entry, _ bool) { progress = stored.progress() })
	return progress
}

// Note returns a copy of the stored note.
func (c *Claim) Note() (note []byte) {
	c.keeper.stored.withEntry(c.place, func(stored *entry, _ bool) { note = bytes.Clone(stored.note) })
	return note
}

// Err returns why the claim no longer holds, if that is so. It waits for a truncation that
// is under way, since readers see that before the claims are voided.
func (c *Claim) Err() error {
	c.gate.awaitTruncation(c.partition)
	if err := c.keeper.claims.whyRevoked(c); err != nil {
		return err
	}
	return closed(c.partition)
}

// Release gives the claim up. It first waits for the round under way, so that the
// next claim sees all that this one has committed.
func (c *Claim) Release() { c.keeper.Release(c) }

// Release is [Claim.Release] for any number of claims, and waits only once.
func (k *Keeper) Release(claims ...*Claim) {
	if len(claims) == 0 {
		return
	}
	_ = k.BetweenRounds(func(txn.NoRound) error {
		for _, c := range claims {
			k.claims.release(c)
		}
		return nil
	})
}

// CheckIdle returns an ErrConflict if the group has a claim that would not give way.
func (k *Keeper) CheckIdle(group string) error {
	isHeld := func(at place) bool {
		c, lent := k.claims.find(at)
		return c != nil && !lent
	}
	var held bool
	err := k.View(func(t *Table) { held = slices.ContainsFunc(t.placesOf(group), isHeld) })
	if held {
		return errClaimed
	}
	return err
}
