package partition

import (
	"errors"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
)

// The methods in this file keep a read-only partition up with the transactions
// in its log. They need the watch's lock. Committed reads go no further than the
// transactions have been followed, and take a look when they get there.

// trackAfresh forgets all that was known.
func (p *Partition) trackAfresh(plan *recovery.Plan) {
	w, t := p.watch, &p.txns
	w.tracked, w.seen = 0, plan.Sightings
	t.edit(func() {
		t.open, t.aborted, t.unsynced, t.ceiling = nil, nil, nil, 0
		t.marks, t.foreignBelow = sidefile.Marks{}, plan.NewState().ForeignBelow
	})
	t.show(0)
}

// trackFromState takes the writer's word for what lies below its recovery point.
func (p *Partition) trackFromState(saved sidefile.State) {
	w, t := p.watch, &p.txns
	t.edit(func() { t.foreignBelow = saved.ForeignBelow })
	if saved.Recovery.Offset <= w.plan.End.Offset {
		return
	}
	ended := saved.Recovery.Offset
	if first, ok := saved.Unended.Offset(); ok {
		ended = min(ended, first)
	}
	t.edit(func() { t.open = slices.DeleteFunc(t.open, func(o Transaction) bool { return o.First < ended }) })
	w.tracked = max(w.tracked, ended)
	w.seen.Add(recovery.Sightings{Marks: saved.Marks, Unended: saved.Unended})
}

// track follows the transactions to the end, and settles those that a writer has
// left open when it died.
func (p *Partition) track() error {
	t := &p.txns
	if err := p.trackToEnd(); err != nil {
		return err
	}
	left := t.where(t.undecided)
	if len(left) == 0 {
		return nil
	}
	committed, final, err := p.env.Store.Decisions()
	if err != nil || !final {
		return p.name(err)
	}
	// A decision is dropped once its markers are written, so look for those again.
	if err := p.lookAtFiles(true); err != nil {
		return err
	}
	if err := p.trackToEnd(); err != nil {
		return err
	}
	// That look may also have shown one of them to be mirrored.
	t.decide(func(o Transaction) bool { return t.ours(o) && slices.Contains(left, o) }, func(producer int64) bool { return committed[producer] })
	t.show(p.end.Load())
	return nil
}

func (p *Partition) trackToEnd() error {
	w, t, end := p.watch, &p.txns, p.end.Load()
	if from, ok := w.seen.Unended.Offset(); ok {
		// Damage may be only a file that the writer has replaced since the look.
		c := cursor{p: p, offset: max(from, w.tracked, p.start.Load())}
		for relisted := 0; ; relisted++ {
			err := p.replay(&c, end, relisted == mostRelistings)
			w.tracked = c.offset
			if err == nil {
				break
			} else if !errors.Is(err, logerr.ErrCorrupt) {
				return err
			}
			if err := p.lookAtFiles(true); err != nil {
				return err
			}
			c.moveTo(max(w.tracked, p.start.Load()))
			end = p.end.Load()
		}
	}
	t.edit(func() { t.marks, t.ceiling, t.unsynced = t.marks.Join(w.seen.Marks), end, nil })
	w.tracked, w.seen = max(w.tracked, end), recovery.Sightings{}
	t.show(end)
	return nil
}
