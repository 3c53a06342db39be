package state

import (
	"fmt"

	"github.com/furrow/furrow/internal/partition"
	"github.com/furrow/furrow/log/logerr"
)

var errClaimed = fmt.Errorf("%w: a member of the group is consuming", logerr.ErrConflict)

// Claim is the sole right to move a group's progress in a partition. It is safe
// for concurrent use.
type Claim struct {
	place
	keeper    *Keeper
	partition *partition.Partition
	void      error // why it no longer holds; guarded by the keeper's mu
}

// Claim claims a partition for a group.
func (k *Keeper) Claim(group string, p *partition.Partition) (c *Claim, err error) {
	at := place{group, p.ID()}
	err = k.Look(func(*Table) {
		if k.claims[at] == nil {
			c = k.hold(at, p)
		}
	})
	if err == nil && c == nil {
		err = fmt.Errorf("%v: %w", p, errClaimed)
	}
	return c, err
}

// hold needs mu.
func (k *Keeper) hold(at place, p *partition.Partition) *Claim {
	k.claims[at] = &Claim{place: at, keeper: k, partition: p}
	return k.claims[at]
}

// Progress returns what is stored, if anything is.
func (c *Claim) Progress() (Progress, bool) {
	c.keeper.mu.Lock()
	defer c.keeper.mu.Unlock()
	return c.keeper.table.Progress(c.group, c.Identity)
}

// Err returns why the claim no longer holds, if that is so.
func (c *Claim) Err() error {
	c.keeper.mu.Lock()
	defer c.keeper.mu.Unlock()
	return c.void
}

// Release gives the claim up. It first waits for the round under way, so that the
// next claim sees all that this one has committed.
func (c *Claim) Release() {
	c.keeper.rounds.RLock()
	defer c.keeper.rounds.RUnlock()
	c.release()
}

func (c *Claim) release() {
	k := c.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	if c.void = fmt.Errorf("%w: the claim has been released", logerr.ErrClosed); k.claims[c.place] == c {
		delete(k.claims, c.place)
	}
}
