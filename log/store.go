package log

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"github.com/furrow/furrow/internal/store"
)

// Store is a directory of topics. It is safe for concurrent use.
type Store struct {
	inner   *store.Store
	options Options
}

func init() {
	store.StoreBehind = func(public any) *store.Store { return public.(*Store).inner }
	store.PartitionBehind = func(public any) *store.Partition { return public.(*Partition).inner }
	store.ConfigBehind = func(public any) store.Config { return public.(Config).forStore() }
}

// Topic returns the topic of that name, or [ErrNotFound]. A read-only store
// also finds topics that the writer has created since it was opened.
func (s *Store) Topic(name string) (*Topic, error) {
	t, err := s.inner.Topics.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("topic %q: %w", name, err)
	}
	return s.topic(t), nil
}

// Topics returns the topics in the order of their names.
func (s *Store) Topics() []*Topic {
	var topics []*Topic
	for _, t := range s.inner.Topics.List() {
		topics = append(topics, s.topic(t))
	}
	return topics
}

// Options returns the options that the store was opened with, so that a package built on
// it can follow them. Their Logger is never nil.
func (s *Store) Options() Options {
	opts := s.options
	opts.Logger, opts.Dirs = cmp.Or(opts.Logger, slog.Default()), slices.Clone(opts.Dirs)
	return opts
}

// Close syncs every partition, whatever its mode, and releases the store's
// files, goroutines and lock. Calls in progress finish or return [ErrClosed].
// Records already returned stay valid. A second Close does nothing.
func (s *Store) Close() error { return s.inner.Close() }
