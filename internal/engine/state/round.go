package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/furrow/furrow/internal/base/groupcommit"
	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// round commits some transactions. Their batches, and the records that they consume,
// reach the disk no later than the decision, which is stored in one append with the
// groups' progress. That takes one sync if one journal has them all, and otherwise two
// in a row. The markers follow, unsynced.
//
// Each transaction succeeds or fails by itself.
type round struct {
	*Keeper
	turn     txn.Turn
	offered  []*Txn
	txns     []*Txn                        // those that have succeeded so far
	below    map[*partition.Writable]int64 // where the batches end
	consumed map[consumption]bool
	err      error // of the decision

	// What the decision will rest on, and why that cannot be put on disk.
	needed  []*partition.Writable
	pending []writer.Pending
	failed  map[*partition.Writable]error
}

// consumption is an offset that only one transaction may finish.
type consumption struct {
	claim  *Claim
	offset int64
}

var errAbandoned = fmt.Errorf("%w: %w, so the store must be reopened", logerr.ErrFailed, groupcommit.ErrAbandoned)

// commit carries out a round. It postpones the transactions that must wait for the
// outcome of others.
func (k *Keeper) commit(txns []*Txn) {
	k.rounds.WithTurn(func(turn txn.Turn) {
		returned := false
		defer func() {
			if !returned { // The log may hold a decision that the table lacks.
				k.stored.refuse(errAbandoned)
			}
		}()
		k.runRound(turn, txns)
		returned = true
	})
}

func (k *Keeper) runRound(turn txn.Turn, txns []*Txn) {
	k.stored.snapshotIfDue(turn)
	var writes []*partition.Write
	for _, t := range txns {
		writes = append(writes, t.Writes...)
	}
	r := &round{Keeper: k, turn: turn, offered: txns, consumed: map[consumption]bool{}}
	partition.Commit(turn, writes, r)
	for _, t := range r.txns {
		t.err = r.err
		for _, m := range t.Moves {
			jobs := m.Claim.partition.Cleaner.Jobs
			if m.How != Replace {
				jobs.Finished(m.Progress.reach())
			}
			jobs.Consumed()
		}
	}
}

// Prepare implements partition.Coordinator.
func (r *round) Prepare(admit func([]*partition.Write) error) {
	for _, t := range r.offered {
		t.err = r.checkMoves(t)
		if t.err == nil {
			t.err = admit(t.Writes)
		}
		if errors.Is(t.err, partition.ErrUndecidable) {
			t.Postpone()
		}
		if t.err != nil {
			continue
		}
		for _, m := range t.Moves {
			if m.How == Once {
				r.consumed[consumption{m.Claim, m.Progress.reach() - 1}] = true
			}
		}
		t.tries++
		r.txns = append(r.txns, t)
	}
}

// Decide implements partition.Coordinator.
func (r *round) Decide(ends map[*partition.Writable]int64) (committed []int64, err error) {
	r.below = ends
	r.startSyncs()
	r.dropFailed()
	committed, r.err = r.storeDecision(func(recs []batch.Record) error { return r.stored.writeAfter(r.turn, r.pending, recs) })
	if errors.Is(r.err, errSyncFirst) {
		r.awaitSyncs()
		r.dropFailed()
		committed, r.err = r.storeDecision(r.stored.write)
	}
	slices.Sort(committed)
	return committed, r.err
}

func (r *round) checkMoves(t *Txn) (err error) {
	unusable := r.View(func(table *Table) {
		for i := 0; i < len(t.Moves) && err == nil; i++ {
			err = r.checkMove(table, t.Moves[i])
		}
	})
	return cmp.Or(unusable, err)
}

func (r *round) checkMove(table *Table, m Move) error {
	c, reach := m.Claim, m.Progress.reach()
	var err error
	stored, _ := table.entry(c.place)
	switch revoked := r.claims.whyRevoked(c); {
	case revoked != nil:
		err = revoked
	case reach > c.partition.End():
		err = fmt.Errorf("%w: %d, where the next offset is %d", logerr.ErrOutOfRange, reach, c.partition.End())
	case m.How != Once:
		return nil
	case stored.has(reach - 1):
		err = fmt.Errorf("%w: offset %d is consumed already", logerr.ErrConflict, reach-1)
	case r.consumed[consumption{c, reach - 1}]:
		return partition.ErrUndecidable
	default:
		return nil
	}
	return fmt.Errorf("%v: group %q: %w", c.partition, c.group, err)
}

// startSyncs begins to put on disk all that the decision will rest on.
func (r *round) startSyncs() {
	needed := maps.Clone(r.below)
	for _, t := range r.txns {
		for _, m := range t.Moves {
			needed[m.Claim.partition] = max(needed[m.Claim.partition], m.Progress.reach())
		}
	}
	for p, offset := range needed {
		pending := p.Writer.StartSync(offset)
		if pending.IsDone() {
			r.noteSynced(p, pending.Wait())
		} else {
			r.needed, r.pending = append(r.needed, p), append(r.pending, pending)
		}
	}
}

func (r *round) awaitSyncs() {
	for i, err := range parallel.Each(r.pending, writer.Pending.Wait) {
		r.noteSynced(r.needed[i], err)
	}
}

func (r *round) noteSynced(p *partition.Writable, err error) {
	if err == nil {
		return
	}
	if r.failed == nil {
		r.failed = map[*partition.Writable]error{}
	}
	r.failed[p] = err
}

// dropFailed fails the transactions of which a part has.
func (r *round) dropFailed() {
	for _, t := range r.txns {
		for _, w := range t.Writes {
			t.err = cmp.Or(t.err, w.Err(), r.failed[w.To])
		}
		for _, m := range t.Moves {
			t.err = cmp.Or(t.err, r.failed[m.Claim.partition])
		}
	}
	r.txns = slices.DeleteFunc(r.txns, func(t *Txn) bool { return t.err != nil })
}

// storeDecision stores the decision, and returns the transactions that it commits.
func (r *round) storeDecision(write func([]batch.Record) error) (ids []int64, err error) {
	for _, t := range r.txns {
		if slices.ContainsFunc(t.Writes, func(w *partition.Write) bool { return w.Count() > 0 }) {
			ids = append(ids, t.id)
		}
	}
	recs := r.progressRecords()
	if len(ids) > 0 {
		recs = append(recs, decisionRecord(ids))
	}
	if len(recs) == 0 {
		return nil, write(nil)
	}
	// A decision waits until each of its partitions has had another sync, so many may be
	// waiting. They take turns to be looked at.
	looked := min(len(r.decisions), 8+len(r.decisions)/32)
	var needed []decision
	for _, d := range r.decisions[:looked] {
		if d.needed() {
			needed = append(needed, d)
		} else {
			recs = append(recs, batch.Record{Key: decisionKey(d.first)})
		}
	}
	if err := write(recs); err != nil {
		return nil, err
	}
	clear(r.decisions[:looked])
	r.decisions = append(r.decisions[looked:], needed...)
	if len(ids) > 0 {
		r.decisions = append(r.decisions, decision{ids[0], r.below})
	}
	return ids, nil
}

func (d decision) needed() bool {
	for p, offset := range d.below {
		if !p.EndedBelow(offset) {
			return true
		}
	}
	return false
}
