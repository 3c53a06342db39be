package log

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/store/catalog"
)

// Topic is a named set of partitions. It is safe for concurrent use.
type Topic struct {
	store    *Store
	name     string
	id       catalog.ID
	shape    atomic.Pointer[shape]
	lookedUp bool          // by Store.Topic; the store's lock guards it
	keyless  atomic.Uint64 // how many records without a key it has placed
}

// shape is the part of a topic that EnsureTopic and AddPartitions can change.
type shape struct {
	config     Config       // its Partitions is 0 while the count is unknown
	partitions []*Partition // by id
}

// count returns the number of partitions by which keys are routed, or 0 if that is
// unknown. It leaves out the copies that [catalog.Topic.Strays] describes.
func (s *shape) count() int {
	if s.config.Partitions > 0 {
		return len(s.partitions)
	}
	n := slices.IndexFunc(s.partitions, func(p *Partition) bool { return p.id >= catalog.MostPartitions })
	if n < 1 || s.partitions[n-1].id != n-1 {
		return 0
	}
	return n
}

// Name returns the topic's name.
func (t *Topic) Name() string { return t.name }

// Store returns the store that holds the topic.
func (t *Topic) Store() *Store { return t.store }

// Config returns the settings as they were given, so a zero still stands for the
// default. Partitions is filled in, unless the store holds only some of a Kafka
// topic's partitions and the count is unknown.
func (t *Topic) Config() Config { return t.shape.Load().config }

// Partitions returns the partitions in the order of their ids.
func (t *Topic) Partitions() []*Partition { return slices.Clone(t.shape.Load().partitions) }

// Partition returns the partition with that id, or [ErrNotFound].
func (t *Topic) Partition(id int) (*Partition, error) {
	partitions := t.shape.Load().partitions
	if i, ok := slices.BinarySearchFunc(partitions, id, func(p *Partition, id int) int { return cmp.Compare(p.id, id) }); ok {
		return partitions[i], nil
	}
	return nil, fmt.Errorf("topic %q: partition %d: %w", t.name, id, ErrNotFound)
}

// PartitionFor returns the partition to which [Topic.Append] and Kafka's Java
// client send a key. For a nil key it returns each partition in turn.
//
// It returns nil for other keys while the topic's partition count is unknown;
// see [Store.EnsureTopic].
func (t *Topic) PartitionFor(key []byte) *Partition {
	s := t.shape.Load()
	if i := t.route(s, key); i >= 0 {
		return s.partitions[i]
	}
	return nil
}

// route returns an index into s.partitions, or -1.
func (t *Topic) route(s *shape, key []byte) int {
	count := s.count()
	switch n := cmp.Or(count, len(s.partitions)); {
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
	s := t.shape.Load()
	positions := make([]Position, len(recs))
	several := false
	for i := range recs {
		// Until the end, Partition holds an index into s.partitions.
		positions[i] = Position{Partition: t.route(s, recs[i].Key), Offset: -1}
		if positions[i].Partition < 0 {
			for i := range positions {
				positions[i] = Position{-1, -1}
			}
			return positions, fmt.Errorf("topic %q: %w: cannot route by key, because only some of the topic's partitions "+
				"are here; give EnsureTopic their count", t.name, ErrInvalid)
		}
		several = several || positions[i].Partition != positions[0].Partition
	}
	if several {
		return positions, s.scatter(recs, positions)
	}
	p := s.partitions[0]
	if len(recs) > 0 {
		p = s.partitions[positions[0].Partition]
	}
	first, err := p.Append(recs...)
	for i := range positions {
		positions[i].Partition = p.id
		if err == nil {
			positions[i].Offset = first + int64(i)
		}
	}
	return positions, err
}

// scatter appends records that go to several partitions.
func (s *shape) scatter(recs []Record, positions []Position) error {
	order := make([]int, len(recs))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return positions[a].Partition - positions[b].Partition })

	type share struct {
		to      *Partition
		recs    []Record
		indexes []int
	}
	var shares []share
	sorted := make([]Record, len(recs))
	for from, i := 0, 0; i < len(order); i++ {
		sorted[i] = recs[order[i]]
		if to := positions[order[i]].Partition; i+1 == len(order) || positions[order[i+1]].Partition != to {
			shares = append(shares, share{s.partitions[to], sorted[from : i+1], order[from : i+1]})
			from = i + 1
		}
	}
	store := func(sh share) error {
		first, err := sh.to.Append(sh.recs...)
		for n, i := range sh.indexes {
			positions[i].Partition = sh.to.id
			if err == nil {
				positions[i].Offset = first + int64(n)
			}
		}
		return err
	}
	if s.config.Sync == SyncAlways {
		return errors.Join(parallel.Each(shares, store)...)
	}
	var errs []error
	for _, sh := range shares {
		if err := store(sh); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
