package log

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/furrow/furrow/internal/store"
)

// Group is a named reader of topics, whose [Progress] the store keeps. Package
// consumer shares a group's partitions among members and commits for them; these
// methods are for looking after it. It is safe for concurrent use.
type Group struct {
	store *Store
	inner *store.Group
}

// Group returns the group of that name, which has 1 to 255 bytes of UTF-8. A group
// is stored once it has claimed a partition or been reset in one. That puts it at
// the start of all that topic's partitions, and at offset 0 of those added later.
func (s *Store) Group(name string) (*Group, error) {
	const maxNameBytes = 255
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) {
		return nil, fmt.Errorf("%w: group name %q must have 1 to %d bytes of UTF-8", ErrInvalid, name, maxNameBytes)
	}
	g, err := s.inner.Groups.Get(name)
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", name, err)
	}
	return store.Public(&g.Handle, func() *Group { return &Group{store: s, inner: g} }), nil
}

// Groups returns the stored groups in the order of their names.
func (s *Store) Groups() ([]*Group, error) {
	names, err := s.inner.Groups.Names()
	if err != nil {
		return nil, fmt.Errorf("list groups: %w", err)
	}
	var groups []*Group
	for _, name := range names {
		g, err := s.Group(name)
		if err != nil {
			return nil, fmt.Errorf("list groups: %w", err)
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// DeleteGroup durably forgets all of a group's progress. It fails with
// [ErrNotFound] if there is none, and with [ErrConflict] while a partition is
// claimed, or the group is in use through package server.
func (s *Store) DeleteGroup(name string) error {
	g, err := s.Group(name)
	if err != nil {
		return err
	}
	return g.explain(g.inner.Delete())
}

// Name returns the group's name.
func (g *Group) Name() string { return g.inner.Name }

func (g *Group) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("group %q: %w", g.Name(), err)
}

// Progress returns what the group has committed in a partition, or [ErrNotFound].
func (g *Group) Progress(p *Partition) (Progress, error) {
	if err := g.store.owns(p); err != nil {
		return Progress{}, g.explain(err)
	}
	stored, err := g.inner.Progress(p.inner)
	return progressOf(stored), g.explain(err)
}

// Wait returns once the group has committed all below an offset, or with ctx's error.
// [Newest] means the end as it is now, or a lower one if that is truncated meanwhile. A writer
// can thus wait to read its own writes in what the group derives from them.
// In a read-only store it is [ErrReadOnly].
func (g *Group) Wait(ctx context.Context, p *Partition, offset int64) error {
	if err := g.store.owns(p); err != nil {
		return g.explain(err)
	}
	return g.explain(g.inner.Wait(ctx, p.inner, offset))
}

// Reset durably makes the group go on from an offset, [Oldest] or [Newest], and
// forgets what it has finished beyond. It fails with [ErrOutOfRange] outside the
// bounds, and with [ErrConflict] while the partition is claimed, or the group is in use through
// package server. Once it has succeeded, [Config.RetainUntilConsumed] keeps the records from that offset on.
//
// The command's 'furrow groups reset' also moves a running group; see package admin.
func (g *Group) Reset(p *Partition, offset int64) error {
	return g.reset(p, func(start, end int64) (int64, error) {
		switch {
		case offset == Oldest:
			return start, nil
		case offset == Newest:
			return end, nil
		case offset < start || offset > end:
			return 0, &RangeError{Topic: p.inner.Topic, Partition: p.ID(), Offset: offset, Start: start, End: end}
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
	if err := g.store.owns(p); err != nil {
		return g.explain(err)
	}
	return g.explain(g.inner.Reset(p.inner, choose))
}

func (s *Store) owns(p *Partition) error {
	if p == nil || p.store != s {
		return fmt.Errorf("%w: the partition is nil, or another store's", ErrInvalid)
	}
	return nil
}
