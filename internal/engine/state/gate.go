package state

import (
	"bytes"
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

// awaitTruncation returns once a truncation of p that is under way has ended.
func (g *gate) awaitTruncation(p *partition.Writable) {
	if g.truncating.Load() == p {
		g.mu.RLock()
		defer g.mu.RUnlock()
	}
}

func (k *Keeper) gateOf(topic [16]byte) *gate {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.gates[topic] == nil {
		k.gates[topic] = new(gate)
	}
	return k.gates[topic]
}

// PauseRemovals calls do while no partition of the topics is truncated, and none begins to
// remove records for being consumed. Retention that has already begun shows once
// the cleaner's AwaitRemoval has returned. Afterwards the caller must call Consumed on the topics'
// partitions, whose retention may have been turned away.
func (k *Keeper) PauseRemovals(topics [][16]byte, do func() error) error {
	// One order for all, or two callers could each wait behind a truncation that waits for the other.
	ordered := slices.SortedFunc(slices.Values(topics), func(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) })
	for _, topic := range slices.Compact(ordered) {
		g := k.gateOf(topic)
		g.mu.RLock()
		defer g.mu.RUnlock()
		g.pins.Add(1)
		defer g.pins.Add(-1)
	}
	return do()
}
