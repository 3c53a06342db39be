package writer

import (
	"errors"
	"fmt"

	"github.com/furrow/furrow/internal/base/parallel"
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
// unsynced. It calls written after each part, for several at once.
func WriteRound(_ txn.Turn, round *txn.Round, parts []*Part, admit func(), written func(*Part)) {
	var conditional, others []*Part
	for _, p := range parts {
		if p.Conditional {
			conditional = append(conditional, p)
		} else {
			others = append(others, p)
		}
	}
	writeConditional(round, conditional, admit, written)
	if len(conditional) > 0 {
		conditional[0].Writer.env.Pool.closeExcess() // not while their locks were held
	}
	parallel.Share(others, func(p *Part) {
		p.Writer.write(func(log *appender) { log.writePart(round, p) })
		written(p)
	})
}

// writeConditional calls admit with the append locks of all the parts held. It then writes
// them in order, and lets go of each lock as soon as its part is written.
func writeConditional(round *txn.Round, parts []*Part, admit func(), written func(*Part)) {
	if len(parts) == 0 {
		admit()
		return
	}
	earlier, last := parts[:len(parts)-1], parts[len(parts)-1]
	last.Writer.writePartAfter(round, last, func() { writeConditional(round, earlier, admit, written) })
	written(last)
}

// writePartAfter sets p.Next, calls before, and writes p's requests, with no append in between.
func (w *Writer) writePartAfter(round *txn.Round, p *Part, before func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p.Next = w.log.next
	before()
	w.log.writePart(round, p)
}

func (a *appender) writePart(round *txn.Round, p *Part) {
	if len(p.Requests) == 0 {
		return
	}
	// The tracker learns of the round first, or its transactions would pass for ones
	// left open.
	a.txns.SetRound(round, a.next)
	a.writeGroup(p.Requests, true)
	p.End = a.next
	a.txns.SetRound(round, p.End)
	a.view.ShowTransactions(a.txns)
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
