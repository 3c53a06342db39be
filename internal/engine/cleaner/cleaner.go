// Package cleaner removes records from a writable partition: by retention, by
// truncation, and by rewriting segments.
package cleaner

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/base/wake"
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/engine/producers"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/segment"
)

// Env is what the cleaners of a store share.
type Env struct {
	Scheduler        *Scheduler
	CompactionMemory int
	CompactionRate   int64 // in bytes a second; 0 for no limit

	// Consumed returns the offset below which every group has finished with a partition,
	// and whether it has any group. It is called with the cleaner's lock held.
	Consumed func(sidefile.Identity) (offset int64, hasGroups bool)
}

// Log is the other parts of a partition.
type Log struct {
	View      view.Editor
	Writer    *writer.Writer
	Producers *producers.Producers
	Keys      *keyindex.Keys
	Txns      *txn.Tracker
	Settings  *config.Current
}

// Cleaner is safe for concurrent use.
type Cleaner struct {
	// Jobs does the cleaner's work in the background.
	Jobs *Jobs

	env      Env
	log      Log
	dir      *segfile.Dir
	source   recovery.Source
	rewriter *rewriter

	hasLeftovers     atomic.Bool // segments below the start may still have files
	expired, dropped atomic.Int64

	suspensions atomic.Int32 // rises only under mu
	resumed     wake.Signal

	// mu is held to remove records or replace segments. It guards the rest.
	mu             sync.Mutex
	pendingSwap    *swap
	pendingDeletes []int64 // segments that are out of the log and still have files
}

// New returns the cleaner of the log that a plan has recovered.
func New(env Env, log Log, plan *recovery.Plan) *Cleaner {
	c := &Cleaner{env: env, log: log, dir: log.View.Dir(), source: plan.Source}
	c.source.New, c.source.Kafka = false, nil
	c.rewriter = newRewriter(c)
	c.Jobs = newJobs(c, !plan.Source.New)
	c.hasLeftovers.Store(plan.SegmentsBeforeStart() > 0)
	return c
}

// Close waits for the work in progress on a partition whose writer is closing.
func (c *Cleaner) Close() {
	_ = c.rewriter.preempt(func() error {
		c.AwaitRemoval()
		return nil
	})
	c.Jobs.stop()
}

// change runs one change to what the log holds, after finishing any that failed halfway.
func (c *Cleaner) change(do func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.log.Writer.Check(); err != nil {
		return err
	}
	if err := c.finishSwap(); err != nil {
		return c.dir.Name(err)
	}
	return do()
}

// BetweenChanges calls do while no records are being removed, unless the partition is
// closed or has failed.
func (c *Cleaner) BetweenChanges(do func() error) error { return c.change(do) }

// AwaitRemoval returns once any removal of records that is under way has ended. Retention
// asks what is consumed and moves the start as one removal, so the start then reflects
// every answer that it has been given.
func (c *Cleaner) AwaitRemoval() {
	c.mu.Lock()
	c.mu.Unlock() //nolint:staticcheck // it only waits for the holder
}

// Suspend keeps retention and compaction from deleting segments until resume is called,
// and returns the generation of the log.
func (c *Cleaner) Suspend() (generation *view.Generation, resume func(), err error) {
	err = c.change(func() error {
		// A copy needs the sequences in memory: furrow.producers may be saved again
		// meanwhile, and would then cover batches that the copy lacks.
		if err := c.log.Producers.Load(); err != nil {
			return err
		}
		c.suspensions.Add(1)
		generation = c.log.View.Generation()
		return nil
	})
	return generation, sync.OnceFunc(func() {
		if c.suspensions.Add(-1) == 0 {
			c.resumed.Fire()
			c.Jobs.Schedule()
		}
	}), err
}

func (c *Cleaner) isSuspended() bool { return c.suspensions.Load() > 0 }

// CountRemoved returns how many offsets the limits on age and size have removed, and how
// many were dropped to make room.
func (c *Cleaner) CountRemoved() (expired, dropped int64) { return c.expired.Load(), c.dropped.Load() }

var errLeftover = errors.New("cannot delete a segment yet")

// deletePending unlinks the segments that are no longer part of the log. That needs no
// sync: below the start, a file that comes back is a leftover again. It needs mu.
func (c *Cleaner) deletePending() (err error) {
	c.pendingDeletes = slices.DeleteFunc(c.pendingDeletes, func(base int64) bool {
		failure := deleteSegment(c.dir, base, true)
		if failure != nil {
			err = c.dir.Name(fmt.Errorf("%w: %w", errLeftover, failure))
		}
		return failure == nil
	})
	list := c.log.View.Segments()
	c.hasLeftovers.Store(err != nil || len(list) > 1 && list[1].Base <= c.log.View.Start())
	return err
}

// deleteSegment removes the files that describe a segment, and then its log.
func deleteSegment(dir *segfile.Dir, base int64, withSnapshot bool) error {
	suffixes := slices.Clone(recovery.Companions)
	if withSnapshot {
		suffixes = append(suffixes, recovery.Snapshot)
	}
	for _, suffix := range append(suffixes, segment.Log) {
		if err := vfs.IgnoreMissing(dir.FS.Remove(dir.File(base, suffix))); err != nil {
			return err
		}
	}
	return nil
}
