package log

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/internal/store"
)

// Topic is a named set of partitions. It is safe for concurrent use.
type Topic struct {
	store   *Store
	inner   *store.Topic
	keyless atomic.Uint64 // how many records without a key it has placed
}

// topic returns the same Topic for t every time.
func (s *Store) topic(t *store.Topic) *Topic {
	return store.Public(&t.Handle, func() *Topic { return &Topic{store: s, inner: t} })
}

// Name returns the topic's name.
func (t *Topic) Name() string {
	if t.inner == nil {
		return ""
	}
	return t.inner.Name
}

// Store returns the store that holds the topic.
func (t *Topic) Store() *Store { return t.store }

// Config returns the settings as they were given, so a zero still stands for the
// default. Partitions is filled in, unless the store holds only some of a Kafka
// topic's partitions and the count is unknown.
func (t *Topic) Config() Config { return configOf(t.inner.Layout().Config) }

// Partitions returns the partitions in the order of their ids.
func (t *Topic) Partitions() []*Partition {
	inner := t.inner.Layout().Partitions
	partitions := make([]*Partition, len(inner))
	for i, p := range inner {
		partitions[i] = t.store.partition(p)
	}
	return partitions
}

// Partition returns the partition with that id, or [ErrNotFound].
func (t *Topic) Partition(id int) (*Partition, error) {
	partitions := t.inner.Layout().Partitions
	if i, ok := slices.BinarySearchFunc(partitions, id, func(p *store.Partition, id int) int { return cmp.Compare(p.ID, id) }); ok {
		return t.store.partition(partitions[i]), nil
	}
	return nil, fmt.Errorf("topic %q: partition %d: %w", t.inner.Name, id, ErrNotFound)
}

// PartitionFor returns the partition to which [Topic.Append] and Kafka's Java
// client send a key. For a nil key it returns each partition in turn.
//
// It returns nil for other keys while the topic's partition count is unknown;
// see [Store.EnsureTopic].
func (t *Topic) PartitionFor(key []byte) *Partition {
	s := t.inner.Layout()
	if i := t.route(s, key); i >= 0 {
		return t.store.partition(s.Partitions[i])
	}
	return nil
}

// route returns an index into s.Partitions, or -1.
func (t *Topic) route(s *store.Layout, key []byte) int {
	count := s.Count()
	switch n := cmp.Or(count, len(s.Partitions)); {
	case key != nil && count == 0:
		return -1
	case n == 1:
		return 0
	case key == nil:
		return int((t.keyless.Add(1) - 1) % uint64(n))
	default:
		return partitionOfKey(key, n)
	}
}

// Append routes each record by its key as Kafka does, spreads those with a nil
// key evenly, and returns where each one went. Records for one partition keep
// their order, and are one [Partition.Append].
//
// It is thus atomic for each partition, and not across them: with an error, the
// records that were not stored have a negative Offset.
func (t *Topic) Append(recs ...Record) ([]Position, error) {
	s := t.inner.Layout()
	positions := make([]Position, len(recs))
	several := false
	for i := range recs {
		// Until the end, Partition holds an index into s.Partitions.
		positions[i] = Position{Partition: t.route(s, recs[i].Key), Offset: -1}
		if positions[i].Partition < 0 {
			for i := range positions {
				positions[i] = Position{-1, -1}
			}
			return positions, fmt.Errorf("topic %q: %w: cannot route by key, because only some of the topic's partitions "+
				"are here; give EnsureTopic their count", t.inner.Name, ErrInvalid)
		}
		several = several || positions[i].Partition != positions[0].Partition
	}
	if several {
		return positions, scatter(s, recs, positions)
	}
	p := s.Partitions[0]
	if len(recs) > 0 {
		p = s.Partitions[positions[0].Partition]
	}
	first, err := p.Append(writer.Condition{}, recs)
	for i := range positions {
		positions[i].Partition = p.ID
		if err == nil {
			positions[i].Offset = first + int64(i)
		}
	}
	return positions, err
}

// scatter appends records that go to several partitions.
func scatter(s *store.Layout, recs []Record, positions []Position) error {
	order := make([]int, len(recs))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return positions[a].Partition - positions[b].Partition })

	type share struct {
		to      *store.Partition
		recs    []Record
		indexes []int
	}
	var shares []share
	sorted := make([]Record, len(recs))
	for from, i := 0, 0; i < len(order); i++ {
		sorted[i] = recs[order[i]]
		if to := positions[order[i]].Partition; i+1 == len(order) || positions[order[i+1]].Partition != to {
			shares = append(shares, share{s.Partitions[to], sorted[from : i+1], order[from : i+1]})
			from = i + 1
		}
	}
	appendShare := func(sh share) error {
		first, err := sh.to.Append(writer.Condition{}, sh.recs)
		for n, i := range sh.indexes {
			positions[i].Partition = sh.to.ID
			if err == nil {
				positions[i].Offset = first + int64(n)
			}
		}
		return err
	}
	if s.Config.Sync == config.SyncAlways {
		return errors.Join(parallel.Each(shares, appendShare)...)
	}
	var errs []error
	for _, sh := range shares {
		if err := appendShare(sh); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
