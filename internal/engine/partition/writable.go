package partition

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/capture"
	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/engine/mirror"
	"github.com/furrow/furrow/internal/engine/producers"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Writable is a partition of a writable store. It is safe for concurrent use.
type Writable struct {
	*Partition
	Writer   *writer.Writer
	Cleaner  *cleaner.Cleaner
	Captures *capture.Source

	settings  config.Current
	producers *producers.Producers
	space     *space.Space
}

func openWritable(env Env, dir *segfile.Dir, plan *recovery.Plan, settings config.Settings) (*Partition, error) {
	if err := applyPlan(dir, plan); err != nil {
		return nil, dir.Name(err)
	}
	plan.Durable = plan.End.Offset
	v, txns := view.New(dir, plan), txn.NewTracker(plan.NewState())
	p := &Writable{space: env.Space}
	p.settings.Set(settings)
	w, err := writer.Open(env.Writer, env.Space, v, plan, txns, &p.settings, func() { p.Cleaner.Jobs.Schedule() })
	if err != nil {
		v.Close(func() {})
		return nil, err
	}
	keys := keyindex.NewKeys(v.View, w, &p.settings)
	p.Partition = &Partition{View: v.View, id: plan.Source.ID, txns: txns, keys: keys, writable: p, close: p.closeParts}
	p.Writer, p.ByKey = w, keyindex.Finder{View: v.View, Keys: keys}
	p.producers = producers.New(plan, v.View, w, txns, p.space)
	p.Cleaner = cleaner.New(env.Cleaner, cleaner.Log{View: v, Writer: w, Producers: p.producers, Keys: keys, Txns: txns, Settings: &p.settings}, plan)
	p.Captures = &capture.Source{ID: p.id, View: v.View, Writer: w, Cleaner: p.Cleaner}
	p.space.SetQueue(dir.Path, settings.RetainUntilConsumed)
	if p.space.IsCapped() && plan.SequencedBelow > 0 {
		// Appends must leave room to save them. An idempotent append reports a failure.
		_ = p.producers.Load()
	}
	p.Cleaner.Jobs.Schedule()
	return p.Partition, nil
}

func applyPlan(dir *segfile.Dir, plan *recovery.Plan) error {
	logger := dir.Logger.With("partition", dir.String())
	if plan.State == nil && !plan.Source.New && plan.Source.Kafka == nil {
		logger.Warn("the state file is missing or garbled, so only the newest segment was checked")
	}
	if plan.LastSegmentShort {
		logger.Error("the newest segment has lost data that was on disk; appends go on at the recorded end",
			"segment", plan.End.Segment, "end", plan.End.Offset)
	}
	return plan.Apply(func(torn recovery.TornRange, path string) {
		logger.Warn("set aside the torn tail of the log", "segment", torn.Base, "position", torn.Position, "bytes", torn.Length,
			"reason", torn.Reason, "end", plan.End.Offset, "saved", path)
	})
}

func (p *Writable) closeParts() error {
	return p.Writer.Close(func() {
		p.Cleaner.Close()
		p.keys.Close()
		p.producers.Close()
		p.space.SetQueue(p.Dir().Path, false)
	})
}

// Configure changes the settings for the appends that follow.
func (p *Writable) Configure(settings config.Settings) {
	p.settings.Set(settings)
	p.Dir().IndexInterval.Store(int64(p.settings.Get().IndexInterval))
	p.space.SetQueue(p.Dir().Path, settings.RetainUntilConsumed)
	p.Writer.Reconfigure()
	p.Cleaner.Jobs.Configured()
}

// FinishPriority returns the claim on room of a transaction that finishes a record.
func (p *Writable) FinishPriority(offset int64) space.Priority {
	oldest := p.SegmentOf(p.Start())
	span, _ := oldest.Span() // a missing segment has no bytes
	return p.space.PriorityOf(space.Finishing{
		Dir: p.Dir().Path, InQueue: p.settings.Get().RetainUntilConsumed,
		InOldest: span.Limit == 0 || offset < span.Limit, SegmentBytes: span.End,
	})
}

// LastErr returns why the partition has failed, or its work in the background is failing.
func (p *Writable) LastErr() error {
	err := p.Writer.LastErr()
	if errors.Is(err, logerr.ErrFailed) {
		return err
	}
	return cmp.Or(p.Cleaner.Jobs.LastErr(), err)
}

// Mirror stores batches of another log, which are checked and in order, at their own
// offsets. Those that it has already must be the same.
func (p *Writable) Mirror(noRound txn.NoRound, batches []batch.Batch) error {
	for len(batches) > 0 {
		n := mirror.Run(batches)
		if err := p.mirrorRun(noRound, batches[:n]); err != nil {
			return err
		}
		batches = batches[n:]
	}
	return nil
}

func (p *Writable) mirrorRun(noRound txn.NoRound, batches []batch.Batch) error {
	m := mirror.Mirror{View: p.View, Writer: p.Writer, Txns: p.txns, AllowGaps: p.settings.Get().Compact}
	requests, refused := m.Prepare(noRound, batches)
	if len(requests) == 0 {
		return refused
	}
	err := p.keys.BlockConditionalAppends(func() error {
		return p.producers.WithoutLoading(func() error { return p.Writer.AppendMirrored(requests) })
	})
	return cmp.Or(err, refused)
}

// EndOpenTransactions ends the transactions that the last writer left open: those that
// it had decided to commit with a commit, and the others with an abort.
func (p *Writable) EndOpenTransactions(committed map[int64]bool) error {
	p.txns.Decide(func(o txn.Transaction) txn.Outcome { return txn.CommittedIf(committed[o.Producer.ID]) })
	aborts := slices.ContainsFunc(p.txns.PendingMarkers(), func(o txn.Transaction) bool { return o.Outcome == txn.Aborted })
	if err := p.Writer.WritePendingMarkers(); err != nil || !aborts {
		return err
	}
	// The .txnindex is not synced, so only the state is sure to tell a repair of the abort.
	if err := p.Writer.SyncThrough(p.End(), 0); err != nil {
		return err
	}
	return p.Writer.UpdateState(func(*sidefile.State) {})
}

// EndedBelow reports whether all of this store's transactions that began below offset
// have their markers on disk.
func (p *Writable) EndedBelow(offset int64) bool { return p.txns.EndedBelow(offset, p.Durable()) }

// Abort durably aborts an open transaction that another store has begun.
func (p *Writable) Abort(producer int64) error {
	return p.Cleaner.BetweenChanges(func() error {
		if !p.txns.AbortForeign(producer) {
			return p.Dir().Name(fmt.Errorf("%w: producer %d has no open transaction that can be aborted", logerr.ErrNotFound, producer))
		}
		return p.Writer.WritePendingMarkers()
	})
}
