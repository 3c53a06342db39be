package partition

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/base/background"
	"github.com/furrow/furrow/log/logerr"
)

// Chores is a store's background work on what its partitions hold. Retention has
// a goroutine of its own, so that it never waits for a long compaction.
type Chores struct {
	retention, compaction *background.Queue[*Partition]
	holdUntil             atomic.Pointer[time.Time]
}

// NewChores returns the queues, which run nothing until a partition asks.
func NewChores() *Chores {
	c := new(Chores)
	c.retention = background.NewQueue(func(_ context.Context, p *Partition) {
		wait, err := p.retain()
		p.choreDone(c.retention, &p.retentionTrouble, "retention", wait, err)
	})
	c.compaction = background.NewQueue(func(ctx context.Context, p *Partition) {
		wait, err := p.compactIfDue(ctx)
		p.choreDone(c.compaction, &p.compactionTrouble, "compaction or key indexing", wait, errors.Join(err, p.tendKeys()))
	})
	return c
}

const (
	// holdFor is how long after Open, and after each topic that it has configured
	// since, a program has to configure the next.
	holdFor = 30 * time.Second

	// holdAfterLookup is how long it has once it has asked for the topic as it is.
	holdAfterLookup = 5 * time.Second
)

// Opened says that the program has been given the store.
func (c *Chores) Opened() { c.extendHold() }

func (c *Chores) extendHold() { c.holdUntil.Store(new(time.Now().Add(holdFor))) }

// heldFor returns how much longer retention and compaction leave the partition alone.
// Its stored settings may be about to change, so they delete nothing until the program
// has configured it, appended to it or committed in it, or has had the time to.
func (p *Partition) heldFor() time.Duration {
	if !p.held.Load() {
		return 0
	}
	until := p.env.Chores.holdUntil.Load()
	if until == nil {
		return holdFor
	}
	left := time.Until(*until)
	if lookedUp := p.lookedUp.Load(); lookedUp != nil {
		left = min(left, time.Until(lookedUp.Add(holdAfterLookup)))
	}
	if left <= 0 {
		p.held.Store(false)
	}
	return left
}

// LookedUp says that the program has asked for the partition's topic by name.
func (p *Partition) LookedUp() {
	if p.held.Load() && p.lookedUp.CompareAndSwap(nil, new(time.Now())) {
		p.scheduleChores()
	}
}

// InUseUpTo says that a group has finished records below an offset.
func (p *Partition) InUseUpTo(offset int64) {
	if offset > p.start.Load() && p.held.Swap(false) {
		p.scheduleChores()
	}
}

// Close stops the work.
func (c *Chores) Close() {
	c.retention.Close()
	c.compaction.Close()
}

// never is the wait for something that only a new append can make due.
const never = time.Duration(1<<63 - 1)

// trouble is how a chore has been failing.
type trouble struct {
	err   error
	pause time.Duration // before the next try
	until time.Time
}

// scheduleChores is called when something may have become due.
func (p *Partition) scheduleChores() {
	p.troubleMu.Lock()
	defer p.troubleMu.Unlock()
	s := p.settings.Load()
	if p.watch != nil || p.closed.Load() {
		return
	}
	if s.RetainAge > 0 || s.RetainBytes > 0 || s.SegmentAge > 0 || s.UntilConsumed || p.leftovers.Load() {
		p.env.Chores.retention.Schedule(p, max(time.Until(p.retentionTrouble.until), 0))
	}
	if s.KeyIndex {
		p.hadKeyIndex.Store(true)
	}
	if s.Compact || p.hadKeyIndex.Load() {
		p.env.Chores.compaction.Schedule(p, max(time.Until(p.compactionTrouble.until), 0))
	}
}

// choreDone reports a chore's failure, and schedules its next run.
func (p *Partition) choreDone(queue *background.Queue[*Partition], t *trouble, what string, wait time.Duration, err error) {
	p.troubleMu.Lock()
	defer p.troubleMu.Unlock()
	if p.closed.Load() || errors.Is(err, context.Canceled) {
		return
	}
	if err == nil {
		*t = trouble{}
	} else {
		wait = min(max(2*t.pause, time.Second), time.Minute)
		*t = trouble{err, wait, time.Now().Add(wait)}
		p.dir.Logger.Warn(what+" has failed", "partition", p.String(), "error", err, "retry", wait)
	}
	if wait != never && !errors.Is(err, logerr.ErrFailed) {
		queue.Schedule(p, min(wait, 24*time.Hour))
	}
}

// stopChores waits for the work in progress on a partition that is marked closed.
func (p *Partition) stopChores() {
	p.compacting <- struct{}{}
	defer func() { <-p.compacting }()
	p.changeMu.Lock()
	defer p.changeMu.Unlock()
	p.keys.mu.Lock()
	defer p.keys.mu.Unlock()
	if p.keys.index != nil && p.failure.Load() == nil {
		_ = p.flushKeys() // it saves the next open some reading, no more
	}
	p.unloadKeys()
	p.troubleMu.Lock()
	defer p.troubleMu.Unlock()
	p.env.Chores.retention.Forget(p)
	p.env.Chores.compaction.Forget(p)
}
