package state

import (
	"runtime"
	"slices"
	"sync"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/partition"
)

// Txn is what commits together or not at all.
type Txn struct {
	Writes []*partition.Write
	Moves  []Move

	id    int64
	tries int // in which it got as far as writing
	err   error
	woken sync.WaitGroup
	leads bool // when woken: lead the next round; otherwise err is set
}

// Room returns how many bytes to set free before t is committed again. Each try that
// others have robbed of its room leaves aborted batches, so the next asks for twice
// as much, and the tries come to an end.
func (t *Txn) Room() int64 {
	const mostDoublings = 30
	return t.size() << min(max(t.tries-1, 0), mostDoublings)
}

// priority lets a transaction that finishes records, and so leads to their deletion,
// use room that others may not.
func (t *Txn) priority() space.Priority {
	if len(t.Moves) > 0 {
		return space.Finish
	}
	return space.Append
}

func (t *Txn) size() (bytes int64) {
	for _, w := range t.Writes {
		bytes += w.Room()
	}
	return bytes
}

// Move is a change to a group's progress.
type Move struct {
	Claim    *Claim
	Progress Progress
	How      How
}

// How is the way in which a move changes what is stored.
type How int

// The ways.
const (
	Merge   How = iota
	Once        // Merge, of one range whose last offset must not be finished yet
	Replace     // forget what was finished
)

// queue groups transactions as a partition groups its appends: those that gather
// during one round make the next, which the first of them carries out.
type queue struct {
	mu      sync.Mutex
	waiting []*Txn
	led     bool
	crowd   bool // the leader's: the last round had company
}

// Commit returns once t is durable, or has failed.
func (k *Keeper) Commit(t *Txn) error {
	t.id, t.err = k.lastID.Add(1), nil
	partition.Stamp(t.Writes, t.id, t.priority())
	q := &k.queue
	q.mu.Lock()
	q.waiting = append(q.waiting, t)
	follows := q.led
	q.led, t.leads = true, !follows
	if follows {
		t.woken.Add(1)
	}
	q.mu.Unlock()
	if follows {
		t.woken.Wait()
	}
	if t.leads {
		k.lead(t)
	}
	return t.err
}

// lead carries out a round. Own is its first transaction, so nothing puts it off.
func (k *Keeper) lead(own *Txn) {
	const mostInRound = 1024
	q := &k.queue
	if q.crowd {
		runtime.Gosched() // lets the last round's writers come back in time for this one
	}
	q.mu.Lock()
	n := min(len(q.waiting), mostInRound)
	txns := q.waiting[:n:n]
	q.waiting = slices.Clone(q.waiting[n:])
	q.mu.Unlock()
	q.crowd = n > 1

	done, later := k.commit(txns)
	for _, t := range done {
		if t != own {
			t.woken.Done()
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(later, q.waiting...)
	q.led = len(q.waiting) > 0
	if q.led {
		q.waiting[0].leads = true
		q.waiting[0].woken.Done()
	}
}
