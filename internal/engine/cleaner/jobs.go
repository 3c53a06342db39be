package cleaner

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/base/background"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// never is the wait for something that only a new append can make due.
const never = time.Duration(1<<63 - 1)

const (
	// maxHold is how long after Open, and after each topic that it has configured since,
	// a program has to configure the next.
	maxHold = 30 * time.Second

	// holdAfterLookup is how long it has once it has asked for the topic as it is.
	holdAfterLookup = 5 * time.Second
)

// Jobs decides when one partition's retention, compaction and repacking run, and remembers how they
// ended. It is safe for concurrent use, with any lock held.
type Jobs struct {
	c         *Cleaner
	scheduler *Scheduler
	purger    *purger

	held      atomic.Bool // see heldFor
	lookedUp  atomic.Pointer[time.Time]
	storeFull atomic.Bool // then compaction is due if it can free anything

	mu                    sync.Mutex // guards the rest
	retention, compaction jobStatus
	stopped               bool
}

// jobStatus is how a job has been failing.
type jobStatus struct {
	lastErr error
	backoff time.Duration
	retryAt time.Time
}

func newJobs(c *Cleaner, held bool) *Jobs {
	j := &Jobs{c: c, scheduler: c.env.Scheduler, purger: newPurger(c)}
	j.held.Store(held)
	return j
}

// Schedule is called when something may have become due.
func (j *Jobs) Schedule() {
	producersBehind := j.c.log.Producers.IsBehind()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped {
		return
	}
	s := j.c.log.Settings.Get()
	if s.RetainAge > 0 || s.RetainBytes > 0 || s.SegmentAge > 0 || s.RetainUntilConsumed || j.c.hasLeftovers.Load() || producersBehind {
		j.scheduler.retention.Schedule(j, max(time.Until(j.retention.retryAt), 0))
	}
	if j.c.log.Keys.NeedsMaintenance() || s.Compact || s.Repack != batch.Uncompressed {
		j.scheduler.compaction.Schedule(j, max(time.Until(j.compaction.retryAt), 0))
	}
}

// Consumed says that a group has got further, or is gone.
func (j *Jobs) Consumed() {
	const gather = time.Second // each move of the start takes syncs
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.c.log.Settings.Get().RetainUntilConsumed && !j.stopped {
		j.scheduler.retention.Schedule(j, max(time.Until(j.retention.retryAt), gather))
	}
}

// compactSoon says that the store is full.
func (j *Jobs) compactSoon() {
	if !j.c.log.Settings.Get().Compact {
		return
	}
	if _, dirty, _ := j.c.countDirtyBytes(); dirty > 0 && !j.storeFull.Swap(true) {
		j.Schedule()
	}
}

// heldFor returns how much longer retention and compaction leave the partition alone. Its
// stored settings may be about to change, so they delete nothing until the program has
// configured it, appended to it or finished a record of it, or has had the time to.
func (j *Jobs) heldFor() time.Duration {
	if !j.held.Load() || j.c.log.Writer.InUse() {
		return 0
	}
	until := j.scheduler.holdUntil.Load()
	if until == nil {
		return maxHold
	}
	left := time.Until(*until)
	if lookedUp := j.lookedUp.Load(); lookedUp != nil {
		left = min(left, time.Until(lookedUp.Add(holdAfterLookup)))
	}
	if left <= 0 {
		j.held.Store(false)
	}
	return left
}

// Configured says that the program has given the partition its settings.
func (j *Jobs) Configured() {
	if j.held.Swap(false) {
		j.scheduler.extendHold()
	}
	j.Schedule()
}

// LookedUp says that the program has asked for the partition's topic by name.
func (j *Jobs) LookedUp() {
	if j.held.Load() && j.lookedUp.CompareAndSwap(nil, new(time.Now())) {
		j.Schedule()
	}
}

// Finished says that a group has finished records below an offset.
func (j *Jobs) Finished(offset int64) {
	if offset > j.c.log.View.Start() && j.held.Swap(false) {
		j.Schedule()
	}
}

func (j *Jobs) runRetention() {
	wait, err := j.c.retain()
	if producers := j.c.log.Producers; producers.IsBehind() {
		_ = j.c.change(producers.SaveIfDue) // it only saves time, and its failure must not put retention off
	}
	j.reschedule(j.scheduler.retention, &j.retention, "retention", wait, err)
}

func (j *Jobs) runCompaction(ctx context.Context) {
	wait, err := j.heldFor(), error(nil)
	if wait <= 0 {
		wait, err = j.rewriteIfDue(ctx)
	}
	j.reschedule(j.scheduler.compaction, &j.compaction, "compaction, repacking or key indexing", wait, errors.Join(err, j.c.log.Keys.Maintain()))
}

// rewriteIfDue repacks last, so that it spends nothing on records that are about to go.
func (j *Jobs) rewriteIfDue(ctx context.Context) (time.Duration, error) {
	purgeWait, purgeErr := j.purger.runIfDue(ctx)
	full := j.storeFull.Load()
	compactWait, compactErr := j.c.compactIfDue(ctx, full)
	if full {
		j.storeFull.Store(false)
	}
	repackWait, repackErr := j.c.repackIfDue(ctx)
	return min(purgeWait, compactWait, repackWait), cmp.Or(purgeErr, compactErr, repackErr)
}

// reschedule reports a job's failure, and schedules its next run.
func (j *Jobs) reschedule(queue *background.Queue[*Jobs], status *jobStatus, what string, wait time.Duration, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped || errors.Is(err, logerr.ErrClosed) || errors.Is(err, context.Canceled) {
		return
	}
	if err == nil {
		*status = jobStatus{}
	} else {
		wait = min(max(2*status.backoff, time.Second), time.Minute)
		*status = jobStatus{err, wait, time.Now().Add(wait)}
		j.c.dir.Logger.Warn(what+" has failed", "partition", j.c.dir.String(), "error", err, "retry", wait)
	}
	if wait != never && !errors.Is(err, logerr.ErrFailed) {
		queue.Schedule(j, min(wait, 24*time.Hour))
	}
}

// LastErr returns why a job is failing, until a retry succeeds.
func (j *Jobs) LastErr() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return cmp.Or(j.retention.lastErr, j.compaction.lastErr)
}

func (j *Jobs) stop() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stopped = true
	j.scheduler.retention.Forget(j)
	j.scheduler.compaction.Forget(j)
}
