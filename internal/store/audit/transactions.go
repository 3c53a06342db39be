package audit

import (
	"maps"
	"slices"

	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment/batch"
)

// gap is a stretch of offsets that no intact batch covers.
type gap struct {
	first, next int64
	resume      place // of the batch after it
	oldestOpen  int64 // no transaction that is open there begins earlier

	// These are of the batch before it.
	epoch int32
	time  int64
}

// place is a position in the segment with that base.
type place struct{ segment, position int64 }

// piece is batches of one transaction, with no gap between them.
type piece struct {
	producer    batch.Producer
	first, next int64
	gapsBefore  int // how many the log has
}

// run is a producer's batches between two of its intact markers. Gaps may have hidden others,
// so each piece may be a transaction of its own.
type run struct {
	pieces []piece
	marker int64 // the offset of the one that ends it, or txn.MaxOffset
}

// transactions finds the runs that have a gap in them or, if no marker ends them, after them.
type transactions struct {
	gaps []gap
	runs []run
	open map[int64][]piece // by producer

	// aborts are the offsets of the intact abort markers that end intact batches.
	aborts []int64

	// lastEnded is where the last of the store's transactions that has its marker begins.
	lastEnded int64

	next  int64 // the offset after the last batch
	epoch int32
	time  int64
}

// observe takes in the next intact batch.
func (t *transactions) observe(b batch.Batch, at place) {
	t.skipTo(b.BaseOffset(), at)
	t.next, t.epoch, t.time = b.NextOffset(), b.LeaderEpoch(), b.MaxTimestamp()
	if !b.IsTransactional() {
		return
	}
	id := b.ProducerID()
	pieces := t.open[id]
	n := len(pieces)
	switch outcome, ends := b.Marker(); {
	case ends && n > 0:
		if outcome == batch.Abort {
			t.aborts = append(t.aborts, b.BaseOffset())
		}
		if pieces[0].gapsBefore < len(t.gaps) {
			t.runs = append(t.runs, run{pieces, b.BaseOffset()})
		}
		if id >= txn.FirstID {
			t.lastEnded = max(t.lastEnded, pieces[0].first)
		}
		delete(t.open, id)
	case b.IsControl():
	case n > 0 && pieces[n-1].gapsBefore == len(t.gaps):
		pieces[n-1].next = b.NextOffset()
	default:
		t.open[id] = append(pieces, piece{b.Producer(), b.BaseOffset(), b.NextOffset(), len(t.gaps)})
	}
}

// skipTo notes any gap before an offset, unless no transaction is open there.
func (t *transactions) skipTo(offset int64, at place) {
	if offset <= t.next || len(t.open) == 0 {
		return
	}
	g := gap{first: t.next, next: offset, resume: at, oldestOpen: t.next, epoch: t.epoch, time: t.time}
	for _, pieces := range t.open {
		g.oldestOpen = min(g.oldestOpen, pieces[0].first)
	}
	t.gaps = append(t.gaps, g)
}

// finish says where the log ends.
func (t *transactions) finish(end int64) {
	t.skipTo(end, place{segment: end})
	for _, id := range slices.Sorted(maps.Keys(t.open)) {
		if pieces := t.open[id]; pieces[0].gapsBefore < len(t.gaps) {
			t.runs = append(t.runs, run{pieces, txn.MaxOffset})
		}
	}
}
