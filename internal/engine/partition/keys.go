package partition

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/engine/keyindex"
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

// AppendIfLatest appends recs if the newest record with key is at offset latest,
// which is -1 for there being none.
func (p *Partition) AppendIfLatest(key []byte, latest int64, recs []batch.Record) (first int64, err error) {
	settings := p.settings.Load()
	if err := cmp.Or(p.admit(settings, recs), p.admitKey(key)); err != nil {
		return -1, err
	}
	p.keys.guarded(recs, stripeOf(key), func() {
		first, err = -1, p.checkLatest(key, latest)
		if err == nil {
			first, err = p.append(settings, Condition{}, recs)
		}
	})
	return first, err
}

func (p *Partition) admitKey(key []byte) error {
	if !p.settings.Load().KeyIndex || key == nil {
		return p.name(fmt.Errorf("%w: AppendIfLatest needs a key, and a topic with KeyIndex", logerr.ErrInvalid))
	}
	return nil
}

// checkLatest needs the key's stripe write-locked.
func (p *Partition) checkLatest(key []byte, latest int64) error {
	if p.txns.view.Load() != nil {
		if blocking := p.OpenTransactions(); len(blocking) > 0 {
			return cmp.Or(p.usable(), p.name(fmt.Errorf("%w: the newest record of a key is unknown while the transaction at offset %d is open",
				logerr.ErrInvalid, blocking[0].First)))
		}
	}
	found, err := p.Latest(key)
	if errors.Is(err, logerr.ErrNotFound) {
		found.Offset, err = -1, nil
	}
	if err != nil || found.Offset == latest {
		return err
	}
	return &logerr.ConflictError{
		Topic: p.dir.Topic, Partition: p.dir.Partition, Key: append([]byte{}, key...),
		Expected: latest, Latest: found.Offset, Next: p.end.Load(),
	}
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
				yielded = true
				if !yield(rec, nil) {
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
			k.mu.RUnlock()
			if err == nil {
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
		k.mu.Unlock()
		if err == nil || retried {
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
		k.index, err = keyindex.Load(p.dir, p.truncations.Load(), p.start.Load(), p.durable.Load())
		if err != nil {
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
		k.index.Reach(k.reader.offset)
		if k.index.Full() && !stuck {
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
