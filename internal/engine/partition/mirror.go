package partition

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Next returns the offset that the next record gets.
func (p *Partition) Next() (int64, error) {
	_, next := p.contents()
	return next, p.admit(p.settings.Load(), nil)
}

// Mirror stores batches of another log, which are checked and in order, at their
// own offsets. Those that it has already must be the same. No round may be under way.
func (p *Partition) Mirror(batches []batch.Batch) error {
	next, err := p.Next()
	if err != nil {
		return err
	}
	c := cursor{p: p}
	for ; len(batches) > 0 && batches[0].BaseOffset() < next; batches = batches[1:] {
		if b := batches[0]; isGap(b) && b.NextOffset() > next && p.settings.Load().Compact {
			// The source is a mirror that came later to these offsets than this one.
			batches[0] = batch.Encoding{LeaderEpoch: b.LeaderEpoch()}.AppendEmpty(nil, next, int32(b.NextOffset()-next))
			break
		}
		if err := p.compare(&c, batches[0], next); err != nil {
			return err
		}
	}
	if len(batches) == 0 {
		return nil
	}
	requests, err := p.followOn(batches, next)
	if len(requests) == 0 {
		return err
	}
	if slices.ContainsFunc(batches, batch.Batch.IsTransactional) {
		if err := p.enterMirroring(); err != nil {
			return err
		}
	}
	defer p.env.Writers.thin()
	return cmp.Or(p.exclusively(func() error { return p.writeMirrored(requests) }), err)
}

// isGap reports whether b may stand for any number of batches that compaction removed.
func isGap(b batch.Batch) bool { return b.Count() == 0 && b.ProducerID() < 0 }

func (p *Partition) diverged(offset int64, how string) error {
	return p.name(fmt.Errorf("%w: the source has diverged at offset %d: %s", logerr.ErrConflict, offset, how))
}

// compare holds a batch against the one that the log has in its place, if any.
func (p *Partition) compare(c *cursor, theirs batch.Batch, next int64) error {
	base := theirs.BaseOffset()
	if theirs.Count() == 0 && theirs.NextOffset() <= next {
		return nil
	}
	if theirs.NextOffset() > next {
		return p.diverged(base, fmt.Sprintf("its batch there reaches over this log's end at %d", next))
	}
	if from := max(base, p.start.Load()); from != c.offset {
		c.moveTo(from)
	}
	ours, err := c.next(min(theirs.NextOffset(), p.end.Load()), false)
	if ours == nil {
		return err // retention or compaction has taken it
	}
	inGap := isGap(ours) && ours.BaseOffset() <= base && theirs.NextOffset() <= ours.NextOffset()
	c.offset = c.scan.Offset
	if !inGap && !sameBatch(ours, theirs) {
		return p.diverged(base, "it has other records there")
	}
	return nil
}

// sameBatch allows for compaction on either side, and for a marker that recovery
// has written anew.
func sameBatch(a, b batch.Batch) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if a.BaseOffset() != b.BaseOffset() || a.NextOffset() != b.NextOffset() || a.Producer() != b.Producer() || a.IsControl() != b.IsControl() {
		return false
	}
	if a.IsControl() {
		ours, _ := a.Marker()
		theirs, _ := b.Marker()
		return a.Count() == 0 || ours == theirs
	}
	var decoders [2]batch.Decoder
	recs := [2]batch.Record{{Offset: -1}, {Offset: -1}}
	same := a.LeaderEpoch() == b.LeaderEpoch() && decoders[0].Reset(a) == nil && decoders[1].Reset(b) == nil
	for same {
		behind := 0
		if recs[1].Offset < recs[0].Offset {
			behind = 1
		}
		if !decoders[behind].More() {
			break
		}
		same = decoders[behind].Next(&recs[behind]) == nil && (recs[0].Offset != recs[1].Offset || reflect.DeepEqual(recs[0], recs[1]))
	}
	return same
}

