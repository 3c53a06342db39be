package view

import (
	"errors"
	"fmt"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// lookahead finds how the transactions that a reader is in the middle of have
// ended. It trusts the markers and not .txnindex, which has no checksum, and reads
// each byte at most once.
type lookahead struct {
	Cursor
	endings map[int64][]ending // by producer: those between the reader and the cursor
}

type ending struct {
	offset  int64 // of the marker
	outcome txn.Outcome
}

// outcomeOf is for the batches below the stable offset, in their order. A marker
// counts as aborted, since no reader sees it.
func (r *Reader) outcomeOf(b batch.Batch) (txn.Outcome, error) {
	v, producer, base := r.v, b.ProducerID(), b.BaseOffset()
	if b.IsControl() {
		if r.ahead != nil {
			r.ahead.forget(producer, base)
		}
		return txn.Aborted, nil
	}
	if r.opts.Uncommitted {
		return txn.Committed, nil
	}
	if s := v.txns.Load(); s != nil && s.IsAborted(producer, base) {
		return txn.Aborted, nil
	}
	abortedBelow := min(v.abortedBelow.Load(), v.End())
	if base >= abortedBelow {
		return txn.Committed, nil
	}
	if r.ahead == nil {
		r.ahead = &lookahead{Cursor: Cursor{v: v, belowStart: true}, endings: map[int64][]ending{}}
	}
	found, err := r.ahead.find(b, abortedBelow)
	if damage, ok := errors.AsType[*logerr.CorruptError](err); ok {
		// Only this batch is lost by it. The reader meets the rest in its turn.
		return txn.Undecided, r.Malformed(b, fmt.Errorf("%w at offset %d may hide the end of the batch's transaction", logerr.ErrCorrupt, damage.First))
	}
	return found, err
}

// forget drops a producer's markers up to an offset that the reader has reached.
func (l *lookahead) forget(producer, offset int64) {
	rest := l.endings[producer]
	for len(rest) > 0 && rest[0].offset <= offset {
		rest = rest[1:]
	}
	l.endings[producer] = rest
	if len(rest) == 0 {
		delete(l.endings, producer)
	}
}

// find looks for the marker of a batch of data. No abort lies from end on.
func (l *lookahead) find(data batch.Batch, end int64) (txn.Outcome, error) {
	producer := data.ProducerID()
	if l.offset < data.NextOffset() {
		l.MoveTo(data.NextOffset())
		l.scan.ReadSize = minRead
		clear(l.endings)
	}
	for l.forget(producer, data.BaseOffset()); len(l.endings[producer]) == 0; {
		reads := !l.buffered()
		b, err := l.next(end, false)
		if err != nil {
			return txn.Undecided, err
		} else if b == nil {
			return l.v.outcomeWithoutMarker(data)
		}
		l.offset = l.scan.Offset
		if reads {
			l.scan.ReadSize = min(2*l.scan.ReadSize, maxReadReused)
		}
		if marker, ends := b.Marker(); ends {
			e := ending{b.BaseOffset(), txn.Committed}
			if marker == batch.Abort {
				e.outcome = txn.Aborted
			}
			l.endings[b.ProducerID()] = append(l.endings[b.ProducerID()], e)
		}
	}
	return l.endings[producer][0].outcome, nil
}

// outcomeWithoutMarker is for a transaction that has ended, and has no abort
// marker: unless a repair has given that up, it was committed.
func (v *View) outcomeWithoutMarker(data batch.Batch) (txn.Outcome, error) {
	list, base, gapsBelow := v.Segments(), data.BaseOffset(), v.dir.GapsBelow.Load()
	for _, seg := range list {
		if limit := seg.Limit(); limit != 0 && limit <= base || max(seg.Base, base) >= gapsBelow {
			continue
		}
		aborts, err := ListedAborts(v.dir, txn.MaxOffset, seg)
		if err != nil {
			return txn.Undecided, v.dir.Name(err)
		}
		if slices.ContainsFunc(aborts, func(a sidefile.Abort) bool {
			return a.Producer == data.ProducerID() && a.First <= base && base < a.Marker
		}) {
			return txn.Aborted, nil
		}
	}
	return txn.Committed, nil
}
