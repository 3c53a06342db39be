package partition

import (
	"errors"
	"fmt"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// outcome is what a reader does with a batch of a transaction.
type outcome int

const (
	shown  outcome = iota
	hidden         // a marker, or aborted data
	open           // not known yet, so committed reads stop before it
)

// lookahead finds how the transactions that a reader is in the middle of have
// ended. It trusts the markers and not .txnindex, which has no checksum, and reads
// each byte at most once.
type lookahead struct {
	cursor
	endings map[int64][]ending // by producer: those between the reader and the cursor
}

type ending struct {
	offset  int64 // of the marker
	outcome outcome
}

// outcomeOf is for the batches below the stable offset, in their order.
func (r *Reader) outcomeOf(b batch.Batch) (outcome, error) {
	p, producer, base := r.p, b.ProducerID(), b.BaseOffset()
	if b.IsControl() {
		if r.ahead != nil {
			r.ahead.forget(producer, base)
		}
		return hidden, nil
	}
	if r.opts.Uncommitted {
		return shown, nil
	}
	if v := p.txns.view.Load(); v != nil {
		if slices.ContainsFunc(v.aborted, func(a interval) bool { return a.producer == producer && a.first <= base && base < a.marker }) {
			return hidden, nil
		}
	}
	abortedBelow := min(p.txns.abortedBelow.Load(), p.end.Load())
	if base >= abortedBelow {
		return shown, nil
	}
	if r.ahead == nil {
		r.ahead = &lookahead{cursor: cursor{p: p, belowStart: true}, endings: map[int64][]ending{}}
	}
	found, err := r.ahead.find(b, abortedBelow)
	if damage, ok := errors.AsType[*logerr.CorruptError](err); ok {
		// Only this batch is lost by it. The reader meets the rest in its turn.
		return open, r.malformed(b, fmt.Errorf("%w at offset %d may hide the end of the batch's transaction", logerr.ErrCorrupt, damage.First))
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
func (l *lookahead) find(data batch.Batch, end int64) (outcome, error) {
	producer := data.ProducerID()
	if l.offset < data.NextOffset() {
		l.moveTo(data.NextOffset())
		l.scan.ReadSize = leastRead
		clear(l.endings)
	}
	for l.forget(producer, data.BaseOffset()); len(l.endings[producer]) == 0; {
		reads := !l.buffered()
		b, err := l.next(end, false)
		if err != nil {
			return open, err
		} else if b == nil {
			return l.p.outcomeWithoutMarker(data)
		}
		l.offset = l.scan.Offset
		if reads {
			l.scan.ReadSize = min(2*l.scan.ReadSize, mostReadReused)
		}
		if marker, ends := b.Marker(); ends {
			e := ending{b.BaseOffset(), shown}
			if marker == batch.Abort {
				e.outcome = hidden
			}
			l.endings[b.ProducerID()] = append(l.endings[b.ProducerID()], e)
		}
	}
	return l.endings[producer][0].outcome, nil
}

// outcomeWithoutMarker is for a transaction that has ended, and has no abort
// marker: unless a repair has given that up, it was committed.
func (p *Partition) outcomeWithoutMarker(data batch.Batch) (outcome, error) {
	list, base, gapsBelow := *p.segments.Load(), data.BaseOffset(), p.dir.GapsBelow.Load()
	for _, seg := range list {
		if limit := seg.Limit(); limit != 0 && limit <= base || max(seg.Base, base) >= gapsBelow {
			continue
		}
		aborts, err := p.abortsIn(none, seg)
		if err != nil {
			return open, p.name(err)
		}
		if slices.ContainsFunc(aborts, func(a sidefile.Abort) bool {
			return a.Producer == data.ProducerID() && a.First <= base && base < a.Marker
		}) {
			return hidden, nil
		}
	}
	return shown, nil
}
