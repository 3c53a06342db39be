package partition

import (
	"log/slog"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// Env is what the partitions of a store share.
type Env struct {
	FS       vfs.FS
	Pool     *segfile.Pool
	Logger   *slog.Logger
	ReadOnly bool
	Ahead    tail.Ahead

	Writers          *Writers
	Chores           *Chores
	Space            *space.Space
	CompactionMemory int
	CompactionRate   int64 // in bytes a second; 0 for no limit
	Epoch            int32 // stamped on the batches
	Store            Store
}

// Store is what a partition needs to know from beyond its own directory.
type Store interface {
	// Consumed returns the offset below which every group has finished with
	// the partition.
	Consumed(sidefile.Identity) int64

	// Decisions is for a read-only store. Unless a writer is at work, it returns
	// the transactions that the last one had decided to commit.
	Decisions() (committed map[int64]bool, final bool, err error)
}

// Dir returns what the planned partition's segments have in common.
func (env Env) Dir(plan *recovery.Plan) *segfile.Dir {
	source := plan.Source
	dir := &segfile.Dir{
		FS: env.FS, Path: source.Path, Topic: source.Topic, Partition: int(source.ID.Partition),
		Pool: env.Pool, Logger: env.Logger, ReadOnly: env.ReadOnly,
		IgnoreSeals: env.ReadOnly && source.Kafka != nil,
	}
	dir.GapsBelow.Store(plan.GapsBelow)
	return dir
}

// Open carries out a partition's recovery, unless the store is read-only, and
// returns the partition.
func Open(env Env, plan *recovery.Plan, settings Settings) (*Partition, error) {
	p := &Partition{
		dir: env.Dir(plan), env: env, source: plan.Source, state: plan.StateFile,
		closing: make(chan struct{}), compacting: make(chan struct{}, 1), leaderEpoch: env.Epoch,
	}
	p.held.Store(!plan.Source.New)
	p.epoch.Store(new(epoch))
	p.configure(settings)
	state := plan.NewState()
	p.truncations.Store(state.Truncations)
	if env.ReadOnly {
		p.watch = newWatch(plan)
		p.dir.CloseIdleFiles()
		p.adopt(plan, nil)
		p.trackAfresh(plan)
		return p, nil
	}
	if err := p.recover(plan); err != nil {
		return nil, p.name(err)
	}
	plan.Durable = plan.End.Offset
	p.adopt(plan, nil)
	list := *p.segments.Load()
	p.active, p.mustRoll, p.settled = list[len(list)-1], plan.Short, plan.Source.New
	p.next, p.point = plan.End.Offset, plan.End
	if err := p.guardFiles(); err != nil {
		return nil, p.name(err)
	}
	p.txns.marks, p.txns.foreignBelow, p.txns.ceiling = state.Marks, state.ForeignBelow, none
	p.producers.snapshot = plan.Snapshot
	if from, ok := state.Unended.Offset(); ok {
		if err := p.replay(&cursor{p: p, offset: max(from, plan.Start)}, p.next, true); err != nil {
			p.closeSegments()
			return nil, err
		}
	}
	p.txns.show(p.next)
	p.source.New, p.source.Kafka = false, nil
	p.born.Store(state.Born)
	p.leftovers.Store(plan.Leftovers() > 0)
	p.scheduleChores()
	return p, nil
}

func (p *Partition) recover(plan *recovery.Plan) error {
	logger := p.dir.Logger.With("partition", p.String())
	if plan.State == nil && !plan.Source.New && plan.Source.Kafka == nil {
		logger.Warn("the state file is missing or garbled, so only the newest segment was checked")
	}
	if plan.Short {
		logger.Error("the newest segment has lost data that was on disk; appends go on at the recorded end",
			"segment", plan.End.Segment, "end", plan.End.Offset)
	}
	return plan.Apply(func(cut recovery.Cut, path string) {
		logger.Warn("cut a torn tail off the log", "segment", cut.Base, "position", cut.Position, "bytes", cut.Length,
			"reason", cut.Reason, "end", plan.End.Offset, "saved", path)
	})
}

// adopt makes the plan's log what readers see. It keeps the segments that it
// has in common with the present one, unless they are outdated.
func (p *Partition) adopt(plan *recovery.Plan, outdated func(*segfile.Segment) bool) {
	known := map[string]*segfile.Segment{}
	if old := p.segments.Load(); old != nil {
		for _, seg := range *old {
			known[seg.Path()] = seg
		}
	}
	p.dir.GapsBelow.Store(plan.GapsBelow)
	list := make([]*segfile.Segment, len(plan.Segments))
	for i, planned := range plan.Segments {
		limit := int64(0)
		if i+1 < len(list) {
			limit = plan.Segments[i+1].Base
		} else if plan.Short {
			limit = plan.End.Offset
		}
		path := p.dir.File(planned.Base, planned.Suffix)
		seg := known[path]
		if seg == nil || seg.Limit() != 0 && seg.Limit() != limit || outdated(seg) {
			seg = p.dir.Segment(planned.Base, planned.Suffix)
		} else {
			delete(known, path)
		}
		list[i] = seg
		if limit != 0 {
			seg.Rolled(limit)
		} else {
			seg.Grow(plan.End.Position)
		}
	}
	p.start.Store(plan.Start)
	p.segments.Store(&list)
	p.end.Store(plan.End.Offset)
	p.durable.Store(min(plan.Durable, plan.End.Offset))
	for _, gone := range known {
		gone.Retire()
	}
}

// Close makes all that was appended durable, and releases everything. A failed
// partition returns its failure, and leaves its recovery point where it was.
func (p *Partition) Close() error {
	p.mu.Lock()
	wasClosed := p.closed.Swap(true)
	p.countAsQueue(false)
	p.mu.Unlock()
	if wasClosed {
		return nil
	}
	close(p.closing)
	p.wakeReaders()
	var err error
	if p.watch != nil {
		p.watch.mu.Lock()
		defer p.watch.mu.Unlock()
	} else {
		p.stopUpkeep()
		p.stopChores()
		err = p.closeFiles()
		p.closeProducers()
	}
	p.released.Store(true)
	p.closeSegments()
	return err
}

func (p *Partition) closeSegments() {
	for _, seg := range *p.segments.Load() {
		seg.Close()
	}
	p.dir.Recall()
}

func (p *Partition) closeFiles() error {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	p.mu.Lock()
	p.trim()
	p.mu.Unlock()

	err := p.sync(true)
	if err == nil {
		p.sealActive(true)
		err = p.name(p.state.SaveTwice(p.snapshot()))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeWriter()
	return err
}
