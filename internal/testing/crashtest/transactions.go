package crashtest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/furrow/furrow/log"
)

// group is the one that histories consume with.
const group = "g"

// transaction is an Update. All of it is there, or none.
type transaction struct {
	records []*record
	move    *move // nil if it consumes nothing
}

// move is a commit of the group's offset in a partition.
type move struct {
	lifetime
	partition *partition
	offset    int64
	covers    []*record // those that it says are finished
}

// newMove enters a commit that takes the group further than any before it, or
// returns nil if there is no further to go.
func (h *history) newMove(t target, c *log.Claim, rng *rand.Rand) (m *move) {
	from := c.Progress().Offset
	for _, other := range t.model.moves {
		if other.gone == 0 && other.removalBegan == 0 {
			from = max(from, other.offset)
		}
	}
	if _, end := t.actual.Bounds(); end > from {
		h.ledger.note(func(now tick) {
			m = &move{lifetime: lifetime{began: now}, partition: t.model, offset: from + 1 + rng.Int64N(end-from)}
			for _, r := range t.model.records {
				if r.acked != 0 && r.gone == 0 && r.Offset >= 0 && r.Offset < m.offset {
					m.covers = append(m.covers, r)
				}
			}
			t.model.moves = append(t.model.moves, m)
			for _, next := range t.model.undecided {
				t.model.clamping(next, now)
			}
		})
	}
	return m
}

// conclude enters the outcome of a call that is durable on return.
func (l *lifetime) conclude(err error, now tick) {
	if err == nil {
		l.acked, l.durable = cmp.Or(l.acked, now), cmp.Or(l.durable, now)
	} else if !errors.Is(err, log.ErrFailed) {
		l.gone = now
	}
}

func (m *move) conclude(err error, now tick) {
	m.lifetime.conclude(err, now)
	for i := 0; i < len(m.covers) && err == nil; i++ {
		m.covers[i].durable = cmp.Or(m.covers[i].durable, now)
	}
}

// claim calls use with the group's claim on the partition.
func (h *history) claim(t target, use func(*log.Claim) error) error {
	g, err := h.store.Group(group)
	if err != nil {
		return err
	}
	// A new group is put at the start of all the topic's partitions.
	var firsts []*move
	if _, err := g.Progress(t.actual); errors.Is(err, log.ErrNotFound) {
		actual, err := h.store.Topic(t.topic.name)
		if err != nil {
			return err
		}
		for i, p := range t.topic.partitions {
			start, _ := actual.Partitions()[i].Bounds()
			h.ledger.note(func(now tick) {
				first := &move{lifetime: lifetime{began: now}, partition: p, offset: start}
				firsts, p.moves = append(firsts, first), append(p.moves, first)
			})
		}
	}
	claims, err := g.Claim(t.actual)
	h.ledger.note(func(now tick) {
		for _, first := range firsts {
			first.conclude(err, now)
		}
	})
	if err != nil {
		return h.tolerate(err)
	}
	defer claims[0].Release()
	return use(claims[0])
}

func (h *history) commit(t target) error {
	return h.claim(t, func(c *log.Claim) error {
		m := h.newMove(t, c, h.rng)
		if m == nil {
			return nil
		}
		h.logf("Commit %d in %v", m.offset, t)
		progress := log.Progress{Offset: m.offset}
		if _, end := t.actual.Bounds(); m.offset < end && m.offset%2 == 0 { // the next move is then stored as a change
			progress.Retries = []log.RetryState{{Offset: end - 1, Attempts: 1}}
		}
		err := c.Commit(progress)
		h.ledger.note(func(now tick) { m.conclude(err, now) })
		return h.tolerate(err)
	})
}

// update makes a few transactions at once, of which one may consume from t.
func (h *history) update(t target) error {
	run := func(c *log.Claim) error {
		errs := make([]error, 1+h.rng.IntN(3)/2*h.rng.IntN(4))
		var writers sync.WaitGroup
		for i := range errs {
			targets := []target{t}
			for range h.rng.IntN(3) {
				other, err := h.pickTarget()
				if err != nil {
					return err
				}
				targets = append(targets, other)
			}
			rng, own := rand.New(rand.NewPCG(h.rng.Uint64(), 0)), c
			c = nil
			if i == 2 {
				writers.Go(func() { errs[i] = h.append(t, rng) })
			} else {
				writers.Go(func() { errs[i] = h.transact(targets, own, rng) })
			}
		}
		writers.Wait()
		return cmp.Or(errs...)
	}
	if h.rng.IntN(2) == 0 {
		return h.claim(t, run)
	}
	return run(nil)
}

