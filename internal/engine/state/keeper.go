// Package state keeps a store's group offsets and transaction decisions, in a
// partition of its own, and carries out the commits that change them.
package state

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/furrow/furrow/internal/base/groupcommit"
	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Keeper is a writable store's state. It carries out the rounds, and keeps the claims in
// step with what is stored. It is safe for concurrent use.
type Keeper struct {
	lastID atomic.Int64
	queue  *groupcommit.Queue[*Txn]

	rounds    txn.Rounds // a turn guards decisions
	decisions []decision // whose markers may not be on disk

	stored storedTable
	claims claimSet
	gates  gateSet
}

// decision is a record of commits, and where their markers go.
type decision struct {
	first int64
	below map[*partition.Writable]int64 // the transactions begin below these offsets
}

// NewKeeper returns an empty state.
func NewKeeper(room *space.Space) *Keeper {
	k := &Keeper{
		stored: storedTable{space: room, table: NewTable(), watchers: watchers{}},
		claims: claimSet{held: map[place]*Claim{}},
		gates:  gateSet{byTopic: map[[16]byte]*gate{}},
	}
	k.queue = groupcommit.New(maxRound, k.commit)
	// A random start keeps ids apart from those of earlier writers, and of other
	// stores, whatever has become of the files that a counter would be kept in.
	k.lastID.Store(txn.FirstID + rand.Int64N(txn.FirstID/2))
	return k
}

// Attach gives the state its partition, once there is one. It must be empty, or
// be followed by [Keeper.Recover].
func (k *Keeper) Attach(log *partition.Writable) { k.stored.attach(log) }

// Attached reports whether there is a partition to write to.
func (k *Keeper) Attached() bool { return k.stored.stateLog() != nil }

// Recover reads the state, ends the transactions that the last writer left open in
// the store's other partitions, and clamps the groups to what those still hold.
//
// If the state is damaged it changes nothing, and all that needs the state fails
// from then on.
func (k *Keeper) Recover(partitions []*partition.Writable) (err error) {
	k.rounds.WithTurn(func(turn txn.Turn) { err = k.load(turn, partitions) })
	return err
}

func (k *Keeper) load(turn txn.Turn, partitions []*partition.Writable) error {
	table, err := k.stored.load(turn)
	if err != nil {
		return err
	}

	// Clamping comes first, since the markers use offsets up.
	ends := map[sidefile.Identity]int64{}
	for _, p := range partitions {
		ends[p.ID()] = p.KeptBelow()
	}
	err = k.stored.clamp(func(t *Table) entries { return t.all }, func(id sidefile.Identity) (int64, bool) { end, ok := ends[id]; return end, ok })
	if err != nil {
		return err
	}
	committed := table.Committed()
	errs := parallel.Each(partitions, func(p *partition.Writable) error {
		defer p.Cleaner.Jobs.Consumed()
		if err := p.EndOpenTransactions(committed); !errors.Is(err, logerr.ErrFull) {
			return err
		}
		return nil // readers know the outcome, and the markers follow when there is room
	})
	below := map[*partition.Writable]int64{}
	for _, p := range partitions {
		if !p.EndedBelow(p.End()) {
			below[p] = p.End()
		}
	}
	for first := range table.decisions {
		k.decisions = append(k.decisions, decision{first, below})
	}
	return errors.Join(errs...)
}

// Close waits for the round under way, and refuses all later work.
func (k *Keeper) Close() { k.rounds.WithTurn(k.stored.close) }

// Usable returns why the state cannot be used, if that is so.
func (k *Keeper) Usable() error { return k.View(func(*Table) {}) }

// View calls read with the table, which it must not keep.
func (k *Keeper) View(read func(*Table)) error { return k.stored.view(read) }

// Consumed is for cleaner.Env.
func (k *Keeper) Consumed(id sidefile.Identity) (offset int64, hasGroups bool) {
	pinned := k.gates.isPinned(id.Topic)
	_ = k.View(func(t *Table) { offset, hasGroups = t.consumed(id) }) // then nothing counts as consumed
	if pinned {
		return 0, hasGroups // a group may be about to be put lower
	}
	return offset, hasGroups
}

// LastErr returns why the state's partition has failed, or cannot be kept short.
func (k *Keeper) LastErr() error { return k.stored.lastErr() }

// BetweenRounds calls do while no commit is under way.
func (k *Keeper) BetweenRounds(do func(txn.NoRound) error) error { return k.rounds.Between(do) }

// PauseCommits calls do while no commit, truncation or other change to the state is under
// way. It returns how many records a writable open would then append to the state, to
// forget the groups' progress in the topics that do not exist.
func (k *Keeper) PauseCommits(exists func(topic [16]byte) bool, do func(txn.Turn)) (strays int64) {
	k.rounds.WithTurn(func(turn txn.Turn) {
		do(turn)
		strays = k.countStrays(exists)
	})
	return strays
}

func (k *Keeper) countStrays(exists func(topic [16]byte) bool) (strays int64) {
	_ = k.View(func(t *Table) { // a damaged state is left as it is
		for topic, groups := range t.topics {
			if exists(topic) {
				continue
			}
			for _, partitions := range groups {
				strays += int64(len(partitions))
			}
		}
	})
	return strays
}

// ForgetTopic removes the groups' progress in a topic that has been deleted.
func (k *Keeper) ForgetTopic(topic [16]byte) error {
	k.gates.forget(topic)
	return k.BetweenRounds(func(txn.NoRound) error {
		return k.stored.clamp(func(t *Table) entries { return t.inTopic(topic) }, func(sidefile.Identity) (int64, bool) { return 0, false })
	})
}

// DeleteGroup removes all of a group's progress, and its pause.
func (k *Keeper) DeleteGroup(group string) (err error) {
	k.rounds.WithTurn(func(turn txn.Turn) { err = k.deleteGroup(turn, group) })
	return err
}

func (k *Keeper) deleteGroup(_ txn.Turn, group string) error {
	// Until it is gone, the deletion holds the claims.
	var held []*Claim
	var recs []batch.Record
	var failure error
	err := k.View(func(t *Table) {
		if t.IsPaused(group) {
			recs = append(recs, pauseRecord(group, false))
		}
		places := t.placesOf(group)
		if len(places) == 0 && !t.IsPaused(group) {
			failure = logerr.ErrNotFound
		} else if slices.ContainsFunc(places, k.claims.has) {
			failure = errClaimed
		}
		for i := 0; i < len(places) && failure == nil; i++ {
			held = append(held, k.claims.add(&Claim{place: places[i], keeper: k}))
		}
	})
	for _, c := range held {
		defer k.claims.release(c)
		recs = append(recs, batch.Record{Key: c.key()})
	}
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	return k.stored.write(recs)
}
