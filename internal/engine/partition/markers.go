package partition

import (
	"cmp"
	"fmt"
	"time"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// replay follows the transactions in a part of the log that was written before.
func (p *Partition) replay(c *cursor, end int64, pastDamage bool) error {
	return c.each(end, pastDamage, func(b batch.Batch) {
		if b.IsTransactional() {
			p.follow(c.segment, b)
		}
	})
}

// follow takes in a batch of seg that is no plain append.
func (p *Partition) follow(seg *segfile.Segment, b batch.Batch) {
	if abort, ok := p.txns.observe(b); ok && p.watch == nil && p.source.Kafka == nil {
		p.listAborts(seg.Base, abort)
	}
}

// listAborts adds to a segment's .txnindex. The markers are what counts, and Kafka
// builds the file anew when it takes over, so a failure harms nobody.
func (p *Partition) listAborts(base int64, aborts ...sidefile.Abort) {
	path := p.dir.File(base, sidefile.TxnIndexSuffix)
	if err := sidefile.AddAborts(p.dir.FS, path, aborts...); err != nil {
		p.dir.Logger.Warn("cannot list an aborted transaction for Kafka", "file", path, "error", err)
	}
}

// abortsIn returns what the segments list below next, to carry it over to their
// replacement.
func (p *Partition) abortsIn(next int64, segments ...*segfile.Segment) (all []sidefile.Abort, err error) {
	for _, seg := range segments {
		aborts, failure := sidefile.ReadAborts(p.dir.FS, p.dir.File(seg.Base, sidefile.TxnIndexSuffix))
		for _, a := range aborts {
			if a.Marker < next {
				all = append(all, a)
			}
		}
		err = cmp.Or(err, failure)
	}
	return all, err
}

// writeMarkers ends the transactions whose outcome is known, and has readers see
// that. Markers that cannot be written are owed, and upkeep tries again.
func (p *Partition) writeMarkers() error {
	defer p.env.Writers.thin()
	p.mu.Lock()
	before, caughtUp := p.next, p.end.Load() == p.next
	err := p.writeMarkersHolding()
	written := p.next
	if caughtUp || !p.settings.Load().SyncAlways {
		// A marker need not be on disk to be seen: recovery would write it again.
		p.end.Store(written)
	}
	p.mu.Unlock()
	if written > before && p.end.Load() < written {
		err = cmp.Or(err, p.syncTo(written))
	}
	p.txns.show(p.end.Load())
	p.wakeReaders()
	return err
}

func (p *Partition) owed() []Transaction {
	return p.txns.where(func(o Transaction) bool { return o.outcome != open })
}

func (p *Partition) writeMarkersHolding() (err error) {
	encoding, now := p.settings.Load().Encoding, time.Now().UnixMilli()
	var markers []*request
	for _, o := range p.owed() {
		marker := batch.Abort
		if o.outcome == shown {
			marker = batch.Commit
		}
		markers = append(markers, &request{batch: encoding.AppendMarker(nil, now, o.Producer, marker), now: now, priority: space.Finish})
	}
	p.writeGroup(markers)
	for _, r := range markers {
		err = cmp.Or(err, r.err)
	}
	if err != nil && p.usable() == nil {
		p.startUpkeep()
	}
	return err
}

// Recover ends the transactions that the last writer left open: those that it had
// decided to commit with a commit, and the others with an abort.
func (p *Partition) Recover(committed func(producer int64) bool) error {
	p.txns.decide(p.txns.ours, committed)
	if len(p.owed()) == 0 {
		return nil
	}
	return p.writeMarkersDurably()
}

func (p *Partition) writeMarkersDurably() error {
	if err := p.writeMarkers(); err != nil {
		return err
	}
	return p.syncTo(p.end.Load())
}

// EndedBelow reports whether all of this store's transactions that began below
// offset have their markers on disk.
func (p *Partition) EndedBelow(offset int64) bool {
	t, durable := &p.txns, p.durable.Load()
	ended := len(t.where(func(o Transaction) bool { return o.First < offset && t.ours(o) })) == 0
	t.edit(func() {
		for _, u := range t.unsynced {
			ended = ended && (u.first >= offset || u.marker < durable)
		}
	})
	return ended
}

// OpenTransactions returns those that hold readers up, and that nobody is about
// to end.
func (p *Partition) OpenTransactions() []Transaction {
	_ = p.refresh() // a read reports the failure
	t := &p.txns
	return t.where(func(o Transaction) bool { return o.outcome == open && (t.round == nil || !t.ours(o)) })
}

// Abort durably aborts an open transaction that another has begun.
func (p *Partition) Abort(producer int64) error {
	return p.change(func() error {
		t := &p.txns
		match := func(o Transaction) bool { return o.Producer.ID == producer && o.outcome != shown && !t.ours(o) }
		if len(t.where(match)) == 0 {
			return p.name(fmt.Errorf("%w: producer %d has no open transaction that can be aborted", logerr.ErrNotFound, producer))
		}
		t.decide(match, func(int64) bool { return false })
		return p.writeMarkersDurably()
	})
}

// refuseInTransaction refuses a cut that would take a part of a transaction, or its
// marker, and leave the rest.
func (p *Partition) refuseInTransaction(next, start, end int64) error {
	inside := p.name(fmt.Errorf("%w: offset %d is inside a transaction", logerr.ErrInvalid, next-1))
	if next == start || next == end {
		return nil
	}
	if len(p.txns.where(func(o Transaction) bool { return o.First < next })) > 0 {
		return inside
	}
	// Those are suspect that end after the cut and are not seen to begin there.
	begun, suspects := map[int64]bool{}, map[int64]bool{}
	_, marks := p.txns.asOf(0)
	c := cursor{p: p, offset: next}
	err := c.each(min(end, marks.HolesBelow), true, func(b batch.Batch) {
		switch producer := b.Producer(); {
		case b.IsControl() && !begun[producer.ID]:
			suspects[producer.ID] = false
		case b.IsControl():
			delete(begun, producer.ID)
		case producer.ID >= FirstTransactionID && producer.Sequence == 0 && b.BaseOffset() >= next:
			begun[producer.ID] = true
		}
	})
	if err != nil || len(suspects) == 0 {
		return err
	}
	c.moveTo(start)
	err = c.each(next, true, func(b batch.Batch) {
		if _, suspect := suspects[b.ProducerID()]; suspect && b.IsTransactional() {
			suspects[b.ProducerID()] = !b.IsControl()
		}
	})
	for _, unended := range suspects {
		if err == nil && unended {
			return inside
		}
	}
	return err
}
