package log

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/store/catalog"
)

// Store is a directory of topics. It is safe for concurrent use.
type Store struct {
	dir     string
	root    rootAnchor
	options Options
	env     partition.Env
	keeper  *state.Keeper // nil when read-only

	mu      sync.Mutex  // guards the rest; appends and reads never take it
	locks   []io.Closer // of the directories, the main one first; none when read-only
	disks   []disk      // the extra directories that are there
	catalog catalog.Catalog
	unsure  bool // furrow.json may not hold catalog
	topics  map[string]*Topic
	retired []*Topic // replaced in a read-only store, and perhaps still being read
	groups  map[string]*Group
	closed  bool
}

// Topic returns the topic of that name, or [ErrNotFound]. A read-only store
// also finds topics that the writer has created since it was opened.
func (s *Store) Topic(name string) (*Topic, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(); err != nil {
		return nil, fmt.Errorf("topic %q: %w", name, err)
	}
	if t := s.topics[name]; t != nil && name != catalog.StateTopic {
		if !t.lookedUp {
			t.lookedUp = true
			for _, p := range t.shape.Load().partitions {
				p.engine.LookedUp()
			}
		}
		return t, nil
	}
	return nil, fmt.Errorf("topic %q: %w", name, ErrNotFound)
}

// Topics returns the topics in the order of their names.
func (s *Store) Topics() []*Topic {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(); err != nil && !s.closed {
		s.env.Logger.Warn("cannot look for new topics", "store", s.dir, "error", err)
	}
	return s.sortedTopics()
}

// sortedTopics leaves out the store's own.
func (s *Store) sortedTopics() []*Topic {
	all := slices.SortedFunc(maps.Values(s.topics), func(a, b *Topic) int { return strings.Compare(a.name, b.name) })
	return slices.DeleteFunc(all, func(t *Topic) bool { return t.name == catalog.StateTopic })
}

func partitionsOf(topics []*Topic) (all []*Partition) {
	for _, t := range topics {
		all = append(all, t.shape.Load().partitions...)
	}
	return all
}

func (s *Store) refresh() error {
	switch {
	case s.closed:
		return ErrClosed
	case s.env.ReadOnly:
		return s.reload()
	default:
		return nil
	}
}

func (s *Store) writable() error {
	switch {
	case s.closed:
		return ErrClosed
	case s.env.ReadOnly:
		return ErrReadOnly
	default:
		return nil
	}
}

// Close syncs every partition, whatever its mode, and releases the store's
// files, goroutines and lock. Calls in progress finish or return [ErrClosed].
// Records already returned stay valid. A second Close does nothing.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	if !s.env.ReadOnly {
		s.tellKafka()
	}
	return s.release()
}

func (s *Store) release() error {
	if s.keeper != nil {
		s.keeper.Close()
	}
	err := closeAll(partitionsOf(slices.AppendSeq(s.retired, maps.Values(s.topics))))
	s.env.Chores.Close()
	s.env.Space.Close()
	for _, lock := range slices.Backward(s.locks) {
		err = errors.Join(err, lock.Close())
	}
	return err
}

func closeAll(partitions []*Partition) error {
	return errors.Join(parallel.Each(partitions, func(p *Partition) error { return p.engine.Close() })...)
}
