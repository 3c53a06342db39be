package state

import "slices"

// entry is a group's progress in a partition, in a form that a change of one range or
// retry alters in about the same time however many there are. It is not safe for
// concurrent use.
type entry struct {
	offset   int64
	finished ordered[Range] // above offset, and apart
	retries  ordered[Retry] // of offsets that are not finished
	note     []byte         // the last holder's; never changed in place
	label    Label
}

func (r Range) key() int64 { return r.Next - 1 }
func (r Retry) key() int64 { return r.Offset }

// progress returns a copy of all that e holds.
func (e *entry) progress() Progress { return Progress{e.offset, e.finished.all(), e.retries.all()} }

// isPlain reports whether e is no more than its offset.
func (e *entry) isPlain() bool { return e.finished.count == 0 && e.retries.count == 0 }

// reach returns the offset after the last that e says anything about.
func (e *entry) reach() int64 { return Progress{e.offset, e.finished.last(), e.retries.last()}.reach() }

// has reports whether an offset is finished.
func (e *entry) has(offset int64) bool {
	r, ok := e.finished.atOrAfter(offset)
	return offset < e.offset || ok && r.First <= offset
}

// covers reports whether all offsets of a range are finished.
func (e *entry) covers(r Range) bool {
	if r.Next <= max(r.First, e.offset) {
		return true
	}
	around, ok := e.finished.atOrAfter(r.Next - 1)
	return ok && around.First <= r.First
}

// news returns, in order, what the moves would add to e, or false if that is nothing.
// Its offset is at least e's.
func (e *entry) news(moves []Progress) (Progress, bool) {
	change := Progress{Offset: e.offset}.Merge(moves...)
	change.Finished = slices.DeleteFunc(change.Finished, e.covers)
	change.Retries = slices.DeleteFunc(change.Retries, func(r Retry) bool {
		stored, ok := e.retries.atOrAfter(r.Offset)
		return ok && stored == r || e.has(r.Offset)
	})
	return change, change.Offset > e.offset || len(change.Finished) > 0 || len(change.Retries) > 0
}

// merge is [Progress.Merge] in place. No range of the change may be empty.
func (e *entry) merge(change Progress) {
	if change.Offset > e.offset {
		e.finish(Range{e.offset, change.Offset})
	}
	for _, r := range change.Finished {
		e.finish(r)
	}
	for _, r := range change.Retries {
		if !e.has(r.Offset) {
			e.retries.put(r)
		}
	}
}

func (e *entry) finish(r Range) {
	for {
		retry, ok := e.retries.atOrAfter(r.First)
		if !ok || retry.Offset >= r.Next {
			break
		}
		e.retries.remove(retry)
	}
	for {
		touching, ok := e.finished.atOrAfter(r.First - 1)
		if !ok || touching.First > r.Next {
			break
		}
		e.finished.remove(touching)
		r = Range{min(r.First, touching.First), max(r.Next, touching.Next)}
	}
	if r.First <= e.offset {
		e.offset = max(e.offset, r.Next)
	} else {
		e.finished.put(r)
	}
}
