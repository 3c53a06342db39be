// Package txn keeps track of a partition's open transactions and of its idempotent
// producers' sequences. It does no I/O.
package txn

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/furrow/furrow/segment/batch"
)

// FirstID is where the producer ids of Furrow's transactions begin. Those below belong
// to idempotent producers, and to Kafka.
const FirstID = 1 << 62

// MaxOffset is an offset beyond all others.
const MaxOffset = math.MaxInt64

// Outcome is how a transaction has ended.
type Outcome int

// The outcomes.
const (
	Undecided Outcome = iota
	Committed
	Aborted
)

// CommittedIf returns Committed, or else Aborted.
func CommittedIf(committed bool) Outcome {
	if committed {
		return Committed
	}
	return Aborted
}

// Transaction is one whose marker has not been written.
type Transaction struct {
	Producer batch.Producer
	First    int64

	// Outcome is known before the marker can be written if the disk is full, or the
	// store read-only.
	Outcome Outcome
}

// interval is the offsets of a transaction, from its first to its marker.
type interval struct{ producer, first, marker int64 }

// Snapshot is what readers must know about the transactions near the end of a log. It
// never changes.
type Snapshot struct {
	Stable int64 // committed reads stop here

	aborted  []interval // whose markers readers may not be able to see
	round    *Round     // that is being committed, if any
	roundEnd int64      // where its batches end
}

// IsAborted reports whether a producer's batch at an offset is known to be aborted.
func (s *Snapshot) IsAborted(producer, offset int64) bool {
	return slices.ContainsFunc(s.aborted, func(a interval) bool {
		return a.producer == producer && a.first <= offset && offset < a.marker
	})
}

// AwaitRound waits for a round that holds back records, in a log that reaches to end,
// whose writer may already have been told that they are stored.
func (s *Snapshot) AwaitRound(end int64) {
	if s.round != nil && (end > s.roundEnd || s.round.decided.Load()) {
		<-s.round.done
	}
}

// Round is the commit of some transactions, on any partitions, as readers wait for it.
type Round struct {
	decided atomic.Bool
	done    chan struct{}
}

// RunRound calls prepare, and then show, which tells each partition the outcome. Once
// one partition shows it, readers of the others wait, so nobody sees half a transaction.
func RunRound(prepare func(*Round), show func()) {
	r := &Round{done: make(chan struct{})}
	defer close(r.done)
	prepare(r)
	r.decided.Store(true)
	show()
}
