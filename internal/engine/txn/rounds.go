package txn

import "sync"

// Rounds is the lock that lets a store have one round at a time. It comes before all of a
// partition's locks. What needs it takes a [Turn] or a [NoRound], which only it gives out,
// each for the length of one call. The zero value is ready, and safe for concurrent use.
type Rounds struct{ mu sync.RWMutex }

// Turn shows that the caller alone holds [Rounds]. So it may carry out a round, and hold
// the locks of several partitions at once.
type Turn interface{ isTurn() }

// NoRound shows that the caller keeps rounds away, as others may be doing too.
type NoRound interface{ isNoRound() }

type (
	turn    struct{}
	noRound struct{}
)

func (turn) isTurn()       {}
func (noRound) isNoRound() {}

// WithTurn calls do while nobody else holds the lock.
func (r *Rounds) WithTurn(do func(Turn)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do(turn{})
}

// Between calls do while nobody has a turn.
func (r *Rounds) Between(do func(NoRound) error) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return do(noRound{})
}
