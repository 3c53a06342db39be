package txn

import (
	"slices"
	"sync"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment/batch"
)

// Tracker follows the transactions of one log. It is safe for concurrent use.
type Tracker struct {
	mu       sync.Mutex    // guards the rest
	open     []Transaction // by their first offsets
	aborted  []interval
	unsynced []interval // ended, with markers that may not be below the recovery point
	volatile []interval // ended, with markers that may not be durable
	marks    sidefile.BatchBounds

	foreignBelow int64 // see sidefile.State
	readTo       int64 // a follower has read its log this far; MaxOffset for a writer
	round        *Round
	roundEnd     int64
}

// NewTracker returns the tracker of a writer, whose log was saved with that state.
func NewTracker(state sidefile.State) *Tracker {
	return &Tracker{marks: state.BatchBounds, foreignBelow: state.ForeignBelow, readTo: MaxOffset}
}

// Observe takes in the log's next batch, and returns the abort that it is, if any.
// Readers learn of it at the next Publish.
func (t *Tracker) Observe(b batch.Batch) (abort sidefile.Abort, isAbort bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.marks.Note(b)
	if !b.IsTransactional() || b.Count() == 0 {
		return abort, false
	}
	i := slices.IndexFunc(t.open, func(o Transaction) bool { return o.Producer.ID == b.ProducerID() })
	if i < 0 && !b.IsControl() {
		t.open = append(t.open, Transaction{Producer: b.Producer(), First: b.BaseOffset()})
	}
	marker, ends := b.Marker()
	if i < 0 || !ends {
		return abort, false
	}
	ended := interval{b.ProducerID(), t.open[i].First, b.BaseOffset()}
	t.open = slices.Delete(t.open, i, i+1)
	t.unsynced, t.volatile = addInterval(t.unsynced, ended), addInterval(t.volatile, ended)
	if marker != batch.Abort {
		return abort, false
	}
	t.aborted = append(t.aborted, ended)
	abort = sidefile.Abort{Producer: ended.producer, First: ended.first, Marker: ended.marker, Stable: b.NextOffset()}
	if len(t.open) > 0 {
		abort.Stable = t.open[0].First
	}
	return abort, true
}

// addInterval keeps the list short by joining neighbours, which only makes the next
// Open read more.
func addInterval(list []interval, next interval) []interval {
	const maxLen = 16
	n := len(list)
	if n < maxLen && (n == 0 || next.first >= list[n-1].marker) {
		return append(list, next)
	}
	list[n-1] = interval{first: min(next.first, list[n-1].first), marker: next.marker}
	return list
}

// Publish passes store what readers must know who can see the log as far as end: a
// snapshot, or nil if there is nothing to know, and the offset below which all abort
// markers lie. Calls of store do not overlap.
func (t *Tracker) Publish(end int64, store func(s *Snapshot, abortedBelow int64)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.aborted = slices.DeleteFunc(t.aborted, func(a interval) bool { return a.marker < end })
	stable, aborted := t.readTo, slices.Clone(t.aborted)
	for _, o := range t.open {
		switch o.Outcome {
		case Undecided:
			stable = min(stable, o.First)
		case Aborted:
			aborted = append(aborted, interval{o.Producer.ID, o.First, MaxOffset})
		}
	}
	var s *Snapshot
	if stable != MaxOffset || len(aborted) > 0 {
		s = &Snapshot{Stable: stable, aborted: aborted, round: t.round, roundEnd: t.roundEnd}
	}
	store(s, t.marks.AbortedBelow)
}

// Marks returns the bounds on the log's unusual batches.
func (t *Tracker) Marks() sidefile.BatchBounds {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.marks
}

// RaiseMarks takes in the marks of batches that did not pass through Observe.
func (t *Tracker) RaiseMarks(marks sidefile.BatchBounds) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.marks = t.marks.Join(marks)
}

// NoneSequenced says that the log has been searched, and has no idempotent append.
func (t *Tracker) NoneSequenced() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.marks.SequencedBelow = 0
}

// ForeignBelow returns the offset below which transactions were mirrored from another
// store. It is MaxOffset while the partition is a mirror.
func (t *Tracker) ForeignBelow() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.foreignBelow
}

// SetForeignBelow changes that offset.
func (t *Tracker) SetForeignBelow(offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.foreignBelow = offset
}

// SetRound says which round is being committed, or nil, and where its batches end.
func (t *Tracker) SetRound(r *Round, end int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.round, t.roundEnd = r, end
}

