package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/furrow/furrow/log"
)

// allow enters in the ledger what a topic's settings let upkeep remove, at any
// time from now on.
func (p *partition) allow(config log.Config, options log.Options, now tick) {
	if config.RetainAge > 0 || config.RetainBytes > 0 || options.WhenFull == log.DropOldest {
		p.fleeting, p.changed = true, true
		p.beginRemoval(now, func(*record) bool { return true })
	}
	if config.Compact {
		p.compacted, p.changed, p.gapsBelow = true, true, math.MaxInt64
		p.supersede(now)
	}
}

func (p *partition) beginRemoval(now tick, which func(*record) bool) (removing []*record) {
	for _, r := range p.records {
		if r.gone == 0 && which(r) {
			r.removalBegan, removing = cmp.Or(r.removalBegan, now), append(removing, r)
		}
	}
	return removing
}

// supersede lets compaction at the records. Whether it chose well is for
// checkKeys to say.
func (p *partition) supersede(now tick) {
	if p.compacted {
		for _, r := range p.records {
			r.replaceable = cmp.Or(r.replaceable, now)
		}
	}
}

// checkKeys holds compaction to its promise: a record goes only for a newer one
// of its key, and a key that was deleted does not come back.
func checkKeys(p *partition, c partitionContents, present map[*record]int64, m moment) error {
	newest := map[byte]int64{}
	for r, offset := range present {
		newest[r.Key[0]] = max(newest[r.Key[0]], offset+1)
	}
	for _, r := range p.records {
		_, there := present[r]
		if there || r.at(m) != must || newest[r.Key[0]] > r.Offset {
			continue
		}
		// All of the key from here on is gone. A tombstone accounts for that, if
		// nothing older is left. So does a successor that was removed otherwise.
		deleted, orphaned := false, false
		for _, other := range p.records {
			if other.Key[0] == r.Key[0] && other.began.before(m.to) && (other.Offset >= r.Offset || other.Offset < 0) {
				deleted, orphaned = deleted || other.Value == nil && other.Offset < c.end, orphaned || other != r && other.removalBegan != 0
			}
		}
		if !orphaned && (!deleted || newest[r.Key[0]] > 0) {
			return fmt.Errorf("record %d, at offset %d, is gone with nothing newer of its key", r.id, r.Offset)
		}
	}
	return nil
}

// remove makes a call that is to remove some records, durably.
func (h *history) remove(t target, which func(*record) bool, call func() error) error {
	var removing []*record
	h.ledger.note(func(now tick) { removing, t.model.changed = t.model.beginRemoval(now, which), true })
	err := call()
	if err == nil {
		h.ledger.note(func(now tick) {
			for _, r := range removing {
				if r.Offset >= 0 { // otherwise its append failed, and it may be anywhere
					r.gone = now
				}
			}
		})
	}
	if errors.Is(err, log.ErrInvalid) && t.model.holes { // a truncation inside a transaction
		return nil
	}
	return h.tolerate(err)
}

func (h *history) truncateBefore(t target) error {
	start, end := t.actual.Bounds()
	offset := start + h.rng.Int64N(end-start+1)
	h.logf("TruncateBefore %d in %v", offset, t)
	return h.remove(t, func(r *record) bool { return r.Offset < offset }, func() error { return t.actual.TruncateBefore(offset) })
}

// truncate makes a call after which the offsets from next on may be used again.
func (h *history) truncate(t target, next int64, which func(*record) bool, call func() error) error {
	var moves []*move
	var clamped *move
	h.ledger.note(func(now tick) {
		moves, clamped = t.model.clamping(next, now)
		for _, r := range t.model.records {
			if r.Offset >= next {
				r.truncated = cmp.Or(r.truncated, now)
			}
		}
		for i := range t.model.floors {
			if f := &t.model.floors[i]; f.offset > next {
				f.removalBegan = cmp.Or(f.removalBegan, now)
			}
		}
	})
	var unclamped error
	err := h.remove(t, which, func() error {
		err := call()
		if err == nil {
			unclamped = h.checkClamped(t, next)
		}
		h.ledger.note(func(now tick) {
			if errors.Is(err, log.ErrFailed) {
				t.model.undecided = append(t.model.undecided, next)
			}
			for i := 0; i < len(moves) && err == nil; i++ {
				moves[i].gone = now
				if moves[i].durable != 0 {
					clamped.conclude(nil, now)
				}
			}
		})
		return err
	})
	return cmp.Or(unclamped, err)
}

// checkClamped looks at the group straight after a truncation, since an open would clamp it too.
func (h *history) checkClamped(t target, next int64) error {
	g, err := h.store.Group(group)
	if err != nil {
		return h.tolerate(err)
	}
	if at, err := g.Progress(t.actual); err == nil && at.Offset > next {
		return fmt.Errorf("the group is at %d after a truncation at %d", at.Offset, next)
	}
	return nil
}

func (h *history) truncateAfter(t target) error {
	start, end := t.actual.Bounds()
	next := max(start, end-h.rng.Int64N(12))
	if t.model.holes {
		// A truncation after a plain record is seldom inside a transaction.
		next = start
		for _, r := range t.model.records {
			if r.txn == nil && r.acked != 0 && r.gone == 0 && r.truncated == 0 && r.Offset < end-h.rng.Int64N(6) {
				next = max(next, r.Offset+1)
			}
		}
	}
	h.logf("TruncateAfter %d in %v", next-1, t)
	return h.truncate(t, next, func(r *record) bool { return r.Offset >= next || r.Offset < 0 }, func() error { return t.actual.TruncateAfter(next - 1) })
}

func (h *history) reset(t target) error {
	_, end := t.actual.Bounds()
	next := h.rng.Int64N(end + 10)
	h.logf("Reset %d in %v", next, t)
	return h.truncate(t, next, func(*record) bool { return true }, func() error { return t.actual.Reset(next) })
}

func (h *history) compact(t target) error {
	if topic, err := h.store.Topic(t.topic.name); err != nil || !topic.Config().Compact {
		return cmp.Or(err, h.appendOnce(t))
	}
	h.logf("Compact %v", t)
	if err := t.actual.Compact(context.Background()); err != nil {
		return h.tolerate(err)
	}
	c, err := readPartition(t.actual)
	seen := map[byte]bool{}
	for _, r := range c.records {
		if seen[r.Key[0]] && !h.saboteur.hasFaulted() {
			return fmt.Errorf("key %d is there twice after Compact", r.Key[0])
		}
		seen[r.Key[0]] = true
	}
	return h.tolerate(err)
}