func (h *history) transact(targets []target, c *log.Claim, rng *rand.Rand) error {
	txn := new(transaction)
	if c != nil {
		txn.move = h.newMove(targets[0], c, rng)
	}
	err := h.store.Update(func(tx *log.Tx) (err error) {
		for i, t := range targets {
			h.ledger.note(func(tick) { t.model.holes, t.model.changed = true, true })
			entries, recs := h.ledger.newRecords(t.model, rng, true)
			h.ledger.note(func(tick) {
				for _, r := range entries {
					r.txn, txn.records = txn, append(txn.records, r)
				}
			})
			h.logf("Update with records %d to %d for %v, and %+v", entries[0].id, entries[len(entries)-1].id, t, txn.move)
			if _, end := t.actual.Bounds(); i == 1 && rng.IntN(4) == 0 {
				err = errors.Join(err, tx.AppendAt(t.actual, end, recs...))
			} else {
				err = errors.Join(err, tx.Append(t.actual, recs...))
			}
		}
		h.ledger.note(func(tick) { h.ledger.txns = append(h.ledger.txns, txn) })
		if txn.move != nil {
			err = errors.Join(err, tx.Consume(c, log.OffsetRange{Next: txn.move.offset}))
		}
		return err
	})
	h.ledger.note(func(now tick) {
		for _, r := range txn.records {
			r.conclude(err, now)
		}
		if txn.move != nil {
			txn.move.conclude(err, now)
		}
	})
	if err == nil {
		return h.learnOffsets(targets)
	} else if errors.Is(err, log.ErrConflict) {
		return nil
	}
	return h.tolerate(err)
}

// learnOffsets reads where the records went, which Update does not tell. No fault
// may keep the ledger from knowing, so it tries again.
func (h *history) learnOffsets(targets []target) error {
	for _, t := range targets {
		c, err := readPartition(t.actual)
		for try := 0; err != nil && try < 5; try++ {
			c, err = readPartition(t.actual)
		}
		h.ledger.note(func(tick) {
			for _, got := range c.records {
				if r, _ := h.ledger.identify(t.model, got); r != nil && r.txn != nil {
					r.Offset = got.Offset
				}
			}
		})
		if err != nil && !errors.Is(err, log.ErrOutOfRange) {
			return err
		}
	}
	return nil
}

// clamping enters that a truncation takes the group back to next.
func (p *partition) clamping(next int64, now tick) (removing []*move, clamped *move) {
	for _, m := range p.moves {
		if m.offset > next && m.gone == 0 {
			m.removalBegan, removing = cmp.Or(m.removalBegan, now), append(removing, m)
		}
	}
	clamped = &move{partition: p, offset: next}
	if len(removing) > 0 {
		clamped.began, p.moves = now, append(p.moves, clamped)
	}
	return removing, clamped
}

// checkGroup holds the group's offset against the commits.
func checkGroup(p *partition, c partitionContents, m moment, writable bool) error {
	explained := c.committed < 0 || p.fleeting && c.committed <= c.start
	for _, mv := range p.moves {
		if mv.at(m) == must && c.committed < mv.offset {
			return fmt.Errorf("the group is at %d, and had committed %d", c.committed, mv.offset)
		}
		if mv.at(m) == mustNot || mv.offset != c.committed {
			continue
		}
		explained = true
	}
	if len(p.damaged) > 0 {
		return nil
	}
	if !explained || writable && c.committed > c.end {
		return fmt.Errorf("the group is at %d, which nobody committed or the log does not reach", c.committed)
	}
	return nil
}

// checkTransactions finds one that is there in part.
func (l *ledger) checkTransactions(present map[*record]bool, committed map[*partition]int64, m moment) error {
	for _, txn := range l.txns {
		var there, missing []string
		note := func(what string, isThere, removable bool) {
			if isThere {
				there = append(there, what)
			} else if !removable {
				missing = append(missing, what)
			}
		}
		for _, r := range txn.records {
			_, exists := committed[r.partition]
			note(fmt.Sprint("record ", r.id), present[r], !exists || r.removalBegan != 0 || r.gone != 0 || r.replaceable != 0)
		}
		if mv := txn.move; mv != nil && mv.removalBegan == 0 && mv.gone == 0 {
			offset, exists := committed[mv.partition]
			if offset <= mv.offset && exists && mv.at(m) == may && !mv.partition.fleeting && !mv.partition.clamped() {
				note(fmt.Sprint("offset ", mv.offset), offset == mv.offset, false)
			}
		}
		if len(there) > 0 && len(missing) > 0 {
			return fmt.Errorf("a transaction has %v, and lacks %v", there, missing)
		}
	}
	return nil
}

func (p *partition) clamped() bool {
	for _, m := range p.moves {
		if m.removalBegan != 0 {
			return true
		}
	}
	return false
}
