package partition

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/keyindex"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// keys is a partition's key index, and what makes an append conditional on it.
type keys struct {
	mu     sync.RWMutex // guards index and reader
	index  *keyindex.Index
	reader *Reader // feeds the index

	// Every append read-locks its keys' stripes until it is visible, so
	// whoever write-locks one has no append to those keys in flight.
	stripes atomic.Pointer[stripes]
}

type stripes [256]sync.RWMutex

// stripeSet has a bit for each stripe.
type stripeSet [len(stripes{}) / 64]uint64

func stripeOf(key []byte) int { return int(keyindex.Hash(key) % uint64(len(stripes{}))) }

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
	var set stripeSet
	for i := range recs {
		if recs[i].Key != nil {
			stripe := stripeOf(recs[i].Key)
			set[stripe/64] |= 1 << (stripe % 64)
		}
	}
	if own >= 0 {
		set[own/64] |= 1 << (own % 64)
	}
	locks := k.locks()
	locker := func(stripe int) sync.Locker {
		if stripe == own {
			return &locks[stripe]
		}
		return locks[stripe].RLocker()
	}
	set.each(func(stripe int) { locker(stripe).Lock() })
	defer set.each(func(stripe int) { locker(stripe).Unlock() })
	do()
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

// AppendIfLatest appends recs if the newest record with key is at offset latest,
// which is -1 for there being none.
func (p *Partition) AppendIfLatest(key []byte, latest int64, recs []batch.Record) (first int64, err error) {
	settings := p.settings.Load()
	if err := p.admit(settings, recs); err != nil {
		return -1, err
	}
	if !settings.KeyIndex || key == nil {
		return -1, p.name(fmt.Errorf("%w: AppendIfLatest needs a key, and a topic with KeyIndex", logerr.ErrInvalid))
	}
	p.keys.guarded(recs, stripeOf(key), func() {
		found, failure := p.Latest(key)
		if errors.Is(failure, logerr.ErrNotFound) {
			found.Offset, failure = -1, nil
		}
		if failure == nil && found.Offset != latest {
			failure = &logerr.ConflictError{
				Topic: p.dir.Topic, Partition: p.dir.Partition, Key: append([]byte{}, key...),
				Expected: latest, Latest: found.Offset, Next: p.end.Load(),
			}
		}
		if first, err = -1, failure; failure == nil {
			first, err = p.append(settings, Condition{}, recs)
		}
	})
	return first, err
}

// Latest returns the newest record with key.
func (p *Partition) Latest(key []byte) (batch.Record, error) {
	for rec, err := range p.History(key) {
		return rec, err
	}
	return batch.Record{}, notFoundError{p}
}

// notFoundError is cheap to make, since a miss is no rare thing.
type notFoundError struct{ p *Partition }

func (e notFoundError) Error() string {
	return fmt.Sprintf("%v: %v: no record has that key", e.p, logerr.ErrNotFound)
}

func (notFoundError) Unwrap() error { return logerr.ErrNotFound }

// History yields the records with key, newest first.
func (p *Partition) History(key []byte) iter.Seq2[batch.Record, error] {
	return func(yield func(batch.Record, error) bool) {
		if !p.settings.Load().KeyIndex || p.watch != nil {
			p.scanHistory(key, yield)
			return
		}
		for limit, yielded := int64(-1), false; key != nil; {
			version, start := p.version.Load(), p.start.Load()
			overtaken := func() bool { return !yielded && (version != p.version.Load() || start != p.start.Load()) }
			offset, err := p.candidate(keyindex.Hash(key), limit)
			if err == nil && offset < start && !overtaken() {
				return
			}
			var rec batch.Record
			if err == nil && offset >= start {
				rec, err = p.Get(offset)
			}
			switch gone := errors.Is(err, logerr.ErrNotFound) || errors.Is(err, logerr.ErrOutOfRange); {
			case overtaken():
				limit = -1 // what has just removed this record may have a newer one
				continue
			case err != nil && !gone:
				yield(batch.Record{}, err)
				return
			case err == nil && rec.Key != nil && string(rec.Key) == string(key):
				if yielded = true; !yield(rec, nil) {
					return
				}
			}
			limit = offset
		}
	}
}

// scanHistory is History without an index.
func (p *Partition) scanHistory(key []byte, yield func(batch.Record, error) bool) {
	newest, err := batch.Record{Offset: -1}, error(nil)
	// During a scan the key's newest record can be removed while a newer one
	// arrives behind the scan's back. That takes a roll or a new start, so after
	// either the arrivals are scanned too.
	for floor, again := int64(0), true; again && err == nil; {
		start, end := p.Bounds()
		err = p.scanKey(key, Newest, floor, func(rec batch.Record) bool { newest = rec; return false })
		now, _ := p.Bounds()
		floor, again = end, now != start || p.segmentOf(math.MaxInt64).Base > end
	}
	if err == nil && newest.Offset >= 0 && yield(newest, nil) && newest.Offset > 0 {
		err = p.scanKey(key, newest.Offset-1, 0, func(rec batch.Record) bool { return yield(rec, nil) })
	}
	if err != nil {
		yield(batch.Record{}, err)
	}
}

