package state

import (
	"fmt"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
)

// Truncate truncates p, takes the groups back to its new end, and revokes their claims.
// No claim is taken and no commit made meanwhile.
func (k *Keeper) Truncate(p *partition.Writable, choose cleaner.Truncation) error {
	return k.gateOf(p).truncate(p, func() error {
		return k.BetweenRounds(func(noRound txn.NoRound) error { return k.truncate(noRound, p, choose) })
	})
}

func (k *Keeper) truncate(noRound txn.NoRound, p *partition.Writable, choose cleaner.Truncation) error {
	if err := k.Usable(); err != nil {
		return fmt.Errorf("%v: %w", p, err)
	}
	before := p.End()
	err := p.Cleaner.Truncate(noRound, choose, func(end int64) error {
		k.revokeClaims(p, end)
		return k.clamp(func(t *Table) entries { return t.inPartition(p.ID()) }, func(sidefile.Identity) (int64, bool) { return end, true })
	})
	if end := p.End(); err != nil && end < before {
		// Readers see the truncation, and the partition has failed. It takes no appends
		// until the next open, which stores the same clamp.
		k.revokeClaims(p, end)
		_ = k.View(func(t *Table) { t.clamp(p.ID(), end) }) // a state that is unusable shows nothing
	}
	return err
}

// revokeClaims also wakes those who wait for an end that is no more.
func (k *Keeper) revokeClaims(p *partition.Writable, end int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for at, c := range k.claims {
		if at.Identity == p.ID() {
			c.revoked = fmt.Errorf("%w: %v was truncated at offset %d after the group had claimed it", logerr.ErrTruncated, p, end)
		}
	}
	k.wake()
}
