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
	at, changed := place{group, p.ID()}, make(chan struct{}, 1)
	k.watch(at, changed)
	defer k.unwatch(at, changed)
	for {
		var reached bool
		err := k.View(func(t *Table) {
			if toEnd {
				offset = min(offset, p.End())
			}
			stored, _ := t.entry(at)
			reached = stored.offset >= offset
		})
		if reached || err != nil {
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

// watchers is the channels of those who wait for a place, so that a commit wakes no others.
type watchers map[place]map[chan struct{}]struct{}

func (k *Keeper) watch(at place, changed chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.watchers[at] == nil {
		k.watchers[at] = map[chan struct{}]struct{}{}
	}
	k.watchers[at][changed] = struct{}{}
}

func (k *Keeper) unwatch(at place, changed chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.watchers[at], changed)
	if len(k.watchers[at]) == 0 {
		delete(k.watchers, at)
	}
}

func (w watchers) wake(at place) {
	for changed := range w[at] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// wake wakes all who wait. It needs mu.
func (k *Keeper) wake() {
	for at := range k.watchers {
		k.watchers.wake(at)
	}
}
