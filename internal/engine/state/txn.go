package state

import (
	"github.com/furrow/furrow/internal/base/groupcommit"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/partition"
)

// Txn is what commits together or not at all.
type Txn struct {
	groupcommit.Ticket

	Writes []*partition.Write
	Moves  []Move

	id    int64
	tries int // in which it got as far as writing
	err   error
}

// Room returns how many bytes to set free before t is committed again. Each try that
// others have robbed of its room leaves aborted batches, so the next asks for twice
// as much, and the tries come to an end.
func (t *Txn) Room() int64 {
	const maxDoublings = 30
	return partition.Room(t.Writes) << min(max(t.tries-1, 0), maxDoublings)
}

// priority lets a transaction that finishes records, and so leads to their deletion,
// use room that others may not.
func (t *Txn) priority() space.Priority {
	priority := space.Append
	for i := 0; i < len(t.Moves) && priority < space.Finish; i++ {
		m := t.Moves[i]
		priority = m.Claim.partition.FinishPriority(m.Progress.reach() - 1)
	}
	return priority
}

// Move is a change to a group's progress.
type Move struct {
	Claim    *Claim
	Progress Progress
	How      How
	Note     []byte // for Annotate
	Label    Label  // for Set
}

// How is the way in which a move changes what is stored.
type How int

// The ways.
const (
	Merge    How = iota
	Once         // Merge, of one range whose last offset must not be finished yet
	Replace      // forget what was finished
	Annotate     // replace the note, and nothing else
	Set          // Merge an offset that is no lower than the stored one, or else Replace; and replace the label
)

// maxRound is how many transactions may share a round.
const maxRound = 1024

// Commit returns once t is durable, or has failed.
func (k *Keeper) Commit(t *Txn) error {
	t.id, t.err = k.lastID.Add(1), nil
	if len(t.Writes) > 0 {
		partition.Stamp(t.Writes, t.id, t.priority())
	}
	if err := k.queue.Do(t); err != nil {
		return errAbandoned
	}
	return t.err
}
