package keyindex

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment/batch"
)

const stripeCount = 256

// Locks are the locks on a partition's keys, striped by their hashes. An append
// read-locks its keys until it is visible, so whoever write-locks a key has no append
// to it in flight. It is safe for concurrent use.
type Locks struct {
	stripes atomic.Pointer[[stripeCount]sync.RWMutex] // nil until the first use
}

// LockSet says which keys of one partition to lock.
type LockSet struct {
	locks          *Locks
	all, exclusive stripeSet
}

// stripeSet has a bit for each stripe.
type stripeSet [stripeCount / 64]uint64

func (s *stripeSet) add(hash uint64) { s[hash%stripeCount/64] |= 1 << (hash % 64) }

func (s *stripeSet) has(stripe int) bool { return s[stripe/64]&(1<<(stripe%64)) != 0 }

// each visits the stripes in ascending order, which is the order to lock them in.
func (s *stripeSet) each(visit func(int)) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			visit(64*i + bits.TrailingZeros64(word))
		}
	}
}

// NewSet returns an empty set of l's keys.
func (l *Locks) NewSet() LockSet { return LockSet{locks: l} }

// Add takes the hash of a key that is appended to.
func (s *LockSet) Add(hash uint64) { s.all.add(hash) }

// AddRecords is Add for the records' keys.
func (s *LockSet) AddRecords(recs []batch.Record) {
	for i := range recs {
		if recs[i].Key != nil {
			s.Add(Hash(recs[i].Key))
		}
	}
}

// AddCondition takes a key whose newest record must stay the newest.
func (s *LockSet) AddCondition(key []byte) {
	s.all.add(Hash(key))
	s.exclusive.add(Hash(key))
}

// WithLocks calls do with the set's keys locked.
func WithLocks(do func(), set *LockSet) { set.locks.hold(set, do) }

// WithAllLocks calls do with the keys of several partitions' sets locked. Those have no
// order, which is why it needs the turn.
func WithAllLocks(turn txn.Turn, sets []*LockSet, do func()) {
	for len(sets) > 0 && sets[0].all == (stripeSet{}) { // each set that is held deepens the stack
		sets = sets[1:]
	}
	if len(sets) == 0 {
		do()
		return
	}
	WithLocks(func() { WithAllLocks(turn, sets[1:], do) }, sets[0])
}

func (l *Locks) hold(s *LockSet, do func()) {
	s.all.each(func(stripe int) { l.locker(s, stripe).Lock() })
	defer s.all.each(func(stripe int) { l.locker(s, stripe).Unlock() })
	do()
}

func (l *Locks) locker(s *LockSet, stripe int) sync.Locker {
	if l.stripes.Load() == nil {
		l.stripes.CompareAndSwap(nil, new([stripeCount]sync.RWMutex))
	}
	lock := &l.stripes.Load()[stripe]
	if s.exclusive.has(stripe) {
		return lock
	}
	return lock.RLocker()
}

// BlockConditionalAppends calls do while no conditional append is between its look and
// its write.
func (k *Keys) BlockConditionalAppends(do func() error) (err error) {
	if !k.settings.Get().KeyIndex {
		return do()
	}
	set := k.Locks.NewSet()
	for stripe := range uint64(stripeCount) {
		set.Add(stripe)
	}
	WithLocks(func() { err = do() }, &set)
	return err
}
