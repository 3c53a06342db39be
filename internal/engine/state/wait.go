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
	k.stored.watch(at, changed)
	defer k.stored.unwatch(at, changed)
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

func (s *storedTable) watch(at place, changed chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[at] == nil {
		s.watchers[at] = map[chan struct{}]struct{}{}
	}
	s.watchers[at][changed] = struct{}{}
}

func (s *storedTable) unwatch(at place, changed chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watchers[at], changed)
	if len(s.watchers[at]) == 0 {
		delete(s.watchers, at)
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

func (w watchers) wakeAll() {
	for at := range w {
		w.wake(at)
	}
}

// wakeWatchers has all who wait look again.
func (s *storedTable) wakeWatchers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers.wakeAll()
}
