package state

import (
	"context"
	"fmt"

	"github.com/furrow/furrow/internal/partition"
	"github.com/furrow/furrow/log/logerr"
)

// Wait returns once a group has committed an offset in a partition.
func (k *Keeper) Wait(ctx context.Context, group string, p *partition.Partition, offset int64) error {
	for {
		var changed <-chan struct{}
		err := k.Look(func(t *Table) {
			if stored, _ := t.Progress(group, p.ID()); stored.Offset < offset {
				if k.changed == nil {
					k.changed = make(chan struct{})
				}
				changed = k.changed
			}
		})
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-p.Closing():
			return fmt.Errorf("%v: %w", p, logerr.ErrClosed)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// wake needs mu.
func (k *Keeper) wake() {
	if k.changed != nil {
		close(k.changed)
		k.changed = nil
	}
}
