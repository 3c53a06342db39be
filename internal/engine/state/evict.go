package state

import (
	"fmt"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
)

// voidedError is the end of a claim whose group has been moved. Its holder is to do what
// it does after a truncation: claim again, and go on from what is stored.
type voidedError struct{ partition *partition.Writable }

func (e voidedError) Error() string {
	return fmt.Sprintf("the group was reset in %v after it had claimed it", e.partition)
}

func (voidedError) Unwrap() error { return logerr.ErrTruncated }

// Evict voids the group's claim on p, if there is one, so that the group can be moved.
func (paused Paused) Evict(group string, p *partition.Writable) {
	k := paused.keeper
	if c, _ := k.claims.find(place{group, p.ID()}); c != nil {
		k.evict(c, voidedError{p})
	}
}

// Lend makes the group's present claim on p give way to the next who wants one.
func (k *Keeper) Lend(group string, p *partition.Writable) { k.claims.lend(place{group, p.ID()}) }

// Unclaimed returns an ErrConflict if the group has a claim on p, even one that would give way.
func (k *Keeper) Unclaimed(group string, p *partition.Writable) error {
	if k.claims.has(place{group, p.ID()}) {
		return fmt.Errorf("%v: %w", p, errClaimed)
	}
	return nil
}

// evict waits for the round under way, as Release does.
func (k *Keeper) evict(c *Claim, why error) {
	_ = k.BetweenRounds(func(txn.NoRound) error {
		k.claims.evict(c, why)
		return nil
	})
}
