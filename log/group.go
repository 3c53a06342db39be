package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/furrow/furrow/internal/engine/state"
)

// Group is a named reader of topics, whose [Progress] the store keeps. Package
// consumer shares a group's partitions among members and commits for them; these
// methods are for looking after it. It is safe for concurrent use.
type Group struct {
	store *Store
	name  string

	// mu is held to claim, reset or delete, so that a claim waits for the other
	// two and does not fail. It comes before the store's locks.
	mu sync.Mutex
}

// Group returns the group of that name, which has 1 to 255 bytes of UTF-8. A group
// is stored once it has claimed a partition or been reset in one. That puts it at
// the start of all that topic's partitions, and at offset 0 of those added later.
func (s *Store) Group(name string) (*Group, error) {
	const longestName = 255
	if name == "" || len(name) > longestName || !utf8.ValidString(name) {
		return nil, fmt.Errorf("%w: group name %q must have 1 to %d bytes of UTF-8", ErrInvalid, name, longestName)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	g := cmp.Or(s.groups[name], &Group{store: s, name: name})
	if s.closed {
		return nil, g.explain(ErrClosed)
	}
	s.groups[name] = g
	return g, nil
}

// Groups returns the stored groups in the order of their names.
func (s *Store) Groups() ([]*Group, error) {
	var names []string
	topics := s.Topics()
	err := s.lookAtState(func(table *state.Table) {
		for _, t := range topics {
			names = append(names, table.Groups(t.id)...)
		}
	})
	slices.Sort(names)
	var groups []*Group
	for _, name := range slices.Compact(names) {
		g, failure := s.Group(name)
		groups, err = append(groups, g), cmp.Or(err, failure)
	}
	if err != nil {
		return nil, fmt.Errorf("list groups: %w", err)
	}
	return groups, nil
}

// DeleteGroup durably forgets all of a group's progress. It fails with
// [ErrNotFound] if there is none, and with [ErrConflict] while a partition is
// claimed.
func (s *Store) DeleteGroup(name string) error {
	g, err := s.Group(name)
	if err != nil {
		return err
	}
	if s.keeper == nil {
		return g.explain(ErrReadOnly)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := s.keeper.DeleteGroup(name); err != nil {
		return g.explain(err)
	}
	for _, p := range partitionsOf(s.Topics()) {
		p.engine.Consumed()
	}
	return nil
}

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

func (g *Group) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("group %q: %w", g.name, err)
}

// Progress returns what the group has committed in a partition, or [ErrNotFound].
func (g *Group) Progress(p *Partition) (Progress, error) {
	var stored state.Progress
	var found bool
	err := g.store.owns(p)
	if err == nil {
		err = g.store.lookAtState(func(table *state.Table) { stored, found = table.Progress(g.name, p.engine.ID()) })
	}
	if err == nil && !found {
		err = fmt.Errorf("%v: %w", p.engine, ErrNotFound)
	}
	return progressOf(stored), g.explain(err)
}

// Wait returns once the group has committed all below an offset, or with ctx's error.
// [Newest] means the end as it is now, or a lower one if that is cut meanwhile. A writer
// can thus wait to read its own writes in what the group derives from them.
// In a read-only store it is [ErrReadOnly].
func (g *Group) Wait(ctx context.Context, p *Partition, offset int64) error {
	if err := g.store.owns(p); err != nil || g.store.keeper == nil {
		return g.explain(cmp.Or(err, ErrReadOnly))
	}
	return g.explain(g.store.keeper.Wait(ctx, g.name, p.engine, offset))
}

// Reset durably makes the group go on from an offset, [Oldest] or [Newest], and
// forgets what it has finished beyond. It fails with [ErrOutOfRange] outside the
// bounds, and with [ErrConflict] while the partition is claimed. Once it has succeeded,
// [Config.RetainUntilConsumed] keeps the records from that offset on.
func (g *Group) Reset(p *Partition, offset int64) error {
	return g.reset(p, func(start, end int64) (int64, error) {
		switch {
		case offset == Oldest:
			return start, nil
		case offset == Newest:
			return end, nil
		case offset < start || offset > end:
			return 0, &RangeError{Topic: p.topic, Partition: p.id, Offset: offset, Start: start, End: end}
		}
		return offset, nil
	})
}

// ResetToTime is [Group.Reset] to the first record whose Time is t or later, or to
// the end if there is none.
func (g *Group) ResetToTime(p *Partition, t time.Time) error {
	return g.reset(p, func(_, end int64) (int64, error) {
		offset, err := p.OffsetAt(t)
		if errors.Is(err, ErrNotFound) {
			return end, nil
		}
		return min(offset, end), err
	})
}

// reset moves the group to the offset that choose picks within the bounds.
func (g *Group) reset(p *Partition, choose func(start, end int64) (int64, error)) error {
	return g.explain(g.pauseRemovals([]*Partition{p}, func() error {
		c, err := g.claim(p)
		if err != nil {
			return err
		}
		defer c.Release()
		offset, err := choose(p.engine.BoundsAfterRemoval())
		if err != nil {
			return err
		}
		move := state.Move{Claim: c, Progress: state.Progress{Offset: offset}, How: state.Replace}
		return g.enter([]state.Move{move}, []*Partition{p})
	}))
}

func (s *Store) owns(p *Partition) error {
	if p == nil || p.store != s {
		return fmt.Errorf("%w: the partition is nil, or another store's", ErrInvalid)
	}
	return nil
}
