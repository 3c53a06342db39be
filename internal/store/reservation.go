package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/log/logerr"
)

var (
	errReserved = fmt.Errorf("%w: Kafka clients are using the group", logerr.ErrConflict)
	errHeld     = fmt.Errorf("%w: the program is using the group", logerr.ErrConflict)
)

// Reservation is the sole use of a group, by Kafka's clients. While it lasts, the group's Claim,
// Reset and Delete are an ErrConflict, and ResetRunning voids it. It is safe for concurrent use,
// but for Release and Uncommit, which need all other calls to have returned.
type Reservation struct {
	group *Group

	mu     sync.Mutex                  // guards claims, which is replaced and never changed
	claims map[*Partition]*state.Claim // added to only under the group's mu
}

// Offsets are a group's positions, by partition.
type Offsets map[*Partition]state.Position

// Offsets returns the group's position in every partition of the topics that it reads.
func (g *Group) Offsets() (Offsets, error) {
	var topics [][16]byte
	if err := g.commits.view(func(table *state.Table) { topics = table.Topics(g.Name) }); err != nil {
		return nil, err
	}
	partitions := partitionsOf(g.topics.withIDs(topics))
	offsets := make(Offsets, len(partitions))
	err := g.commits.view(func(table *state.Table) {
		for _, p := range partitions {
			if id := p.Engine.ID(); table.Reads(g.Name, id.Topic) {
				offsets[p] = table.Position(g.Name, id)
			}
		}
	})
	return offsets, err
}

// Reads reports whether the group is stored in p's topic.
func (g *Group) Reads(p *Partition) (reads bool, err error) {
	err = g.commits.view(func(table *state.Table) { reads = table.Reads(g.Name, p.Engine.ID().Topic) })
	return reads, err
}

// IsStored reports whether the group has any progress.
func (g *Group) IsStored() (stored bool, err error) {
	err = g.commits.view(func(table *state.Table) { stored = len(table.Topics(g.Name)) > 0 })
	return stored, err
}

// IsClaimed reports whether somebody is consuming in the group. A read-only store cannot tell.
func (g *Group) IsClaimed() bool {
	return g.keeper != nil && errors.Is(g.keeper.CheckIdle(g.Name), logerr.ErrConflict)
}

// Hold has Reserve fail until release is called, and fails itself if the group is reserved.
func (g *Group) Hold() (release func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reserved {
		return nil, errReserved
	}
	g.holds++
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.holds--
	}), nil
}

