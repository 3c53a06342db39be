package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// limit is what a queue runs out of.
type limit string

const (
	noLimit    limit = "no limit"
	capped     limit = "a cap"
	loweredCap limit = "a lowered cap"
	fullExt4         = limit(simfs.Ext4)
	fullXFS          = limit(simfs.XFS)
	fullBtrfs        = limit(simfs.Btrfs)
)

// limits are taken in turn, so that any run of this many seeds meets them all.
var limits = []limit{noLimit, capped, fullExt4, noLimit, loweredCap, fullXFS, capped, fullBtrfs}

// beat is the unit of a queue's pauses. Calls that wake on the same beat race.
const beat = 50 * time.Millisecond

// queue is a history of a job queue, in which all calls run at once: appends,
// groups that join and claim, truncations, retention, topics that fail or are deleted,
// and Close or a crash. It ends by requiring progress. The seed decides the
// settings and each goroutine's calls, but not how they interleave.
type queue struct {
	rng        *rand.Rand // for the history's own goroutine
	limit      limit
	options    log.Options
	config     log.Config
	groups     []*consumerGroup
	queueModel queueModel
	watch      *watch
	stream     []byte // a transaction, as a mirror would be sent it

	mounted
	store     *log.Store
	jobs      []*log.Partition
	dead, out *log.Topic

	mu      sync.Mutex // guards the rest
	trace   []string
	broken  error // the first promise
	closing bool
	topics  int // temporary ones, so far
}

// runQueue runs a queue's history on a clock of its own, and returns the first
// broken promise.
func runQueue(t *testing.T, seed uint64) (err error) {
	synctest.Test(t, func(*testing.T) {
		q := newQueue(seed)
		settings := fmt.Sprintf("%s, %+v, %+v, groups %v", q.limit, q.options, q.config, q.groups)
		q.report(q.run())
		if q.broken != nil {
			const maxLines = 40
			err = fmt.Errorf("%w\n\t%s\n\t%s", q.broken, settings, strings.Join(q.trace[max(len(q.trace)-maxLines, 0):], "\n\t"))
		}
	})
	return err
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func newQueue(seed uint64) *queue {
	rng := rand.New(rand.NewPCG(seed, 2))
	q := &queue{rng: rng, limit: limits[seed%uint64(len(limits))]}
	q.options = log.Options{Logger: silent, NoMappedWrites: rng.IntN(4) > 0, CompactionRate: oneOf[int64](rng, 0, 0, 1000)}
	q.config = log.Config{
		Partitions:          1 + rng.IntN(2),
		Sync:                oneOf(rng, log.SyncAlways, log.SyncAlways, log.SyncPeriodic, log.SyncManual),
		SegmentBytes:        oneOf[int64](rng, 8<<10, 32<<10),
		RetainUntilConsumed: q.limit != noLimit || rng.IntN(2) == 0,
	}
	if q.options.NoMappedWrites && rng.IntN(3) == 0 {
		q.config.SegmentBytes = 0 // one may fill the disk
	}
	var traits simfs.Traits
	switch q.limit {
	case capped, loweredCap:
		q.options.MaxBytes = 768<<10 + rng.Int64N(256<<10)
	case fullExt4, fullXFS, fullBtrfs:
		traits.Kind, traits.Capacity = simfs.Kind(q.limit), 1<<20+rng.Int64N(512<<10)
	case noLimit:
	}
	// What handlers write is promised room under a cap, and not on a full disk.
	styles := []style{running, running, fetching, claiming}
	if q.limit == noLimit || q.limit == capped {
		styles = append(styles, burying, burying, transacting, transacting)
	}
	for i := range 1 + rng.IntN(3) {
		q.groups = append(q.groups, &consumerGroup{name: fmt.Sprint("g", i), style: oneOf(rng, styles...)})
	}
	q.use(simfs.New(traits, seed))
	return q
}

func (q *queue) logf(format string, args ...any) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.broken == nil {
		q.trace = append(q.trace, fmt.Sprintf(format, args...))
	}
}

// report notes a broken promise, if err is one.
func (q *queue) report(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.broken = cmp.Or(q.broken, err)
}

func (q *queue) failed() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.broken != nil
}

func (q *queue) setClosing(closing bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closing = closing
}

// succeeds reports whether a call did. Its failure breaks a promise, unless it is
// one of those allowed or Close accounts for it.
func (q *queue) succeeds(call string, err error, allowed ...error) bool {
	if err == nil {
		return true
	}
	q.mu.Lock()
	if q.closing {
		allowed = append(allowed, log.ErrClosed)
	}
	q.mu.Unlock()
	if !slices.ContainsFunc(allowed, func(target error) bool { return errors.Is(err, target) }) {
		q.report(fmt.Errorf("%s fails: %w", call, err))
	}
	return false
}

