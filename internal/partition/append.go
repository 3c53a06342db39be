package partition

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/furrow/furrow/internal/tail"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Condition is what must hold for an append to happen. The zero Condition
// always holds.
type Condition struct {
	Set  bool
	Next int64 // the offset that the first record must get
}

// Append stores recs as one batch and returns the first one's offset.
func (p *Partition) Append(cond Condition, recs []batch.Record) (int64, error) {
	settings := p.settings.Load()
	if p.watch != nil || len(recs) == 0 || settings.NeedsKeys {
		if err := p.admit(settings, recs); err != nil {
			return -1, err
		}
		if len(recs) == 0 {
			return p.appendNothing(cond)
		}
	}
	if settings.SyncAlways || settings.Encoding.Codec != batch.Uncompressed || !isSmall(recs) {
		return p.appendEncoded(settings, cond, recs)
	}

	// A small batch is encoded under the lock, because borrowing a buffer to
	// do it outside would cost as much.
	p.mu.Lock()
	now := p.clock.now()
	b, err := settings.Encoding.Append(p.scratch[:0], now, recs...)
	if err != nil {
		p.mu.Unlock()
		return -1, p.name(err)
	}
	p.scratch = b
	return p.storeAndUnlock(cond, b, now)
}

func (p *Partition) admit(settings *Settings, recs []batch.Record) error {
	if p.closed.Load() {
		return p.name(logerr.ErrClosed)
	}
	if p.watch != nil {
		return p.name(logerr.ErrReadOnly)
	}
	for i := range recs {
		if settings.NeedsKeys && recs[i].Key == nil {
			return p.name(fmt.Errorf("%w: record %d has no key, and the topic is compacted", logerr.ErrInvalid, i))
		}
	}
	return nil
}

func isSmall(recs []batch.Record) bool {
	const overhead = 8
	size := 0
	for i := range recs {
		r := &recs[i]
		size += overhead + min(len(r.Key), tail.LargestMapped) + min(len(r.Value), tail.LargestMapped)
		for j := 0; j < len(r.Headers) && size <= tail.LargestMapped; j++ {
			size += overhead + len(r.Headers[j].Key) + len(r.Headers[j].Value)
		}
		if size > tail.LargestMapped {
			return false
		}
	}
	return true
}

func (p *Partition) appendNothing(cond Condition) (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.usable(); err != nil {
		return -1, err
	}
	if err := p.check(cond, p.next, 0); err != nil {
		return -1, err
	}
	return p.next, nil
}

// appendEncoded encodes, and compresses, beside other appenders.
func (p *Partition) appendEncoded(settings *Settings, cond Condition, recs []batch.Record) (int64, error) {
	r := borrowRequest()
	defer r.release()
	var err error
	r.cond, r.now = cond, time.Now().UnixMilli()
	if r.batch, err = settings.Encoding.Append(r.batch[:0], r.now, recs...); err != nil {
		return -1, p.name(err)
	}
	if settings.SyncAlways {
		return p.commit(r)
	}
	p.mu.Lock()
	return p.storeAndUnlock(cond, r.batch, r.now)
}

// storeAndUnlock appends b in the modes that do not wait for the disk.
func (p *Partition) storeAndUnlock(cond Condition, b batch.Batch, now int64) (int64, error) {
	first, count := p.next, int64(b.Count())
	err := p.usable()
	if err == nil {
		err = p.check(cond, first, count)
	}
	if err == nil && !p.fits(0, b, first) {
		err = p.makeRoom(b)
	}
	if err == nil {
		b.SetBaseOffset(first)
		position := p.writer.Size()
		if err = p.writer.Store(b, now); err == nil {
			p.active.Appended(position, b)
			p.next, p.arrival = first+count, now
			p.end.Store(p.next)
		} else {
			err = p.writeFailed(err)
		}
	}
	behind := len(p.rolled) > mostRolled
	p.mu.Unlock()
	if err != nil {
		return -1, err
	}
	p.grown.fire()
	if behind {
		p.catchUp()
	}
	return first, nil
}

// check decides whether count records may be appended at next.
func (p *Partition) check(cond Condition, next, count int64) error {
	if cond.Set && cond.Next != next || next >= math.MaxInt64-count {
		return p.refuse(cond, next)
	}
	return nil
}

func (p *Partition) refuse(cond Condition, next int64) error {
	if cond.Set && cond.Next != next {
		return &logerr.ConflictError{Topic: p.dir.Topic, Partition: p.dir.Partition, Expected: cond.Next, Next: next}
	}
	return p.name(fmt.Errorf("%w: the offsets are used up", logerr.ErrTooLarge))
}

func (p *Partition) writeFailed(err error) error {
	if errors.Is(err, tail.ErrBroken) {
		return p.fail(err)
	}
	return p.name(err)
}
