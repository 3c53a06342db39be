package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/disk/space"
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
	*partition.Round
	txns     []*Txn // those whose conditions hold
	shares   map[*partition.Partition]*partition.Share
	below    map[*partition.Partition]int64 // where the batches end
	consumed map[consumption]bool
	room     int64 // that the batches still to be written take
}

// consumption is an offset that only one transaction may finish.
type consumption struct {
	claim  *Claim
	offset int64
}

// commit returns the transactions that are done, and those that must wait for the
// outcome of others.
func (k *Keeper) commit(txns []*Txn) (done, later []*Txn) {
	k.rounds.Lock()
	defer k.rounds.Unlock()
	k.snapshotIfDue()
	r := round{
		Keeper: k, Round: partition.NewRound(), shares: map[*partition.Partition]*partition.Share{},
		below: map[*partition.Partition]int64{}, consumed: map[consumption]bool{},
	}
	defer r.Finish()
	for _, t := range txns {
		for _, w := range t.Writes {
			if r.shares[w.To] == nil {
				r.shares[w.To] = w.To.Join(r.Round)
			}
			r.shares[w.To].Offer(w)
		}
	}
	for _, s := range r.shares {
		s.Guard()
	}
	var held, free []*partition.Partition
	for p, s := range r.shares {
		if s.Hold() {
			held = append(held, p)
		} else {
			free = append(free, p)
		}
	}
	for _, t := range txns {
		t.err = r.admit(t)
		if errors.Is(t.err, partition.ErrUndecidable) {
			later = append(later, t)
		} else {
			done = append(done, t)
		}
	}
	for i, p := range append(held, free...) {
		s := r.shares[p]
		r.below[p] = s.Write()
		r.room -= s.Room()
		if r.room > 0 && r.space.Fits(space.Append, r.room) != nil {
			p.Trim() // what it has allocated ahead was meant for the others
		}
		if i+1 >= len(held) {
			s.Thin()
		}
	}
	r.sync()
	r.end(r.decide())
	return done, later
}

// admit takes t into the round if its conditions hold.
func (r *round) admit(t *Txn) error {
	var err error
	if trouble := r.Look(func(table *Table) {
		for i := 0; i < len(t.Moves) && err == nil; i++ {
			err = r.checkMove(table, t.Moves[i])
		}
	}); trouble != nil {
		return trouble
	}
	earlier := map[*partition.Partition]int64{}
	for i := 0; i < len(t.Writes) && err == nil; i++ {
		w := t.Writes[i]
		err = r.shares[w.To].Check(w, earlier[w.To])
		earlier[w.To] += w.Count()
	}
	if err != nil {
		return err
	}
	// The part of a transaction that did fit would stay in the log, aborted.
	if size := t.size(); size > 0 {
		if err := r.space.Fits(t.priority(), r.room+size); err != nil && r.room > 0 {
			return partition.ErrUndecidable
		} else if err != nil {
			return err
		}
		r.room, t.tries = r.room+size, t.tries+1
	}
	for _, w := range t.Writes {
		r.shares[w.To].Accept(w)
	}
	for _, m := range t.Moves {
		if m.How == Once {
			r.consumed[consumption{m.Claim, m.Progress.reach() - 1}] = true
		}
	}
	r.txns = append(r.txns, t)
	return nil
}

func (r *round) checkMove(table *Table, m Move) error {
	c, reach := m.Claim, m.Progress.reach()
	var err error
	stored, _ := table.Progress(c.group, c.Identity)
	switch {
	case c.void != nil:
		err = c.void
	case reach > c.partition.End():
		err = fmt.Errorf("%w: %d, where the next offset is %d", logerr.ErrOutOfRange, reach, c.partition.End())
	case m.How != Once:
		return nil
	case stored.Has(reach - 1):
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
	failed := map[*partition.Partition]error{}
	for i, err := range parallel.Each(partitions, func(p *partition.Partition) error { return p.SyncBelow(needed[p]) }) {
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

// decide stores the decision, and returns the transactions that it commits.
func (r *round) decide() (ids []int64, err error) {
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
	var kept []decision
	for _, d := range r.kept {
		if d.needed() {
			kept = append(kept, d)
		} else {
			recs = append(recs, batch.Record{Key: decisionKey(d.first)})
		}
	}
	if err := r.write(recs); err != nil {
		return nil, err
	}
	r.kept = kept
	if len(ids) > 0 {
		r.kept = append(r.kept, decision{ids[0], r.below})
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

// progressRecords returns a record for each progress that the round changes.
func (r *round) progressRecords() (recs []batch.Record) {
	moves := map[*Claim][]Progress{}
	replaced := map[*Claim]bool{}
	for _, t := range r.txns {
		for _, m := range t.Moves {
			moves[m.Claim], replaced[m.Claim] = append(moves[m.Claim], m.Progress), m.How == Replace
		}
	}
	for c, all := range moves {
		stored, exists := c.Progress()
		next := stored.Merge(all...)
		if replaced[c] {
			next = all[len(all)-1]
		}
		if !exists || !next.equal(stored) {
			recs = append(recs, progressRecord(c.place, next))
		}
	}
	return recs
}

// end shows the outcome. A decision that failed with its partition may be on disk
// or not, so then no abort is written.
func (r *round) end(ids []int64, err error) {
	var unknown error
	if errors.Is(err, logerr.ErrFailed) {
		unknown = err
	}
	slices.Sort(ids)
	r.Decide()
	for _, s := range r.shares {
		s.End(func(id int64) bool { _, found := slices.BinarySearch(ids, id); return found }, unknown)
	}
	for _, t := range r.txns {
		t.err = err
		for _, m := range t.Moves {
			if m.How != Replace {
				m.Claim.partition.InUseUpTo(m.Progress.reach())
			}
			m.Claim.partition.Consumed()
		}
	}
}
