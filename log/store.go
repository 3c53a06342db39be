package log

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/furrow/furrow/internal/catalog"
	"github.com/furrow/furrow/internal/partition"
)

// Store is a directory of topics. It is safe for concurrent use.
type Store struct {
	dir     string
	options Options
	env     partition.Env

	mu      sync.Mutex  // guards the rest; appends and reads never take it
	locks   []io.Closer // of the directories, the main one first; none when read-only
	disks   []disk      // the extra directories that are there
	refill  *time.Timer // set while the reserve is short
	catalog catalog.Catalog
	unsure  bool // furrow.json may not hold catalog
	topics  map[string]*Topic
	retired []*Topic // replaced in a read-only store, and perhaps still being read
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
	if t := s.topics[name]; t != nil {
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

func (s *Store) sortedTopics() []*Topic {
	return slices.SortedFunc(maps.Values(s.topics), func(a, b *Topic) int { return strings.Compare(a.name, b.name) })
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
	var partitions []*Partition
	for _, t := range append(s.sortedTopics(), s.retired...) {
		partitions = append(partitions, t.shape.Load().partitions...)
	}
	err := closeAll(partitions)
	s.env.Chores.Close()
	if s.refill != nil {
		s.refill.Stop()
	}
	for _, lock := range slices.Backward(s.locks) {
		err = errors.Join(err, lock.Close())
	}
	return err
}

func closeAll(partitions []*Partition) error {
	return errors.Join(each(partitions, func(p *Partition) error { return p.engine.Close() })...)
}

// each calls do for all the items, several at a time so that their syncs
// overlap, and returns the errors in the same order.
func each[T any](items []T, do func(T) error) []error {
	const mostAtOnce = 16
	errs := make([]error, len(items))
	var workers sync.WaitGroup
	work := func(first int) {
		for i := first; i < len(items); i += mostAtOnce {
			errs[i] = do(items[i])
		}
	}
	for first := 1; first < min(len(items), mostAtOnce); first++ {
		workers.Go(func() { work(first) })
	}
	work(0)
	workers.Wait()
	return errs
}
