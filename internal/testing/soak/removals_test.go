package soak

import "slices"

// This file decides what was entitled to remove a record, and what had to.

// mayBeGone reports whether the snapshot may lack a record that was stored.
func (a *audit) mayBeGone(e *entry) bool {
	return a.mayBeCut(e) || a.mayBeErased(e) || a.mayBeBelowStart(e) || a.mayBeCompacted(e)
}

// removal reports whether a removal of that kind in e's partition may have taken effect, and fits.
func (a *audit) removal(e *entry, k kind, fits func(*operation) bool) bool {
	return slices.ContainsFunc(a.removals[e.Part], func(op *operation) bool {
		return op.Kind == k && op.mayPrecede(a.to) && fits(op)
	})
}

// lowestOffset is e's offset, or the lowest that it can have got.
func (a *audit) lowestOffset(e *entry) int64 {
	if e.offset != unknown {
		return e.offset
	}
	lowest := e.atLeast
	for _, op := range a.removals[e.Part] {
		if op.Kind == truncateAfter && op.mayPrecede(a.to) {
			lowest = min(lowest, op.Offset+1)
		}
	}
	return lowest
}

func (a *audit) mayBeCut(e *entry) bool {
	return a.removal(e, truncateAfter, func(cut *operation) bool {
		return e.write.began < cut.ended && (e.offset == unknown || e.offset > cut.Offset)
	})
}

func (a *audit) mayBeErased(e *entry) bool {
	return a.removal(e, erasure, func(op *operation) bool { return op.Key == e.Key })
}

func (a *audit) mayBeBelowStart(e *entry) bool {
	offset := a.lowestOffset(e)
	switch {
	case offset >= a.start[e.Part]:
		return false
	case a.removal(e, truncateBefore, func(op *operation) bool { return offset < op.Offset }):
		return true
	case e.Part.topic() == queue:
		return a.consumedByAll(e)
	case e.Part.topic() == stream:
		// Whole segments go, and the model does not know the size of what was aborted.
		return a.taken.Sub(e.write.At) >= retainAge || a.bytesFrom(e.Part, offset) > retainBytes/2
	default:
		return false
	}
}

func (a *audit) consumedByAll(e *entry) bool {
	for g := range group(len(groups)) {
		if !a.handled(g, e) {
			return false
		}
	}
	return true
}

// bytesFrom is at least the size that the log has had from an offset on.
func (a *audit) bytesFrom(p part, offset int64) (total int) {
	const overhead = 500 // a batch's header, a marker, and the headers of a dead letter
	for _, e := range slices.Backward(a.byOffset[p]) {
		if total > retainBytes {
			break
		}
		if e.offset >= offset || e.offset == unknown {
			total += e.Size + overhead
		}
	}
	return total
}

func (a *audit) mayBeCompacted(e *entry) bool {
	if e.Part.topic() != table {
		return false
	}
	offset := a.lowestOffset(e)
	return e.Size == tombstone || slices.ContainsFunc(a.byKey[partKey{e.Part, e.Key}], func(newer *entry) bool {
		if newer.offset == unknown {
			// Only a truncation or a newer record can hide one that has replaced another.
			return newer != e && (newer.Size == tombstone || a.mayBeCut(newer))
		}
		return newer.offset > offset
	})
}

// removedBy returns an operation after which the record cannot be there, or nil.
func (a *audit) removedBy(e *entry) *operation {
	for _, op := range a.removals[e.Part] {
		cut := op.Kind == truncateAfter && e.offset > op.Offset && e.stored < op.began
		below := op.Kind == truncateBefore && e.offset < op.Offset
		erased := op.Kind == erasure && e.Key == op.Key
		if op.precedes(a.from) && (cut || below || erased) {
			return op
		}
	}
	return nil
}