// isOwn reports whether this store decides the outcome of o. It needs mu.
func (t *Tracker) isOwn(o Transaction) bool {
	return o.Producer.ID >= FirstID && o.First >= t.foreignBelow
}

func (t *Tracker) where(match func(Transaction) bool) (found []Transaction) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range t.open {
		if match(o) {
			found = append(found, o)
		}
	}
	return found
}

// Own returns this store's transactions that have no marker.
func (t *Tracker) Own() []Transaction { return t.where(t.isOwn) }

// PendingMarkers returns the transactions that have an outcome, and no marker yet.
func (t *Tracker) PendingMarkers() []Transaction {
	return t.where(func(o Transaction) bool { return o.Outcome != Undecided })
}

// Blocking returns the transactions that hold readers up, and that no round is about
// to end.
func (t *Tracker) Blocking() []Transaction {
	return t.where(func(o Transaction) bool { return o.Outcome == Undecided && (t.round == nil || !t.isOwn(o)) })
}

// OpenBelow reports whether a transaction without a marker begins below offset.
func (t *Tracker) OpenBelow(offset int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.open) > 0 && t.open[0].First < offset
}

// Decide gives this store's undecided transactions the outcomes that outcomeOf returns.
func (t *Tracker) Decide(outcomeOf func(Transaction) Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, o := range t.open {
		if o.Outcome == Undecided && t.isOwn(o) {
			t.open[i].Outcome = outcomeOf(o)
		}
	}
}

// AbortForeign aborts a producer's transaction that is another store's to end, and
// reports whether there is one.
func (t *Tracker) AbortForeign(producer int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.open, func(o Transaction) bool { return o.Producer.ID == producer })
	if i < 0 || t.open[i].Outcome == Committed || t.isOwn(t.open[i]) {
		return false
	}
	t.open[i].Outcome = Aborted
	return true
}

// EndedBelow reports whether all of this store's transactions that began below offset
// have their markers below durable, which never falls.
func (t *Tracker) EndedBelow(offset, durable int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.volatile = slices.DeleteFunc(t.volatile, func(u interval) bool { return u.marker < durable })
	return !slices.ContainsFunc(t.open, func(o Transaction) bool { return o.First < offset && t.isOwn(o) }) &&
		!slices.ContainsFunc(t.volatile, func(u interval) bool { return u.first < offset })
}

// FirstOpen returns the first offset of the oldest transaction that has no marker.
func (t *Tracker) FirstOpen() (first sidefile.MinOffset) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.open) > 0 {
		first.Note(t.open[0].First)
	}
	return first
}

// FirstOpenAt is FirstOpen for the log as far as its recovery point, which never falls.
func (t *Tracker) FirstOpenAt(recoveryPoint int64) (first sidefile.MinOffset) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unsynced = slices.DeleteFunc(t.unsynced, func(u interval) bool { return u.marker < recoveryPoint })
	for _, u := range t.unsynced {
		first.Note(u.first)
	}
	if len(t.open) > 0 {
		first.Note(t.open[0].First)
	}
	return first
}

// Truncate forgets the log from next on, and all of it if it is left empty.
func (t *Tracker) Truncate(next int64, empty bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = slices.DeleteFunc(t.open, func(o Transaction) bool { return o.First >= next || empty })
	t.aborted, t.unsynced, t.volatile, t.marks = nil, nil, nil, t.marks.Below(next)
	if t.foreignBelow != MaxOffset {
		t.foreignBelow = min(t.foreignBelow, next)
	}
}

// The methods below are for a follower, which reads a log that another process writes.

// Restart forgets all that was known.
func (t *Tracker) Restart(foreignBelow int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open, t.aborted, t.unsynced, t.volatile, t.readTo = nil, nil, nil, nil, 0
	t.marks, t.foreignBelow = sidefile.BatchBounds{}, foreignBelow
}

// SkipTo forgets the transactions that begin below an offset, which have all ended.
func (t *Tracker) SkipTo(offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = slices.DeleteFunc(t.open, func(o Transaction) bool { return o.First < offset })
}

// ReadTo says that all transactions below end have been observed, in batches with
// those marks. Committed reads go no further.
func (t *Tracker) ReadTo(end int64, marks sidefile.BatchBounds) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.marks, t.readTo, t.unsynced, t.volatile = t.marks.Join(marks), end, nil, nil
}
