package writer

import (
	"cmp"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment/batch"
)

// replayTransactions finds the transactions that the last writer left open.
func (s *shared) replayTransactions(plan *recovery.Plan) error {
	defer s.view.ShowTransactions(s.txns)
	from, ok := plan.FirstOpenTxn.Offset()
	if !ok {
		return nil
	}
	c := view.NewCursor(s.view.View, max(from, plan.Start))
	return c.Each(plan.End.Offset, true, func(b batch.Batch) {
		if !b.IsTransactional() {
			return
		}
		if seg, _ := c.Place(); plan.Source.Kafka == nil {
			s.track(seg, b)
		} else {
			s.txns.Observe(b) // Kafka has listed its own aborts
		}
	})
}

// WritePendingMarkers durably ends the transactions whose outcome the tracker knows.
func (w *Writer) WritePendingMarkers() error {
	if len(w.txns.PendingMarkers()) == 0 {
		return nil
	}
	if err := w.writeMarkers(); err != nil {
		return err
	}
	return w.SyncWritten(w.view.End())
}

// writeMarkers has readers see the outcomes that the tracker knows. Markers that cannot
// be written stay pending, and the flusher tries again.
func (w *Writer) writeMarkers() (err error) {
	var before, written int64
	w.write(func(log *appender) {
		before = log.next
		allShown := w.view.End() == before
		err = log.writeMarkers()
		written = log.next
		if allShown || w.settings.Get().Sync != config.SyncAlways {
			// A marker need not be on disk to be seen: recovery would write it again.
			w.view.SetEnd(written)
		}
	})
	if written > before && w.view.End() < written {
		failure := w.SyncWritten(written)
		err = cmp.Or(err, failure)
	}
	w.view.ShowTransactions(w.txns)
	w.view.Wake()
	return err
}

func (a *appender) writeMarkers() error {
	encoding, now := a.Encoding(), time.Now().UnixMilli()
	pending := a.txns.PendingMarkers()
	requests, markers := make([]Request, len(pending)), make([]*Request, len(pending))
	a.scratch = a.scratch[:0]
	for i, o := range pending {
		marker := batch.Abort
		if o.Outcome == txn.Committed {
			marker = batch.Commit
		}
		from := len(a.scratch)
		a.scratch = encoding.AppendMarker(a.scratch, now, o.Producer, marker)
		requests[i] = Request{Batch: a.scratch[from:], Now: now, Priority: space.Finish}
		markers[i] = &requests[i]
	}
	// In the journal they ride along with the next sync, of any partition.
	a.writeGroup(markers, true)
	err := firstError(markers)
	if err != nil && a.gate.check() == nil {
		a.startFlusher()
	}
	return err
}

func firstError(requests []*Request) error {
	for _, r := range requests {
		if r.Err != nil {
			return r.Err
		}
	}
	return nil
}