// scanKey visits the records with key from an offset down to floor, or to the
// start wherever that has moved, until visit returns false.
func (p *Partition) scanKey(key []byte, from, floor int64, visit func(batch.Record) bool) error {
	for rec, err := range p.Backward(from, ReadOptions{}) {
		if gone, ok := errors.AsType[*logerr.RangeError](err); ok && gone.Offset < gone.Start {
			break
		} else if err != nil {
			return err
		}
		if rec.Offset < floor || rec.Key != nil && key != nil && string(rec.Key) == string(key) && !visit(clone(&rec)) {
			break
		}
	}
	return nil
}

// candidate returns the highest offset below limit, or below the end if that is
// negative, whose key may have the hash.
func (p *Partition) candidate(hash uint64, limit int64) (offset int64, err error) {
	k := &p.keys
	for retried := false; ; retried = true {
		k.mu.RLock()
		end := p.end.Load()
		if k.index != nil && k.index.Next() >= end && !p.closed.Load() {
			offset, err = k.index.NewestBelow(hash, orElse(limit, end))
			if k.mu.RUnlock(); err == nil {
				return offset, nil
			}
		} else {
			k.mu.RUnlock()
		}

		k.mu.Lock()
		if err != nil {
			p.unloadKeys() // loading checks the files again
		}
		if err = p.indexKeys(); err == nil {
			offset, err = k.index.NewestBelow(hash, orElse(limit, k.index.Next()))
		}
		if k.mu.Unlock(); err == nil || retried {
			return offset, err
		}
	}
}

func orElse(limit, end int64) int64 {
	if limit < 0 {
		return end
	}
	return limit
}

// indexKeys brings the key index up to the end. It needs keys.mu.
func (p *Partition) indexKeys() (err error) {
	k := &p.keys
	if p.closed.Load() {
		return p.name(logerr.ErrClosed)
	}
	if k.index == nil {
		if k.index, err = keyindex.Load(p.dir, p.truncations.Load(), p.start.Load(), p.durable.Load()); err != nil {
			return p.name(err)
		}
	}
	if k.reader == nil {
		k.reader = p.NewReader(k.index.Next(), ReadOptions{Reuse: true, Uncommitted: true})
	}
	for end, stuck := p.end.Load(), false; k.index.Next() < end; {
		recs, err := k.reader.Poll()
		if start := p.start.Load(); errors.Is(err, logerr.ErrOutOfRange) && k.reader.offset < start {
			k.reader.SetOffset(start)
		} else if err != nil {
			return err
		}
		for i := range recs {
			k.index.Add(recs[i].Key, recs[i].Offset)
		}
		if k.index.Reach(k.reader.offset); k.index.Full() && !stuck {
			// Lookups work from the heap meanwhile, and upkeep reports the failure.
			stuck = p.flushKeys() != nil
		}
	}
	return nil
}

// flushKeys needs keys.mu.
func (p *Partition) flushKeys() error {
	if err := p.syncTo(p.keys.index.Next()); err != nil {
		return err
	}
	return p.name(p.keys.index.Flush(p.start.Load()))
}

// unloadKeys needs keys.mu.
func (p *Partition) unloadKeys() {
	if k := &p.keys; k.index != nil {
		k.index.Close()
		k.index, k.reader = nil, nil
	}
}

// tendKeys keeps the index near the end, so that a lookup has little to add, and
// removes one that is no longer wanted.
func (p *Partition) tendKeys() error {
	k := &p.keys
	k.mu.Lock()
	defer k.mu.Unlock()
	if !p.settings.Load().KeyIndex {
		if !p.hadKeyIndex.Load() {
			return nil
		}
		p.unloadKeys()
		_, err := keyindex.Load(p.dir, 0, 0, -1) // with nothing durable, no file is of use
		p.hadKeyIndex.Store(err != nil)
		return p.name(err)
	}
	if err := p.indexKeys(); err != nil || !k.index.Full() {
		k.reader = nil // its buffers are not worth keeping
		return err
	}
	return p.flushKeys()
}

// discardKeys needs keys.mu.
func (p *Partition) discardKeys() {
	if k := &p.keys; k.index != nil {
		k.index.Discard()
		k.index, k.reader = nil, nil
	}
}
