// Package partition wires the engine's parts into one partition, and commits
// transactions across several. It has no lock and no state of its own.
package partition

import (
	"log/slog"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/follower"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
)

// Env is what the partitions of a store share.
type Env struct {
	FS       vfs.FS
	Pool     *segfile.Pool
	Logger   *slog.Logger
	ReadOnly bool
	Space    *space.Space

	Writer    writer.Env         // for a writable store
	Cleaner   cleaner.Env        // likewise
	Decisions follower.Decisions // for a read-only one
}

// Dir returns what the planned partition's segments have in common.
func (env Env) Dir(plan *recovery.Plan) *segfile.Dir {
	source := plan.Source
	dir := &segfile.Dir{
		FS: env.FS, Path: source.Path, Topic: source.Topic, Partition: int(source.ID.Partition),
		Pool: env.Pool, Logger: env.Logger, ReadOnly: env.ReadOnly,
		IgnoreSeals: env.ReadOnly && source.Kafka != nil,
	}
	if env.ReadOnly {
		dir.FS = plan.WithReplay(env.FS)
	}
	dir.GapsBelow.Store(plan.GapsBelow)
	return dir
}

// Partition is a log that can be read. It is safe for concurrent use.
type Partition struct {
	*view.View
	ByKey keyindex.Finder

	id       sidefile.Identity
	txns     *txn.Tracker
	keys     *keyindex.Keys // nil in a read-only store
	writable *Writable      // likewise
	close    func() error
}

// Open carries out a partition's recovery, unless the store is read-only, and returns
// the partition.
func Open(env Env, plan *recovery.Plan, settings config.Settings) (*Partition, error) {
	dir := env.Dir(plan)
	dir.IndexInterval.Store(int64(settings.WithDefaults().IndexInterval))
	if !env.ReadOnly {
		return openWritable(env, dir, plan, settings)
	}
	v, txns := view.New(dir, plan), new(txn.Tracker)
	f := follower.New(v, plan, txns, env.Decisions)
	p := &Partition{View: v.View, ByKey: keyindex.Finder{View: v.View}, id: plan.Source.ID, txns: txns, close: f.Close}
	if settings.KeyIndex && plan.Source.Kafka == nil { // a broker does not keep the index true
		p.ByKey.Saved = keyindex.NewSaved(v.View, f.Truncations)
		p.close = func() error {
			defer p.ByKey.Saved.Close()
			return f.Close()
		}
	}
	return p, nil
}

// ID tells the partition from all others, those of a deleted topic included.
func (p *Partition) ID() sidefile.Identity { return p.id }

// Writable returns the partition as one that can be changed, unless the store is read-only.
func (p *Partition) Writable() (*Writable, error) {
	if p.writable == nil {
		return nil, p.readOnlyError()
	}
	return p.writable, nil
}

func (p *Partition) readOnlyError() error {
	if err := p.CheckOpen(); err != nil {
		return err
	}
	return p.Dir().Name(logerr.ErrReadOnly)
}

// Close makes all that was appended durable, and releases everything.
func (p *Partition) Close() error { return p.close() }

// OpenTransactions returns those that hold readers up, and that nobody is about to end.
func (p *Partition) OpenTransactions() []txn.Transaction {
	p.Refresh()
	return p.txns.Blocking()
}

// HasHolesFrom reports whether any offset from that one on may hold no committed record.
func (p *Partition) HasHolesFrom(offset int64) bool {
	return p.txns.OpenBelow(txn.MaxOffset) || offset < p.txns.Marks().HolesBelow || offset < p.Dir().GapsBelow.Load()
}

// StartInSegment returns the first offset, and whether it lies beyond the base of its
// segment, so that the files alone do not tell it.
func (p *Partition) StartInSegment() (start int64, inside bool) {
	start = p.Start()
	return start, start > p.SegmentOf(start).Base
}
