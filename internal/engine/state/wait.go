package state

import (
	"context"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/view"
)

// Wait returns once a group has committed an offset in a partition. For
// view.Newest that is the present end, or what a truncation leaves of it.
func (k *Keeper) Wait(ctx context.Context, group string, p *partition.Writable, offset int64) error {
	toEnd := offset == view.Newest
	if toEnd {
		_, offset = p.Bounds()
	}
	for {
		var changed <-chan struct{}
		err := k.View(func(t *Table) {
			if toEnd {
				offset = min(offset, p.End())
			}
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
			return closed(p)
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
