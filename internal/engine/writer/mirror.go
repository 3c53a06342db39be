package writer

import (
	"cmp"
	"math"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/txn"
)

// AppendMirrored stores another log's batches as they are, as the sync mode demands.
func (w *Writer) AppendMirrored(requests []*Request) error {
	durable := w.settings.Get().Sync == config.SyncAlways
	var written int64
	var rolled bool
	w.write(func(log *appender) {
		log.writeMirrored(requests, durable)
		written, rolled = log.next, len(log.rolled) > 0
		w.view.ShowTransactions(w.txns)
		if !durable {
			w.view.SetEnd(written)
		}
	})
	var err error
	if durable {
		err = w.SyncWritten(written)
	}
	w.view.ShowTransactions(w.txns)
	w.afterUnsynced(rolled && !durable)
	return cmp.Or(err, firstError(requests))
}

func (a *appender) writeMirrored(requests []*Request, durable bool) {
	a.writeGroup(requests, durable)
	var marks sidefile.BatchBounds
	for _, r := range requests {
		if r.Err == nil {
			marks.Note(r.Batch)
			a.NoteMirrored(r.Batch.NextOffset())
			// What is appended here from now on fences the source off.
			a.leaderEpoch.Store(max(a.leaderEpoch.Load(), min(r.Batch.LeaderEpoch(), math.MaxInt32-1)+1))
		}
	}
	a.txns.RaiseMarks(marks)
}

// IsBrokers reports whether a Kafka broker has had the partition.
func (s *shared) IsBrokers() bool { return s.broker.Known }

// NoteMirrored says that a mirror's source has the log as far as end.
func (s *shared) NoteMirrored(end int64) {
	if s.broker.Known {
		s.mirroredBelow.Store(end)
	}
}

// IsPromoted reports whether a broker's partition that ends at next has been a mirror,
// and has taken other appends since.
func (s *shared) IsPromoted(next int64) bool {
	mirrored := s.mirroredBelow.Load()
	return mirrored > 0 && mirrored < next
}

// SetMirroring says whether the transactions that begin from now on are another store's,
// whose markers are to come from there, so that recovery must not abort them.
//
// It syncs first, so that no power cut moves a transaction, or its lack of a marker, to
// the other side of the bound.
func (w *Writer) SetMirroring(mirroring bool) error {
	if err := w.gate.check(); err != nil || mirroring == (w.txns.ForeignBelow() == txn.MaxOffset) {
		return err
	}
	_, bound := w.Contents()
	if err := w.SyncWritten(bound); err != nil {
		return err
	}
	if mirroring {
		bound = txn.MaxOffset
	}
	if err := w.UpdateState(func(state *sidefile.State) { state.ForeignBelow = bound }); err != nil {
		if closed := w.view.CheckOpen(); closed != nil {
			return closed
		}
		return w.gate.fail(err) // the bound may be on disk or not, and recovery goes by it
	}
	w.txns.SetForeignBelow(bound)
	return nil
}
