package log

import (
	"fmt"

	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/store"
)

// Claim is the sole right to commit a group's progress in one partition. Package
// consumer takes and commits claims; use them directly only to build something
// like it. A Claim is safe for concurrent use.
type Claim struct {
	group *Group
	held  *state.Claim
}

// Claim claims all of the partitions or none, and returns the claims in the same
// order. It fails with [ErrConflict] if one is claimed already, or the group is in use
// through package server. In a partition that is new to it, the group is durably put where
// [Store.Group] says. It waits for a [Partition.TruncateAfter] or [Partition.Reset] that is
// under way in their topics.
func (g *Group) Claim(partitions ...*Partition) (claims []*Claim, err error) {
	inner := make([]*store.Partition, len(partitions))
	for i, p := range partitions {
		if err := g.store.owns(p); err != nil {
			return nil, g.explain(err)
		}
		inner[i] = p.inner
	}
	held, err := g.inner.Claim(inner)
	for _, c := range held {
		claims = append(claims, &Claim{g, c})
	}
	return claims, g.explain(err)
}

// Hold keeps the clients of package server out of the group until release is called. A claim does
// that too, so this is for a consumer that has none at times, as while a partition changes hands.
// Any number may hold a group, and they hinder nothing else. It fails with [ErrConflict] if such
// clients are using the group. A second call of release does nothing.
func (g *Group) Hold() (release func(), err error) {
	release, err = g.inner.Hold()
	return release, g.explain(err)
}

// Progress returns a copy of what is stored now, with what transactions have consumed.
func (c *Claim) Progress() Progress { return progressOf(c.held.Progress()) }

// Finished reports whether all of the offsets are stored as finished. Unlike
// [Claim.Progress], it costs the same however much is stored.
func (c *Claim) Finished(offsets OffsetRange) bool { return c.held.Finished(state.Range(offsets)) }

// Commit durably adds p to what is stored: the offset only rises, what is finished
// stays finished, and a retry replaces the one for the same offset. So p need only
// hold what has changed, in any order, and a commit costs no more than that. The
// records that p speaks of are synced first. Concurrent commits share their syncs, and
// work in a store that is full.
//
// Commit [Reader.Offset] rather than one past the last record, which may be a transaction's
// marker. Until the group has passed that too, RetainUntilConsumed keeps its whole segment.
//
// An offset that is negative or beyond the end is [ErrOutOfRange], and so is a range
// that ends before it starts. A count of attempts that is negative or [math.MaxInt],
// or a time that Unix milliseconds cannot hold, is [ErrInvalid].
//
// If the partition's end has been truncated since it was claimed, the error is
// [ErrTruncated]: release the claim, take a new one, and go on from its Progress.
func (c *Claim) Commit(p Progress) error {
	stored, err := p.stored()
	if err != nil {
		return c.group.explain(err)
	}
	return c.group.store.inner.Commits.Commit(&state.Txn{Moves: []state.Move{{Claim: c.held, Progress: stored}}})
}

// maxNote bounds a claim's note.
const maxNote = 1 << 20

// Note returns what [Claim.SetNote] last stored for the group in this partition, or nil.
func (c *Claim) Note() []byte { return c.held.Note() }

// SetNote durably replaces a note for the next holder, of at most 1 MiB. It is kept as
// long as the group's progress in the partition, through any reset or truncation, and
// shares the syncs and errors of [Claim.Commit]. Package consumer keeps its own here.
func (c *Claim) SetNote(note []byte) error {
	if len(note) > maxNote {
		return c.group.explain(fmt.Errorf("%w: a note of %d bytes, over the limit of %d", ErrTooLarge, len(note), maxNote))
	}
	return c.group.store.inner.Commits.Commit(&state.Txn{Moves: []state.Move{{Claim: c.held, How: state.Annotate, Note: note}}})
}

// Err returns nil while the claim holds, [ErrTruncated] once a truncation or the command's
// 'furrow groups reset' has voided it, and [ErrClosed] once it is released, its topic
// deleted or the store closed. It waits for a truncation of the partition that is under
// way, so it knows of any that a reader has seen.
func (c *Claim) Err() error { return c.group.explain(c.held.Err()) }

// Release gives the claim up, after which commits with it fail with [ErrClosed]. A
// second Release does nothing.
func (c *Claim) Release() { c.held.Release() }