// fits is succeeds for a call that a full store may refuse.
func (q *queue) fits(call string, err error, allowed ...error) bool {
	if q.limit != noLimit && !errors.Is(err, log.ErrFailed) {
		allowed = append(allowed, log.ErrFull)
	}
	return q.succeeds(call, err, allowed...)
}

func (q *queue) run() error {
	defer func() {
		if q.store != nil {
			_ = q.store.Close() // the history has already failed
		}
		q.unmount()
	}()
	if err := q.create(); err != nil {
		return err
	}
	for range 1 + q.rng.IntN(3) {
		if q.rng.IntN(4) == 0 && q.limit != loweredCap {
			q.fill()
		}
		q.race(oneOf(q.rng, q.close, q.close, q.crash, func() {}))
		if q.failed() {
			return nil
		}
		if err := q.reopen(); err != nil {
			return err
		}
	}
	q.race(func() {})
	q.fill()
	if q.limit == loweredCap {
		q.close()
		q.options.MaxBytes /= 2
		if err := q.reopen(); err != nil {
			return err
		}
	}
	if err := q.requireProgress(); err != nil {
		return err
	}
	q.close()
	return q.checkLeftAlone()
}

func (q *queue) open() error {
	q.logf("Open with MaxBytes %d", q.options.MaxBytes)
	q.setClosing(false)
	q.watch = newWatch(q.disk, fork(q.rng), q.report)
	store, err := log.Open(q.dir, q.options)
	if err != nil {
		return fmt.Errorf("opening: %w", err)
	}
	q.store = store
	jobs, jobsErr := store.EnsureTopic("jobs", q.config)
	dead, deadErr := store.EnsureTopic("dead", log.Config{})
	out, outErr := store.EnsureTopic("out", log.Config{})
	if err := errors.Join(jobsErr, deadErr, outErr); err != nil {
		return fmt.Errorf("opening the topics: %w", err)
	}
	q.jobs, q.dead, q.out = jobs.Partitions(), dead, out
	return nil
}

// create makes the store, with its first group. The others join in a race.
func (q *queue) create() error {
	if err := q.open(); err != nil {
		return err
	}
	if member := q.join(q.groups[0]); member != nil {
		q.succeeds("Member.Close", member.Close())
	}
	return q.recordStream()
}

// reopen opens the store, if it is closed.
func (q *queue) reopen() error {
	if !q.closing {
		return nil
	}
	if err := q.checkLeftAlone(); err != nil {
		return err
	}
	crashed := tick(endless)
	if image := q.watch.image; image != nil {
		crashed = q.watch.crashed
		q.queueModel.rewind(q.watch.crashed)
		q.use(image)
	}
	if err := q.open(); err != nil {
		return err
	}
	q.rewindNotes(crashed)
	return q.checkPauses(crashed)
}

// race has everybody work at once, until end has been called in their midst.
func (q *queue) race(end func()) {
	ctx, stop := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	repeat := func(longestPause int, work func(context.Context, *rand.Rand)) {
		rng := fork(q.rng)
		workers.Go(func() {
			for pause(ctx, time.Duration(1+rng.IntN(longestPause))*beat) && !q.failed() {
				work(ctx, rng)
			}
		})
	}
	repeat(4, q.produce)
	repeat(8, q.produce)
	repeat(12, q.useTempTopic)
	repeat(3, q.operate)
	if q.rng.IntN(4) > 0 {
		repeat(6, q.truncate)
	}
	for _, g := range q.groups {
		repeat(4, func(ctx context.Context, rng *rand.Rand) { q.workAWhile(ctx, g, rng) })
	}
	time.Sleep(time.Duration(5+q.rng.IntN(40)) * beat)
	end()
	stop()
	workers.Wait()
}

// pause reports whether ctx outlasts d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (q *queue) close() {
	q.logf("Close")
	q.setClosing(true)
	err := q.store.Close()
	q.watch.forbid(q.dir, "after Close has returned")
	if q.watch.hasFailedASync() {
		q.succeeds("Close", err, log.ErrFailed)
	} else {
		q.succeeds("Close", err)
	}
}

// crash has the history go on from the disk as it is now.
func (q *queue) crash() {
	q.watch.crashed = q.queueModel.now()
	if q.config.Sync == log.SyncAlways {
		q.logf("a power cut")
		q.watch.image = q.disk.PowerCut(q.rng.Uint64())
	} else {
		q.logf("a kill")
		q.watch.image = q.disk.Kill()
	}
	q.close()
}

// checkLeftAlone gives a closed store the time to do what it must not.
func (q *queue) checkLeftAlone() error {
	time.Sleep(time.Minute)
	if n := q.disk.Handles(); n > 0 {
		return fmt.Errorf("%d handles outlive Close", n)
	}
	return q.disk.Misuse()
}