// Reserve fails with ErrConflict if the group is reserved, held or claimed.
func (g *Group) Reserve() (*Reservation, error) {
	if g.keeper == nil {
		return nil, logerr.ErrReadOnly
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reserved {
		return nil, errReserved
	}
	if g.holds > 0 {
		return nil, errHeld
	}
	if err := g.keeper.CheckIdle(g.Name); err != nil {
		return nil, err
	}
	g.reserved = true
	return &Reservation{group: g}, nil
}

func (r *Reservation) held() map[*Partition]*state.Claim {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.claims
}

func (r *Reservation) setHeld(claims map[*Partition]*state.Claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.claims = claims
}

// Err returns an ErrTruncated once the clients may be wrong about where they are in a partition
// that is held: it has been truncated, the group has been reset in it, or another topic has taken
// the name of its own.
func (r *Reservation) Err() error {
	deleted := map[string]bool{}
	for p, c := range r.held() {
		err := c.Err()
		if errors.Is(err, logerr.ErrTruncated) {
			return err
		}
		if err != nil {
			deleted[p.Topic] = true
		}
	}
	for name := range deleted {
		if _, err := r.group.topics.Lookup(name); err == nil {
			return fmt.Errorf("%w: topic %q has been deleted and created again", logerr.ErrTruncated, name)
		}
	}
	return nil
}

// Hold has Err watch the partitions. In a topic that is new to it, the group is durably put at
// the start, with the label Uncommitted.
func (r *Reservation) Hold(partitions []*Partition) error {
	if len(missing(r.held(), partitions)) == 0 {
		return nil
	}
	return r.holdAndCommit(partitions, nil)
}

// Commit is Hold, and sets the offsets in the same durable commit. It fails as Err does.
func (r *Reservation) Commit(offsets Offsets) error {
	if err := r.Err(); err != nil {
		return err
	}
	held := r.held()
	for p, to := range offsets {
		if c := held[p]; c == nil || goesBack(c, to) {
			return r.holdAndCommit(slices.Collect(maps.Keys(offsets)), offsets)
		}
	}
	return r.group.commits.Commit(&state.Txn{Moves: offsets.moves(held)})
}

// goesBack reports whether a commit would ask for records that may be about to go as consumed.
func goesBack(c *state.Claim, to state.Position) bool {
	from, _ := c.Position()
	return to.Offset < from.Offset
}

func (offsets Offsets) moves(claims map[*Partition]*state.Claim) (moves []state.Move) {
	for p, to := range offsets {
		moves = append(moves, state.Move{Claim: claims[p], Progress: state.Progress{Offset: to.Offset}, How: state.Set, Label: to.Label})
	}
	return moves
}

// missing returns the partitions that are not held, each once.
func missing(held map[*Partition]*state.Claim, partitions []*Partition) []*Partition {
	found := map[*Partition]bool{}
	for _, p := range partitions {
		if held[p] == nil {
			found[p] = true
		}
	}
	return slices.Collect(maps.Keys(found))
}

func (r *Reservation) holdAndCommit(partitions []*Partition, offsets Offsets) error {
	return r.group.pauseRemovals(partitions, func(paused pausedGroup) error {
		all := map[*Partition]*state.Claim{}
		maps.Copy(all, r.held())
		added := missing(all, partitions)
		claims, err := paused.claimEach(added)
		if err != nil {
			return err
		}
		for i, p := range added {
			all[p] = claims[i]
		}
		err = paused.join(all, state.Label{Uncommitted: true}, offsets.moves(all))
		if err != nil {
			r.group.keeper.Release(claims...)
			return err
		}
		r.setHeld(all)
		return nil
	})
}

// Uncommit takes the group back to the start of the partitions, with the label Uncommitted. Of a topic in
// which it then has no committed offset, it is no longer a reader.
func (r *Reservation) Uncommit(partitions []*Partition) error {
	g := r.group
	offsets := Offsets{}
	for _, p := range partitions {
		offsets[p] = state.Position{Offset: p.Engine.Start(), Label: state.Label{Uncommitted: true}}
	}
	if err := r.Commit(offsets); err != nil {
		return err
	}
	topics := g.topics.withIDs(topicIDs(partitions))
	g.mu.Lock()
	defer g.mu.Unlock()
	r.drop(func(p *Partition) bool {
		return slices.ContainsFunc(topics, func(t *Topic) bool { return t.Name == p.Topic })
	})
	return g.forgetUncommitted(topics)
}

// DropDeleted stops watching the deleted topics, but for those in which clients may still have positions.
func (r *Reservation) DropDeleted(inUse map[string]bool) {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	r.drop(func(p *Partition) bool { return p.writable.CheckOpen() != nil && !inUse[p.Topic] })
}

// drop releases the chosen claims. It needs the group's mu.
func (r *Reservation) drop(choose func(*Partition) bool) {
	kept := map[*Partition]*state.Claim{}
	var dropped []*state.Claim
	for p, c := range r.held() {
		if choose(p) {
			dropped = append(dropped, c)
		} else {
			kept[p] = c
		}
	}
	r.setHeld(kept)
	r.group.keeper.Release(dropped...)
}

// Release ends the reservation. Unless the group is paused, it ceases to be a reader of the topics
// in which it has committed nothing, but for those that keep records until they are consumed.
func (r *Reservation) Release() {
	g := r.group
	g.mu.Lock()
	defer g.mu.Unlock()
	topics := g.topics.withIDs(topicIDs(slices.Collect(maps.Keys(r.held()))))
	r.drop(func(*Partition) bool { return true })
	g.reserved = false
	if paused, err := g.IsPaused(); paused || err != nil {
		return
	}
	topics = slices.DeleteFunc(topics, func(t *Topic) bool { return t.Layout().Config.RetainUntilConsumed })
	_ = g.forgetUncommitted(topics) // then the group stays listed, as it does after a crash
}

// forgetUncommitted needs mu, and that the group has no claim in the topics.
func (g *Group) forgetUncommitted(topics []*Topic) error {
	for _, t := range topics {
		if err := g.keeper.ForgetUncommitted(g.Name, t.ID); err != nil {
			return err
		}
		if layout := t.Layout(); layout.Config.RetainUntilConsumed {
			for _, p := range layout.Partitions {
				p.writable.Cleaner.Jobs.Consumed()
			}
		}
	}
	return nil
}
