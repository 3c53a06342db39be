package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// round commits some transactions with two syncs in a row: one of their batches,
// and of the records that they consume; then one of the decision, which is stored
// in one append with the groups' progress. The markers follow, unsynced.
//
// Each transaction succeeds or fails by itself.
type round struct {
	*Keeper
	offered  []*Txn
	txns     []*Txn                        // those that have succeeded so far
	below    map[*partition.Writable]int64 // where the batches end
	consumed map[consumption]bool
	err      error // of the decision
}

// consumption is an offset that only one transaction may finish.
type consumption struct {
	claim  *Claim
	offset int64
}

// commit carries out a round. It postpones the transactions that must wait for the
// outcome of others.
func (k *Keeper) commit(txns []*Txn) {
	k.rounds.Lock()
	defer k.rounds.Unlock()
	k.snapshotIfDue()
	var writes []*partition.Write
	for _, t := range txns {
		writes = append(writes, t.Writes...)
	}
	r := &round{Keeper: k, offered: txns, consumed: map[consumption]bool{}}
	partition.Commit(writes, r)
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
	r.sync()
	committed, r.err = r.storeDecision()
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
	switch {
	case c.revoked != nil:
		err = c.revoked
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

// sync puts on disk all that the decision will rest on, and fails the transactions
// for which it cannot.
func (r *round) sync() {
	needed := maps.Clone(r.below)
	for _, t := range r.txns {
		for _, m := range t.Moves {
			needed[m.Claim.partition] = max(needed[m.Claim.partition], m.Progress.reach())
		}
	}
	partitions := slices.Collect(maps.Keys(needed))
	failed := map[*partition.Writable]error{}
	for i, err := range parallel.Each(partitions, func(p *partition.Writable) error { return p.Writer.SyncBelow(needed[p]) }) {
		failed[partitions[i]] = err
	}
	for _, t := range r.txns {
		for _, w := range t.Writes {
			t.err = cmp.Or(t.err, w.Err(), failed[w.To])
		}
		for _, m := range t.Moves {
			t.err = cmp.Or(t.err, failed[m.Claim.partition])
		}
	}
	r.txns = slices.DeleteFunc(r.txns, func(t *Txn) bool { return t.err != nil })
}

// storeDecision stores the decision, and returns the transactions that it commits.
func (r *round) storeDecision() (ids []int64, err error) {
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
		return nil, nil
	}
	var needed []decision
	for _, d := range r.decisions {
		if d.needed() {
			needed = append(needed, d)
		} else {
			recs = append(recs, batch.Record{Key: decisionKey(d.first)})
		}
	}
	if err := r.write(recs); err != nil {
		return nil, err
	}
	r.decisions = needed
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
