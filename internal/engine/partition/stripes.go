package partition

import (
	"math/bits"
	"sync"

	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/segment/batch"
)

// stripes are the locks on a partition's keys, by their hashes.
type stripes [256]sync.RWMutex

// stripeSet has a bit for each stripe.
type stripeSet [len(stripes{}) / 64]uint64

func stripeOf(key []byte) int { return stripeOfHash(keyindex.Hash(key)) }

func stripeOfHash(hash uint64) int { return int(hash % uint64(len(stripes{}))) }

func (s *stripeSet) add(stripe int) { s[stripe/64] |= 1 << (stripe % 64) }

func (s *stripeSet) has(stripe int) bool { return s[stripe/64]&(1<<(stripe%64)) != 0 }

func (k *keys) locks() *stripes {
	if k.stripes.Load() == nil {
		k.stripes.CompareAndSwap(nil, new(stripes))
	}
	return k.stripes.Load()
}

// each visits the stripes in ascending order, which is the order to lock them in.
func (s *stripeSet) each(visit func(int)) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			visit(64*i + bits.TrailingZeros64(word))
		}
	}
}

// guarded runs do with the stripes of recs' keys read-locked, and own, unless it
// is negative, write-locked.
func (k *keys) guarded(recs []batch.Record, own int, do func()) {
	var all, written stripeSet
	for i := range recs {
		if recs[i].Key != nil {
			all.add(stripeOf(recs[i].Key))
		}
	}
	if own >= 0 {
		all.add(own)
		written.add(own)
	}
	k.lock(&all, &written)
	defer k.unlock(&all, &written)
	do()
}

// lock locks all: those that are also in own for writing, and the others for reading.
func (k *keys) lock(all, own *stripeSet) {
	all.each(func(stripe int) { k.locker(stripe, own).Lock() })
}

func (k *keys) unlock(all, own *stripeSet) {
	all.each(func(stripe int) { k.locker(stripe, own).Unlock() })
}

func (k *keys) locker(stripe int, own *stripeSet) sync.Locker {
	if own.has(stripe) {
		return &k.locks()[stripe]
	}
	return k.locks()[stripe].RLocker()
}

// exclusively runs do while no conditional append is between its look and its write.
func (p *Partition) exclusively(do func() error) error {
	if p.settings.Load().KeyIndex {
		for i := range p.keys.locks() {
			p.keys.locks()[i].RLock()
			defer p.keys.locks()[i].RUnlock()
		}
	}
	return do()
}
