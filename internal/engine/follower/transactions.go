package follower

import (
	"errors"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// The methods in this file keep a read-only partition up with the transactions
// in its log. They need mu. Committed reads go no further than the
// transactions have been followed, and take a look when they get there.

// resetTracker forgets all that was known.
func (f *Follower) resetTracker(plan *recovery.Plan) {
	f.tracked, f.seen = 0, plan.BatchSummary
	f.txns.Restart(plan.NewState().ForeignBelow)
	f.view.ShowTransactions(f.txns)
}

// trackFromState takes the writer's word for what lies below its recovery point.
func (f *Follower) trackFromState(saved sidefile.State) {
	f.txns.SetForeignBelow(saved.ForeignBelow)
	ended := saved.Recovery.Offset
	if first, ok := saved.FirstOpenTxn.Offset(); ok {
		ended = min(ended, first)
	}
	if saved.Recovery.Offset <= f.plan.End.Offset {
		f.txns.SkipTo(min(ended, f.tracked)) // repacking may have taken a marker before it was read
		return
	}
	f.txns.SkipTo(ended)
	f.tracked = max(f.tracked, ended)
	f.seen.Add(recovery.BatchSummary{BatchBounds: saved.BatchBounds, FirstOpenTxn: saved.FirstOpenTxn})
}

// track follows the transactions to the end, and decides those that a writer has
// left open when it died.
func (f *Follower) track() error {
	if err := f.trackToEnd(); err != nil {
		return err
	}
	left := slices.DeleteFunc(f.txns.Own(), func(o txn.Transaction) bool { return o.Outcome != txn.Undecided })
	if len(left) == 0 {
		return nil
	}
	committed, final, err := f.decisions()
	if err != nil || !final {
		return f.dir.Name(err)
	}
	// A decision is dropped once its markers are written, so look for those again.
	if err := f.lookAtFiles(true); err != nil {
		return err
	}
	if err := f.trackToEnd(); err != nil {
		return err
	}
	// That look may also have shown one of them to be mirrored.
	f.txns.Decide(func(o txn.Transaction) txn.Outcome {
		if !slices.Contains(left, o) {
			return txn.Undecided
		}
		return txn.CommittedIf(committed[o.Producer.ID])
	})
	f.view.ShowTransactions(f.txns)
	return nil
}

func (f *Follower) trackToEnd() error {
	end := f.view.End()
	if from, ok := f.seen.FirstOpenTxn.Offset(); ok {
		// Damage may be only a file that the writer has replaced since the look.
		c := view.NewCursor(f.view.View, max(from, f.tracked, f.view.Start()))
		for relisted := 0; ; relisted++ {
			err := c.Each(end, relisted == view.MaxRelistings, func(b batch.Batch) {
				if b.IsTransactional() {
					f.txns.Observe(b)
				}
			})
			f.tracked = c.Offset()
			if err == nil {
				break
			} else if !errors.Is(err, logerr.ErrCorrupt) {
				return err
			}
			if err := f.lookAtFiles(true); err != nil {
				return err
			}
			c.MoveTo(max(f.tracked, f.view.Start()))
			end = f.view.End()
		}
	}
	f.txns.ReadTo(end, f.seen.BatchBounds)
	f.tracked, f.seen = max(f.tracked, end), recovery.BatchSummary{}
	f.view.ShowTransactions(f.txns)
	return nil
}
