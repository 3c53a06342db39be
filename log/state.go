package log

import (
	"errors"
	"fmt"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/segment/batch"
)

// stateConfig is that of the topic for group offsets and transaction decisions.
// The keeper bounds it with snapshots, so it needs neither retention nor compaction.
var stateConfig = Config{Partitions: 1, MaxAppendBytes: batch.MaxSize}

// stateLog returns nil until the store has needed that topic. It needs mu.
func (s *Store) stateLog() *partition.Partition {
	if t := s.topics[catalog.StateTopic]; t != nil {
		return t.shape.Load().partitions[0].engine
	}
	return nil
}

// recoverState leaves a store whose state is damaged open for all else.
func (s *Store) recoverState() error {
	var engines []*partition.Partition
	for _, p := range partitionsOf(s.sortedTopics()) {
		engines = append(engines, p.engine)
	}
	s.keeper.Attach(s.stateLog())
	if err := s.keeper.Recover(engines); errors.Is(err, ErrCorrupt) {
		s.env.Logger.Error("groups and transactions cannot be used until the store is repaired", "store", s.dir, "error", err)
	} else if err != nil {
		return err
	}
	for _, p := range engines {
		for _, open := range p.OpenTransactions() {
			s.env.Logger.Warn("a transaction is open, and readers and retention stop there until it ends or is aborted",
				"partition", p.String(), "producer", open.Producer.ID, "offset", open.First)
		}
	}
	return nil
}

// needState comes before a commit, and creates the topic for the first.
func (s *Store) needState() error {
	if s.keeper != nil && s.keeper.Attached() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.writable()
	if err == nil && s.stateLog() == nil {
		err = s.ensure(catalog.StateTopic, stateConfig)
	}
	if err == nil {
		s.keeper.Attach(s.stateLog())
	}
	return err
}

// commit makes room, as an append does.
func (s *Store) commit(txn *state.Txn) error {
	if err := s.needState(); err != nil {
		return err
	}
	commit := func() error { return s.keeper.Commit(txn) }
	return s.env.Space.Retry(commit(), txn.Room, commit)
}

// lookAtState calls look with the table, which a read-only store reads anew.
func (s *Store) lookAtState(look func(*state.Table)) error {
	if s.keeper != nil {
		return s.keeper.Look(look)
	}
	s.mu.Lock()
	err, log := s.refresh(), s.stateLog()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	table, err := state.Read(log)
	if err == nil {
		look(table)
	}
	return err
}

// surroundings is the store as its partitions see it. They may hold any lock.
type surroundings struct{ *Store }

func (s surroundings) Consumed(id sidefile.Identity) int64 { return s.keeper.Consumed(id) }

func (s surroundings) Decisions() (committed map[int64]bool, final bool, err error) {
	if locked, err := s.env.FS.Locked(s.path(lockName)); locked || err != nil {
		return nil, false, err
	}
	root, err := catalog.Discover(s.env.FS, s.dir, s.options.Dirs, func() catalog.ID { return catalog.ID{} })
	if err != nil {
		return nil, false, err
	}
	entry, _ := root.Catalog.Find(catalog.StateTopic)
	if len(entry.Existing()) == 0 {
		return nil, true, nil
	}
	plan, err := recovery.Survey(root.Source(entry, 0, true))
	if err != nil {
		return nil, false, err
	}
	log, err := partition.Open(s.env, plan, stateConfig.effective())
	if err != nil {
		return nil, false, err
	}
	table, err := state.Read(log)
	if err = errors.Join(err, log.Close()); err != nil {
		return nil, false, fmt.Errorf("the outcome of a transaction is unknown: %w", err)
	}
	return table.Committed(), true, nil
}
