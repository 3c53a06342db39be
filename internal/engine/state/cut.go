package state

import (
	"fmt"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/log/logerr"
)

// Cut calls cut, which may cut off the end of p. Then it calls clamp, which takes
// the groups back to the new end and voids their claims. No claim is taken and no
// commit made meanwhile.
func (k *Keeper) Cut(p *partition.Partition, cut func(clamp func(end int64) error) error) error {
	return k.gateOf(p.ID().Topic).cut(p, func() error {
		return k.BetweenRounds(func() error { return k.cut(p, cut) })
	})
}

func (k *Keeper) cut(p *partition.Partition, cut func(clamp func(end int64) error) error) error {
	if err := k.Usable(); err != nil {
		return fmt.Errorf("%v: %w", p, err)
	}
	before := p.End()
	err := cut(func(end int64) error {
		k.voidClaims(p, end)
		return k.clamp(func(id sidefile.Identity) (int64, bool) {
			if id == p.ID() {
				return end, true
			}
			return farthest, true
		})
	})
	if end := p.End(); err != nil && end < before {
		// Readers see the cut, and the partition has failed. It takes no appends
		// until the next open, which stores the same clamp.
		k.voidClaims(p, end)
		_ = k.Look(func(t *Table) { t.clamp(p.ID(), end) }) // a state that is unusable shows nothing
	}
	return err
}

// voidClaims also wakes those who wait for an end that is no more.
func (k *Keeper) voidClaims(p *partition.Partition, end int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for at, c := range k.claims {
		if at.Identity == p.ID() {
			c.void = fmt.Errorf("%w: %v was cut at offset %d after the group had claimed it", logerr.ErrTruncated, p, end)
		}
	}
	k.wake()
}
