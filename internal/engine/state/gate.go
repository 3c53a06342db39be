package state

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/engine/partition"
)

// gate keeps the claiming and placing of a topic's groups apart from what removes
// its records. It is safe for concurrent use.
type gate struct {
	// mu is write-locked for a truncation, and read-locked to keep truncations away. It comes
	// before the keeper's rounds.
	mu         sync.RWMutex
	truncating atomic.Pointer[partition.Writable]

	// Retention holds a partition's lock that a commit may need, so it cannot wait
	// at the gate. While pins is above zero it is told that nothing is consumed.
	pins atomic.Int32
}

// truncate calls do, which may truncate p, while nothing else is at the gate.
func (g *gate) truncate(p *partition.Writable, do func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.truncating.Store(p)
	defer g.truncating.Store(nil)
	return do()
}

// pause calls do while no record of the topic is truncated away, or begins to be removed
// for being consumed.
func (g *gate) pause(do func() error) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	g.pins.Add(1)
	defer g.pins.Add(-1)
	return do()
}

// awaitTruncation returns once a truncation of p that is under way has ended.
func (g *gate) awaitTruncation(p *partition.Writable) {
	if g.truncating.Load() == p {
		g.mu.RLock()
		defer g.mu.RUnlock()
	}
}

// gateSet is the gates of a store's topics. It is safe for concurrent use.
type gateSet struct {
	mu      sync.Mutex
	byTopic map[[16]byte]*gate
}

// of returns the gate of p's topic. No new one is kept for a closed partition: its
// topic may have been forgotten, and then nothing would remove the gate.
func (s *gateSet) of(p *partition.Writable) *gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.byTopic[p.ID().Topic]
	if g != nil {
		return g
	}
	g = new(gate)
	if closed(p) == nil {
		s.byTopic[p.ID().Topic] = g
	}
	return g
}

// isPinned reports whether removals are paused in a topic.
func (s *gateSet) isPinned(topic [16]byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.byTopic[topic]
	return g != nil && g.pins.Load() > 0
}

func (s *gateSet) forget(topic [16]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byTopic, topic)
}

// Paused is the right to claim in some topics, during one call of [Keeper.PauseRemovals].
type Paused struct {
	keeper *Keeper
	gates  map[[16]byte]*gate // by topic id
}

// PauseRemovals calls do while no partition of those partitions' topics is truncated, and none
// begins to remove records for being consumed. Retention that has already begun shows once the
// cleaner's AwaitRemoval has returned. Retention that was turned away is then scheduled
// again, in all the partitions that list finds in the topics.
func (k *Keeper) PauseRemovals(
	partitions []*partition.Writable, list func(topics [][16]byte) []*partition.Writable, do func(Paused) error,
) error {
	paused := Paused{k, map[[16]byte]*gate{}}
	for _, p := range partitions {
		paused.gates[p.ID().Topic] = k.gates.of(p)
	}
	// One order for all, or two callers could each wait behind a truncation that waits for the other.
	topics := slices.SortedFunc(maps.Keys(paused.gates), func(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) })
	err := paused.enter(topics, do)
	for _, p := range list(topics) {
		p.Cleaner.Jobs.Consumed()
	}
	return err
}

// enter pauses the topics' gates in order, and calls do within them all.
func (p Paused) enter(topics [][16]byte, do func(Paused) error) error {
	if len(topics) == 0 {
		return do(p)
	}
	return p.gates[topics[0]].pause(func() error { return p.enter(topics[1:], do) })
}
