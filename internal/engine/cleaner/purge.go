package cleaner

import (
	"context"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
)

// minPurgeInterval keeps a tiny MaxCompactionLag from taking a processor.
const minPurgeInterval = 10 * time.Millisecond

// purger keeps MaxCompactionLag. A purge takes the values that have been replaced out of
// every file, the active segment and the journal included. It is not safe for concurrent use.
type purger struct {
	c      *Cleaner
	idleAt time.Time // when there was last seen to be nothing to purge
}

func newPurger(c *Cleaner) *purger {
	p := &purger{c: c}
	if c.log.View.End() == c.log.View.Start() {
		p.idleAt = time.Now()
	}
	return p
}

// runIfDue purges once half of the lag has passed since the earliest moment at which a
// value may have been replaced, and returns when to look again.
func (p *purger) runIfDue(ctx context.Context) (time.Duration, error) {
	lag := p.c.log.Settings.Get().MaxCompactionLag
	if lag == 0 || p.c.isSuspended() {
		return never, nil
	}
	interval, now := max(lag/2, minPurgeInterval), time.Now()
	state := p.c.log.Writer.SavedState()
	_, next := p.c.log.Writer.Contents()
	if next <= state.Purged {
		p.idleAt = now
		return interval, nil
	}
	for _, since := range []time.Time{p.idleAt, time.UnixMilli(state.PurgeTime)} {
		if age := now.Sub(since); age >= 0 && age < interval { // a clock that was set back proves nothing
			return interval - age, nil
		}
	}
	if err := p.purge(ctx, now); err != nil {
		return never, err
	}
	return max(interval-time.Since(now), 0), nil
}

func (p *purger) purge(ctx context.Context, began time.Time) error {
	c, w := p.c, p.c.log.Writer
	generation := c.log.View.Generation()
	var end int64
	err := c.change(func() (err error) {
		end, err = w.Roll()
		return err
	})
	if err != nil {
		return err
	}
	if w.SavedState().Cleaned < end {
		if err := c.compactBelow(ctx, end); err != nil {
			return err
		}
	}
	if err := w.ClearJournal(); err != nil {
		return c.dir.Name(err)
	}
	return c.change(func() error {
		if err := c.deletePending(); err != nil || generation.Ended() {
			return err
		}
		return w.UpdateState(func(state *sidefile.State) {
			// An open transaction stops compaction short of the end.
			state.Purged, state.PurgeTime = min(max(state.Cleaned, state.Start), end), began.UnixMilli()
		})
	})
}
