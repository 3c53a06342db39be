package soak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// audit holds a snapshot to the model, which has read the snapshot's records.
type audit struct {
	*snapshot
	entries  map[recordID]*entry
	removals [len(parts)][]*operation

	// These have the entries that may have reached their partition, by rising offset.
	byOffset [len(parts)][]*entry
	byKey    map[partKey][]*entry
}

type partKey struct {
	part part
	key  string
}

// learn tells the model what a snapshot proves.
func (m *model) learn(s *snapshot) {
	for _, records := range s.records {
		m.read(reading{Sightings: records})
	}
	for id := range s.pending {
		timer := m.entries[id]
		if timer == nil {
			failf("%s has the timer %v, which was never added, or was gone", s.name, id)
		}
		timer.write.proven = min(timer.write.proven, m.now)
	}
}

func (m *model) audit(s *snapshot) {
	a := &audit{snapshot: s, entries: m.entries, removals: m.removals, byKey: map[partKey][]*entry{}}
	for _, e := range m.entries {
		if e.write.mayPrecede(s.to) && !s.pending[e.ID] {
			a.byOffset[e.Part] = append(a.byOffset[e.Part], e)
		}
	}
	for p := range part(len(parts)) {
		slices.SortFunc(a.byOffset[p], func(x, y *entry) int { return cmp.Compare(x.offset, y.offset) })
		for _, e := range a.byOffset[p] {
			a.byKey[partKey{p, e.Key}] = append(a.byKey[partKey{p, e.Key}], e)
		}
		a.checkOrder(p)
	}
	for _, e := range m.entries {
		a.checkAllowed(e)
		a.checkKept(e)
		a.checkTombstone(e)
		a.checkTimer(e)
		a.checkGroups(e)
		a.checkResults(e)
	}
}

func (a *audit) fail(e *entry, format string, args ...any) {
	var removals strings.Builder
	for _, op := range a.removals[e.Part] {
		fmt.Fprintf(&removals, "\n\t%v: %d %s", op, op.Offset, op.Key)
	}
	failf("in %s (ticks %d to %d), %v %s\n%v is from %d to %d, after%s",
		a.name, a.from, a.to, e, fmt.Sprintf(format, args...), e.Part, a.start[e.Part], a.end[e.Part], &removals)
}

// checkOrder holds a partition to the conditions and sequences of its appends.
func (a *audit) checkOrder(p part) {
	var last, lastIdempotent *entry
	latest := map[string]*entry{}
	for _, seen := range a.records[p] {
		e := a.entries[seen.ID]
		if last != nil && e.offset <= last.offset {
			a.fail(e, "comes after %v", last)
		}
		if before := latest[e.Key]; e.Conditional && before != nil && before.offset > e.Latest {
			a.fail(e, "was to follow offset %d, and follows %v", e.Latest, before)
		}
		if e.Idempotent {
			if lastIdempotent != nil && e.Sequence <= lastIdempotent.Sequence {
				a.fail(e, "has sequence %d, after %d in %v", e.Sequence, lastIdempotent.Sequence, lastIdempotent)
			}
			lastIdempotent = e
		}
		last, latest[e.Key] = e, e
	}
}

// checkAllowed finds what is there and should not be.
func (a *audit) checkAllowed(e *entry) {
	if e.write.outcome == refused && e.write.proven != never {
		a.fail(e, "was refused, and yet stored")
	}
	if !a.present[e.ID] {
		return
	}
	if !e.write.mayPrecede(a.to) {
		a.fail(e, "is there before it was written")
	}
	if op := a.removedBy(e); op != nil {
		a.fail(e, "is still there after: %v", op)
	}
}

// holds reports whether the snapshot has all of a write: because that had succeeded, or it has a part.
func (a *audit) holds(write *operation) bool {
	return write.precedes(a.from) || slices.ContainsFunc(write.Items, func(it item) bool { return a.present[it.ID] || a.pending[it.ID] })
}

// checkKept finds what is lost, of an acknowledged write or of one that is there in part.
func (a *audit) checkKept(e *entry) {
	if a.present[e.ID] || a.pending[e.ID] || !a.holds(e.write) {
		return
	}
	withdrawn := e.withdrawal != nil && e.withdrawal.mayPrecede(a.to) && e.stored >= a.from
	if !withdrawn && !a.mayBeGone(e) {
		a.fail(e, "is lost")
	}
}

// checkTombstone finds a value that has outlived the tombstone that deleted it.
func (a *audit) checkTombstone(e *entry) {
	if e.Size != tombstone || e.stored >= a.from || a.present[e.ID] || a.mayBeCut(e) {
		return
	}
	for _, older := range a.byKey[partKey{e.Part, e.Key}] {
		if older.offset < e.offset && older.Size != tombstone && a.present[older.ID] {
			a.fail(e, "is gone, and %v is not", older)
		}
	}
}

func (a *audit) checkTimer(e *entry) {
	if a.pending[e.ID] && (a.present[e.ID] || e.stored < a.from) {
		a.fail(e, "has arrived, and is still pending")
	}
	w := e.withdrawal
	switch {
	case w == nil || w.outcome == tooLate:
	case a.pending[e.ID] && a.holds(w):
		a.fail(e, "is still pending after: %v", w)
	case w.outcome == succeeded && e.stored != never && (w.Kind == cancelTimer || e.time.After(w.endTime)):
		a.fail(e, "has arrived in spite of: %v", w)
	}
}

// handled reports whether a group may have finished a record.
func (a *audit) handled(g group, e *entry) bool {
	if g == exactlyOnce && e.Role != inert {
		return e.hasResult || slices.ContainsFunc(e.results, func(r *entry) bool { return r.write.mayPrecede(a.to) })
	}
	return e.seenBy[g]
}

func (a *audit) checkGroups(e *entry) {
	for g := range group(len(groups)) {
		if g.reads(e.Part) && a.present[e.ID] && !a.handled(g, e) && a.finished(g, e) {
			a.fail(e, "was skipped by the group %v", g)
		}
	}
}

// checkResults requires one effect or dead letter of a finished record, and none of any other.
func (a *audit) checkResults(e *entry) {
	stored, certain, possible := 0, e.hasResult, e.hasResult
	if e.hasResult {
		stored++
	}
	for _, r := range e.results {
		if r.stored != never {
			stored++
		}
		certain = certain || a.present[r.ID] || r.stored < a.from
		possible = possible || a.present[r.ID] || r.write.mayPrecede(a.to) && a.mayBeGone(r)
	}
	switch {
	case stored > 1:
		a.fail(e, "has taken effect %d times: %v", stored, e.results)
	case !a.present[e.ID] || e.Role == inert || !exactlyOnce.reads(e.Part):
	case certain && !a.finished(exactlyOnce, e):
		a.fail(e, "has taken effect, and is not finished: %v", e.results)
	case !possible && a.finished(exactlyOnce, e):
		a.fail(e, "is finished without effect: %v", e.results)
	}
}
