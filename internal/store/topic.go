package store

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/store/catalog"
)

// Topic is an open topic. It is safe for concurrent use.
type Topic struct {
	Name   string
	ID     catalog.ID
	Handle Handle

	layout   atomic.Pointer[Layout]
	lookedUp bool // by Registry.Lookup; the registry's lock guards it
}

// Layout returns the topic's present settings and partitions. It takes no lock.
func (t *Topic) Layout() *Layout { return t.layout.Load() }

// Layout is the part of a topic that can change. A change replaces it as a whole.
type Layout struct {
	Config     Config       // its Partitions is 0 while the count is unknown
	Partitions []*Partition // by id
}

// Count returns the number of partitions by which keys are routed, or 0 if that is
// unknown. It leaves out the copies that [catalog.Topic.Strays] describes.
func (l *Layout) Count() int {
	if l.Config.Partitions > 0 {
		return len(l.Partitions)
	}
	n := slices.IndexFunc(l.Partitions, func(p *Partition) bool { return p.ID >= catalog.MaxPartitions })
	if n < 1 || l.Partitions[n-1].ID != n-1 {
		return 0
	}
	return n
}

func partitionsOf(topics []*Topic) (all []*Partition) {
	for _, t := range topics {
		all = append(all, t.Layout().Partitions...)
	}
	return all
}

func closeAll(partitions []*Partition) error {
	return errors.Join(parallel.Each(partitions, func(p *Partition) error { return p.Engine.Close() })...)
}
