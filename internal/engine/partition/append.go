package partition

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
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
func (p *Partition) Append(cond Condition, recs []batch.Record) (first int64, err error) {
	settings := p.settings.Load()
	if !settings.KeyIndex {
		return p.append(settings, cond, recs)
	}
	p.keys.guarded(recs, -1, func() { first, err = p.append(settings, cond, recs) })
	return first, err
}

func (p *Partition) append(settings *Settings, cond Condition, recs []batch.Record) (int64, error) {
	if p.watch != nil || len(recs) == 0 || settings.Compact {
		if err := p.admit(settings, recs); err != nil {
			return -1, err
		}
		if len(recs) == 0 {
			return p.appendNothing(cond)
		}
	}
	size := sizeBound(recs)
	if settings.SyncAlways || settings.Encoding.Codec != batch.Uncompressed || size > tail.LargestMapped {
		return p.appendEncoded(settings, cond, recs)
	}

	// A small batch is encoded under the lock, straight into its place.
	p.mu.Lock()
	now, first := p.clock.now(), p.next
	var room []byte
	if p.writer != nil && p.usable() == nil && p.check(cond, first, int64(len(recs))) == nil && p.fits(0, size, first+int64(len(recs))) {
		room = p.writer.Room(size, now)
	}
	if room == nil {
		b, err := settings.Encoding.Append(p.scratch[:0], first, now, recs...)
		p.scratch = b
		if err != nil {
			p.mu.Unlock()
			return -1, p.name(err)
		}
		return p.writeAndUnlock(cond, b, now)
	}
	var err error
	position := p.writer.Size()
	if fault := vfs.Guard(func() {
		var b []byte
		if b, err = settings.Encoding.Append(room, first, now, recs...); err != nil {
			clear(room[:size])
			return
		}
		p.writer.Advance(len(b))
		p.publish(position, b, now)
	}); fault != nil {
		if p.writer.Size() == position {
			fault = p.writer.Faulted(fault)
		}
		if fault != nil {
			err = p.fail(fmt.Errorf("%s: %w", p.active.Path(), fault))
		}
		p.mu.Unlock()
		if err != nil {
			return -1, err
		}
		return p.appendEncoded(settings, cond, recs)
	}
	p.mu.Unlock()
	if err != nil {
		return -1, p.name(err)
	}
	p.grown.fire()
	return first, nil
}

func (p *Partition) admit(settings *Settings, recs []batch.Record) error {
	if p.closed.Load() {
		return p.name(logerr.ErrClosed)
	}
	if p.watch != nil {
		return p.name(logerr.ErrReadOnly)
	}
	for i := range recs {
		if settings.Compact && recs[i].Key == nil {
			return p.name(fmt.Errorf("%w: record %d has no key, and the topic is compacted", logerr.ErrInvalid, i))
		}
	}
	return nil
}

// sizeBound returns no less than the size of the uncompressed batch, if that is
// small enough for the mapping, and otherwise any size that is not.
func sizeBound(recs []batch.Record) int {
	const perRecord, perHeader = 26, 6 // the most that the varints of a small batch take
	size := batch.HeaderSize
	for i := 0; i < len(recs) && size <= tail.LargestMapped; i++ {
		r := &recs[i]
		size += perRecord + min(len(r.Key), tail.LargestMapped) + min(len(r.Value), tail.LargestMapped)
		for j := 0; j < len(r.Headers) && size <= tail.LargestMapped; j++ {
			size += perHeader + min(len(r.Headers[j].Key), tail.LargestMapped) + min(len(r.Headers[j].Value), tail.LargestMapped)
		}
	}
	return size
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
	r.batch, err = settings.Encoding.Append(r.batch[:0], 0, r.now, recs...)
	if err != nil {
		return -1, p.name(err)
	}
	return p.submit(settings, r)
}

// submit stores a request as the mode demands.
func (p *Partition) submit(settings *Settings, r *request) (int64, error) {
	if settings.SyncAlways {
		defer p.env.Writers.thin()
		return p.commit(r)
	}
	p.mu.Lock()
	if r.sequenced && p.usable() == nil {
		if first, stored, err := p.checkSequence(r); stored || err != nil {
			p.mu.Unlock()
			return first, err
		}
	}
	return p.writeAndUnlock(r.cond, r.batch, r.now)
}

// writeAndUnlock appends b by system call, in the modes that do not wait for the disk.
func (p *Partition) writeAndUnlock(cond Condition, b batch.Batch, now int64) (int64, error) {
	first, count := p.next, int64(b.Count())
	err := p.usable()
	if err == nil {
		err = p.check(cond, first, count)
	}
	if err == nil && !p.fits(0, len(b), first+count) {
		err = p.makeRoom(b)
	}
	if err == nil {
		b.SetBaseOffset(first)
		position := p.writer.Size()
		if err = p.writer.Write(b, space.Append); err == nil {
			p.publish(position, b, now)
		} else {
			err = p.writeFailed(err)
		}
	}
	behind := len(p.rolled) > mostRolled || len(p.rolled) > 0 && p.dir.Pool.Crowded()
	p.mu.Unlock()
	p.env.Writers.thin()
	if err != nil {
		return -1, err
	}
	p.grown.fire()
	if behind {
		p.catchUp()
	}
	return first, nil
}

// publish shows readers a batch that has been written at position.
func (p *Partition) publish(position int64, b batch.Batch, now int64) {
	p.written(position, b, now)
	p.next = b.NextOffset()
	p.end.Store(p.next)
}

// written takes note of a batch that is in the file at position.
func (p *Partition) written(position int64, b batch.Batch, now int64) {
	p.active.Appended(position, b)
	if position == 0 {
		p.born.Store(now)
	}
	if b.ProducerID() >= 0 {
		p.follow(p.active, b)
		p.producers.observe(b, now)
		p.env.Space.ExpectProducers(int64(len(p.producers.byID)) * producerBytes)
	}
	p.arrival, p.appends, p.appendedBytes = now, p.appends+1, p.appendedBytes+int64(len(b))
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
