package store

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/recovery"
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
}

func (s stateSource) Decisions() (committed map[int64]bool, final bool, err error) {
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
	plan, err := recovery.Survey(root.Source(entry, 0, true))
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