// followOn returns the requests for as many of the batches as follow on from next.
// A gap becomes a batch without records, so that recovery can still tell a missing
// offset from a torn write.
func (p *Partition) followOn(batches []batch.Batch, next int64) (requests []*request, err error) {
	const widestGap = 1 << 40 // beyond that it is a damaged offset
	epoch, now := int32(0), time.Now().UnixMilli()
	if c := (cursor{p: p, offset: next - 1}); next > p.start.Load() {
		if last, _ := c.next(p.end.Load(), false); last != nil { // without it, there is nothing to hold the epoch against
			epoch = last.LeaderEpoch()
		}
	}
	add := func(b batch.Batch) {
		requests, next = append(requests, &request{batch: b, cond: Condition{true, next}, now: now}), b.NextOffset()
	}
	for _, b := range batches {
		base := b.BaseOffset()
		if b.LeaderEpoch() >= 0 && b.LeaderEpoch() < epoch {
			return requests, p.diverged(base, fmt.Sprintf("its epoch is %d, and this log has reached %d", b.LeaderEpoch(), epoch))
		}
		if base > next && (!p.settings.Load().Compact || base-next > widestGap) {
			return requests, p.name(fmt.Errorf("%w: the source goes on at offset %d where %d is due, and only compaction leaves gaps, in a topic with Compact",
				logerr.ErrConflict, base, next))
		}
		for epoch = max(epoch, b.LeaderEpoch()); next < base; {
			add(batch.Encoding{LeaderEpoch: epoch}.AppendEmpty(nil, next, int32(min(base-next, math.MaxInt32))))
		}
		add(b)
	}
	return requests, nil
}

func (p *Partition) writeMirrored(requests []*request) (err error) {
	p.producers.mu.RLock()
	defer p.producers.mu.RUnlock()
	p.mu.Lock()
	p.writeGroup(requests)
	settings := *p.settings.Load()
	for _, r := range requests {
		if err = cmp.Or(err, r.err); r.err == nil {
			p.txns.edit(func() { p.txns.marks.Note(r.batch) })
			// What is appended here from now on fences the source off.
			p.leaderEpoch = max(p.leaderEpoch, min(r.batch.LeaderEpoch(), math.MaxInt32-1)+1)
		}
	}
	settings.Encoding.LeaderEpoch = p.leaderEpoch
	p.settings.Store(&settings)
	written := p.next
	p.txns.show(p.end.Load())
	if !settings.SyncAlways {
		p.end.Store(written)
	}
	rolled := len(p.rolled) > 0
	p.mu.Unlock()
	if settings.SyncAlways {
		err = cmp.Or(p.syncTo(written), err)
	} else if rolled {
		p.catchUp()
	}
	p.txns.show(p.end.Load())
	p.wakeReaders()
	return err
}

// enterMirroring keeps recovery from aborting a transaction whose marker is still
// to come from the source.
func (p *Partition) enterMirroring() error {
	if p.mirroring() {
		return nil
	}
	if len(p.txns.where(p.txns.ours)) > 0 {
		return p.name(fmt.Errorf("%w: a transaction of this store's own still lacks its marker", logerr.ErrConflict))
	}
	return p.setForeignBelow(true)
}

// leaveMirroring makes the transactions that begin from now on this store's own.
func (p *Partition) leaveMirroring() error {
	if !p.mirroring() {
		return nil
	}
	return p.setForeignBelow(false)
}

func (p *Partition) mirroring() (all bool) {
	p.txns.edit(func() { all = p.txns.foreignBelow == none })
	return all
}

// setForeignBelow syncs first, so that no power cut moves a transaction, or its lack
// of a marker, to the other side of the bound.
func (p *Partition) setForeignBelow(all bool) error {
	_, bound := p.contents()
	if err := p.syncTo(bound); err != nil {
		return err
	}
	if all {
		bound = none
	}
	if err := p.persist(func(state *sidefile.State) { state.ForeignBelow = bound }); err != nil {
		// It may be on disk or not, and recovery goes by it.
		return p.fail(err)
	}
	p.txns.edit(func() { p.txns.foreignBelow = bound })
	return nil
}
