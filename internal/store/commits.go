package store

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// Commits is the way to the state log, which holds groups' progress and transactions'
// decisions. It is safe for concurrent use.
type Commits struct {
	keeper *state.Keeper // nil when read-only
	topics *Registry
	space  *space.Space
	tail   state.Tail // used when read-only
}

// Usable fails if no commit can succeed.
func (c *Commits) Usable() error {
	if c.keeper == nil {
		return logerr.ErrReadOnly
	}
	return c.keeper.Usable()
}

// Commit durably commits txn. It makes room in a full store, as an append does.
func (c *Commits) Commit(txn *state.Txn) error {
	if err := c.ensureStateLog(); err != nil {
		return err
	}
	commit := func() error { return c.keeper.Commit(txn) }
	return c.space.Retry(commit(), txn.Room, commit)
}

// ensureStateLog creates the state topic the first time that it is needed.
func (c *Commits) ensureStateLog() error {
	if c.keeper != nil && c.keeper.Attached() {
		return nil
	}
	return c.topics.change(func(s *topicSet) error {
		if s.stateLog() == nil {
			if err := s.ensure(catalog.StateTopic, stateConfig); err != nil {
				return err
			}
		}
		c.keeper.Attach(s.stateLog().writable)
		return nil
	})
}

// view calls read with what has been committed, with which a read-only store first catches up.
func (c *Commits) view(read func(*state.Table)) error {
	if c.keeper != nil {
		return c.keeper.View(read)
	}
	log, err := c.topics.refreshedStateLog()
	if err != nil {
		return err
	}
	if log == nil {
		read(state.NewTable())
		return nil
	}
	return c.tail.View(log.Engine.View, read)
}

// stateSource tells the followers of a read-only store what the state log holds. They may
// hold any lock, so it does not use the registry.
type stateSource struct {
	env   *partition.Env
	dir   string
	named []string

	journaled atomic.Pointer[stateJournal]
}

// stateJournal is what the journals that the writer of one epoch has left hold of the state log.
type stateJournal struct {
	epoch   int32
	state   sidefile.State
	entries []journal.Entry
}

// journalOf reads the journals once for all the partitions that ask.
func (s *stateSource) journalOf(root *catalog.Root, source recovery.Source) ([]journal.Entry, error) {
	file, err := sidefile.ReadState(source.FS, source.Path)
	if err != nil {
		return nil, err
	}
	saved, _ := file.State()
	if known := s.journaled.Load(); known != nil && known.epoch == root.Catalog.Epoch && known.state == saved {
		return known.entries, nil
	}
	contents, err := readJournals(s.env.FS, root, false)
	if err != nil {
		return nil, err
	}
	entries := contents[source.ID]
	for i := range entries {
		entries[i].Bytes = bytes.Clone(entries[i].Bytes) // or they would keep the whole journal in memory
	}
	s.journaled.Store(&stateJournal{root.Catalog.Epoch, saved, entries})
	return entries, nil
}

func (s *stateSource) Decisions() (committed map[int64]bool, final bool, err error) {
	if locked, err := s.env.FS.Locked(filepath.Join(s.dir, lockName)); locked || err != nil {
		return nil, false, err
	}
	root, err := catalog.Discover(s.env.FS, s.dir, s.named, noID)
	if err != nil {
		return nil, false, err
	}
	entry, _ := root.Catalog.Find(catalog.StateTopic)
	if len(entry.Existing()) == 0 {
		return nil, true, nil
	}
	source := root.Source(entry, 0, true)
	source.Journal, err = s.journalOf(root, source)
	if err != nil {
		return nil, false, err
	}
	plan, err := recovery.Survey(source)
	if err != nil {
		return nil, false, err
	}
	log, err := partition.Open(*s.env, plan, stateConfig.Settings)
	if err != nil {
		return nil, false, err
	}
	table, err := state.Read(log.View)
	err = errors.Join(err, log.Close())
	if err != nil {
		return nil, false, fmt.Errorf("the outcome of a transaction is unknown: %w", err)
	}
	return table.Committed(), true, nil
}
