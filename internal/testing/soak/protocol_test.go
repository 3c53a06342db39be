package soak

import "time"

// plan is what the parent tells a child, on its standard input. The end of that input
// asks the child to close the store, and any more of it for its goroutines' stacks.
type plan struct {
	Store, Backup string // directories
	Life          uint64
	Seed          uint64

	// These two are what a careful program would take up again after a crash.
	Secrets   []secret
	Sequences [len(parts)]sequence
}

// secret is a key that is written for a while, and then erased.
type secret struct {
	Part part
	Key  string
}

// sequence is an idempotent append: its number, and how many records it has.
type sequence struct{ First, Count int64 }

// kind is a kind of work.
type kind string

const (
	plainAppend     kind = "append"
	onceAppend      kind = "idempotent append"
	onceRepeat      kind = "repeated append"
	offsetAppend    kind = "append at an offset"
	latestAppend    kind = "append if latest"
	transaction     kind = "transaction"
	failedTxn       kind = "failed transaction"
	addTimer        kind = "add timer"
	replaceTimer    kind = "replace timer"
	cancelTimer     kind = "cancel timer"
	timerArrival    kind = "timer arrival"
	effect          kind = "exactly-once effect"
	retry           kind = "retry"
	deadLetter      kind = "dead letter"
	groupsCatchUp   kind = "groups catch up"
	networkProduce  kind = "network produce"
	networkCommit   kind = "network commit"
	expiry          kind = "retention"
	compaction      kind = "compaction"
	repacking       kind = "repacking"
	erasure         kind = "erasure"
	backup          kind = "backup"
	truncateBefore  kind = "truncate before"
	truncateAfter   kind = "truncate after"
	fullStore       kind = "full store"
	drainedStore    kind = "drained store"
	readBeside      kind = "read-only store"
	verifyBeside    kind = "verify"
	openingTheStore kind = "open"
)

var kinds = []kind{
	plainAppend, onceAppend, onceRepeat, offsetAppend, latestAppend, transaction, failedTxn,
	addTimer, replaceTimer, cancelTimer, timerArrival, effect, retry, deadLetter, groupsCatchUp,
	networkProduce, networkCommit,
	expiry, compaction, repacking, erasure, backup, truncateBefore, truncateAfter,
	fullStore, drainedStore, readBeside, verifyBeside, openingTheStore,
}

// report is one message from the child, on its standard output. One field is set.
type report struct {
	Began   *request
	Ended   *result
	Saw     *reading
	Did     kind   // work that changes nothing in the model
	Warning string // from the store's logger
}

// request is an operation that is about to begin.
type request struct {
	Op   uint64
	Kind kind
	At   time.Time

	Items     []item   // what it writes, all or nothing
	Withdraws recordID // the timer that it replaces or cancels

	Part   part   // of a truncation or an erasure
	Offset int64  // of a truncation
	Key    string // of an erasure
}

type outcome int

const (
	inDoubt outcome = iota // also that of an operation that the child's death cut short
	succeeded
	refused
	tooLate // refused, because the timer to be cancelled has arrived
)

// result is the end of an operation.
type result struct {
	Op      uint64
	Outcome outcome
	At      time.Time
	Offsets []int64 // of the first items, as far as they are known
}

// reading is records that were read. A group reports them before it finishes them.
type reading struct {
	Groups    []group // none, or the one that read them
	Sightings []sighting
}
