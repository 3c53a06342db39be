package partition

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment/batch"
)

// FirstTransactionID is where the producer ids of Furrow's transactions begin.
// Those below belong to idempotent producers, and to Kafka.
const FirstTransactionID = 1 << 62

// none is an offset beyond all others.
const none = math.MaxInt64

// Transaction is one whose marker has not been written.
type Transaction struct {
	Producer batch.Producer
	First    int64

	// outcome is known before the marker can be written if the disk is full, or
	// the store read-only.
	outcome outcome
}

// interval is the offsets of a transaction, from its first to its marker.
type interval struct{ producer, first, marker int64 }

// view is what readers must know about the transactions near the end. It is
// never changed.
type view struct {
	stable  int64      // committed reads stop here
	aborted []interval // whose markers readers may not be able to see

	round   *Round // that is being committed, if any
	written int64  // where its batches end
}

// transactions follows the transactions of a log. Its lock is taken last.
type transactions struct {
	view         atomic.Pointer[view] // nil while there is nothing to know
	abortedBelow atomic.Int64         // that of marks, for readers

	mu           sync.Mutex
	open         []Transaction // by their first offsets
	aborted      []interval
	unsynced     []interval // ended, with markers that may not be on disk
	marks        sidefile.Marks
	foreignBelow int64 // see sidefile.State
	ceiling      int64 // a read-only partition has followed its log this far
	round        *Round
	written      int64
}

func (t *transactions) find(producer int64) int {
	return slices.IndexFunc(t.open, func(o Transaction) bool { return o.Producer.ID == producer })
}

// observe takes in the log's next batch, and returns the abort that it is, if any.
// Readers learn of it from show.
func (t *transactions) observe(b batch.Batch) (abort sidefile.Abort, isAbort bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.marks.Note(b)
	if !b.IsTransactional() || b.Count() == 0 {
		return abort, false
	}
	i := t.find(b.ProducerID())
	marker, ends := b.Marker()
	if i < 0 && !b.IsControl() {
		t.open = append(t.open, Transaction{b.Producer(), b.BaseOffset(), open})
	}
	if i < 0 || !ends {
		return abort, false
	}
	ended := interval{b.ProducerID(), t.open[i].First, b.BaseOffset()}
	t.open = slices.Delete(t.open, i, i+1)
	// Joining two only makes the next open read more.
	const mostApart = 16
	if n := len(t.unsynced); n == mostApart || n > 0 && ended.first < t.unsynced[n-1].marker {
		ended := interval{first: min(ended.first, t.unsynced[n-1].first), marker: ended.marker}
		t.unsynced[n-1] = ended
	} else {
		t.unsynced = append(t.unsynced, ended)
	}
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

// show gives readers, who can see the log as far as end, a new view.
func (t *transactions) show(end int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.aborted = slices.DeleteFunc(t.aborted, func(a interval) bool { return a.marker < end })
	v := &view{stable: t.ceiling, aborted: slices.Clone(t.aborted), round: t.round, written: t.written}
	for _, o := range t.open {
		switch o.outcome {
		case open:
			v.stable = min(v.stable, o.First)
		case hidden:
			v.aborted = append(v.aborted, interval{o.Producer.ID, o.First, none})
		}
	}
	if v.stable == none && len(v.aborted) == 0 {
		v = nil
	}
	t.abortedBelow.Store(t.marks.AbortedBelow)
	t.view.Store(v)
}

// edit changes t under its lock.
func (t *transactions) edit(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

// where returns the open transactions that match.
func (t *transactions) where(match func(Transaction) bool) (found []Transaction) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range t.open {
		if match(o) {
			found = append(found, o)
		}
	}
	return found
}

// ours reports whether this store decides on o. It needs mu.
func (t *transactions) ours(o Transaction) bool {
	return o.Producer.ID >= FirstTransactionID && o.First >= t.foreignBelow
}

// undecided is ours for one whose outcome is not known yet.
func (t *transactions) undecided(o Transaction) bool { return o.outcome == open && t.ours(o) }

// decide settles the outcome of the open transactions that match.
func (t *transactions) decide(match func(Transaction) bool, committed func(producer int64) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, o := range t.open {
		if o.outcome == open && match(o) {
			t.open[i].outcome = hidden
			if committed(o.Producer.ID) {
				t.open[i].outcome = shown
			}
		}
	}
}

// asOf returns the first offset of the oldest transaction that has no marker
// below durable, which never falls, and the marks.
func (t *transactions) asOf(durable int64) (unended sidefile.Earliest, marks sidefile.Marks) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unsynced = slices.DeleteFunc(t.unsynced, func(u interval) bool { return u.marker < durable })
	for _, u := range t.unsynced {
		unended.Note(u.first)
	}
	if len(t.open) > 0 {
		unended.Note(t.open[0].First)
	}
	return unended, t.marks
}

// cut forgets the log from next on, and all of it if empty.
func (t *transactions) cut(next int64, empty bool) {
	t.edit(func() {
		t.open = slices.DeleteFunc(t.open, func(o Transaction) bool { return o.First >= next || empty })
		t.aborted, t.unsynced, t.marks = nil, nil, t.marks.Below(next)
		if t.foreignBelow != none {
			t.foreignBelow = min(t.foreignBelow, next)
		}
	})
}

// stable returns the end for committed reads.
func (p *Partition) stable() int64 {
	end := p.end.Load() // first, since a view covers all that is below it
	if v := p.txns.view.Load(); v != nil && v.stable < end {
		return min(max(v.stable, p.start.Load()), end)
	}
	return end
}

// awaitStable is stable, but waits for a round that holds back something whose
// caller may have been told that it is stored.
func (p *Partition) awaitStable() int64 {
	if v := p.txns.view.Load(); v != nil && v.round != nil && (p.end.Load() > v.written || v.round.decided.Load()) {
		<-v.round.done
	}
	return p.stable()
}

// HasHolesFrom reports whether any offset from that one on may hold no committed
// record.
func (p *Partition) HasHolesFrom(offset int64) (holes bool) {
	p.txns.edit(func() { holes = offset < p.txns.marks.HolesBelow || len(p.txns.open) > 0 })
	return holes || offset < p.dir.GapsBelow.Load()
}
