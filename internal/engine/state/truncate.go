package state

import (
	"fmt"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
)

// Truncate truncates p, takes the groups back to its new end, and revokes their claims.
// No claim is taken and no commit made meanwhile.
func (k *Keeper) Truncate(p *partition.Writable, choose cleaner.Truncation) error {
	return k.gates.of(p).truncate(p, func() error {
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
		return k.stored.clamp(func(t *Table) entries { return t.inPartition(p.ID()) }, func(sidefile.Identity) (int64, bool) { return end, true })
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
	k.claims.revokeTruncated(p, end)
	k.stored.wakeWatchers()
}
