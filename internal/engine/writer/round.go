package writer

import (
	"errors"
	"fmt"

	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
)

// Part is one partition's part in a round of transactions.
type Part struct {
	Writer *Writer

	// Conditional keeps the next offset as it is from the round's admission to its
	// write. Next is then that offset.
	Conditional bool
	Next        int64

	Requests []*Request // those that were admitted
	End      int64      // the offset after them, once they are written
}

// WriteRound calls admit, which gives the parts their requests, and writes those,
// unsynced. It calls written after each part. One round at a time may be under way.
func WriteRound(round *txn.Round, parts []*Part, admit func(), written func(*Part)) {
	var locked, others []*Part
	for _, p := range parts {
		if p.Conditional {
			p.Writer.mu.Lock()
			p.Next, locked = p.Writer.log.next, append(locked, p)
		} else {
			others = append(others, p)
		}
	}
	admit()
	for _, p := range locked {
		p.write(round)
		p.Writer.mu.Unlock()
		written(p)
	}
	for _, p := range locked {
		p.Writer.env.Pool.closeExcess()
	}
	for _, p := range others {
		p.Writer.mu.Lock()
		p.write(round)
		p.Writer.mu.Unlock()
		written(p)
		p.Writer.env.Pool.closeExcess()
	}
}

// write needs the append lock.
func (p *Part) write(round *txn.Round) {
	if len(p.Requests) == 0 {
		return
	}
	w := p.Writer
	// The tracker learns of the round first, or its transactions would pass for ones
	// left open.
	w.txns.SetRound(round, w.log.next)
	w.log.writeGroup(p.Requests, true)
	p.End = w.log.next
	w.txns.SetRound(round, p.End)
	w.view.ShowTransactions(w.txns)
}

// Finish writes the markers. With a cause, the outcome is unknown: the transactions stay
// open, and the partition fails.
func (p *Part) Finish(outcomeOf func(txn.Transaction) txn.Outcome, cause error) {
	if len(p.Requests) == 0 {
		return
	}
	w := p.Writer
	if cause != nil {
		_ = w.gate.fail(fmt.Errorf("the outcome of a transaction is unknown: %w", cause)) // the round reports it
	} else {
		w.txns.Decide(outcomeOf)
	}
	w.txns.SetRound(nil, 0)
	if err := w.writeMarkers(); err != nil && !errors.Is(err, logerr.ErrFailed) && !errors.Is(err, logerr.ErrClosed) {
		w.dir.Logger.Warn("cannot write the marker of a transaction yet; will keep trying", "partition", w.dir.String(), "error", err)
	}
}
