// Package mirror stores the batches of another log at their own offsets.
package mirror

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/furrow/furrow/internal/base/wire"
	"github.com/furrow/furrow/internal/engine/repack"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Mirror is a partition as the copy of another.
type Mirror struct {
	View      *view.View
	Writer    *writer.Writer
	Txns      *txn.Tracker
	AllowGaps bool // the topic is compacted
}

// Prepare takes batches that are checked and in order, and returns the requests that
// store as many of them as follow on, with the reason if that is not all. Those that the
// log has already must be the same.
func (m Mirror) Prepare(_ txn.NoRound, batches []batch.Batch) ([]*writer.Request, error) {
	_, next := m.Writer.Contents()
	if err := m.View.CheckOpen(); err != nil {
		return nil, err
	}
	c := view.NewCursor(m.View, 0)
	for ; len(batches) > 0 && batches[0].BaseOffset() < next; batches = batches[1:] {
		if b := batches[0]; isFiller(b) && b.NextOffset() > next && m.AllowGaps {
			// The source is a mirror that came later to these offsets than this one.
			batches[0] = batch.Encoding{LeaderEpoch: b.LeaderEpoch()}.AppendEmpty(nil, next, int32(b.NextOffset()-next))
			break
		}
		if err := m.compare(c, batches[0], next); err != nil {
			return nil, err
		}
		if batches[0].NextOffset() >= next && m.Writer.IsPromoted(next) {
			m.Writer.NoteMirrored(next)
		}
		if batches[0].NextOffset() > next {
			rest, err := m.restOf(batches[0], next)
			if err != nil {
				return nil, err
			}
			batches = append(rest, batches[1:]...)
			break
		}
	}
	if len(batches) > 0 && m.Writer.IsPromoted(next) {
		return nil, m.diverged(next, "this log has been promoted, and the source has not sent its last batch")
	}
	requests, err := m.followOn(batches, next)
	if len(requests) > 0 && slices.ContainsFunc(batches, batch.Batch.IsTransactional) {
		if err := m.enter(); err != nil {
			return nil, err
		}
	}
	return requests, err
}

// isGap reports whether b may stand for any number of batches that compaction removed.
func isGap(b batch.Batch) bool { return b.Count() == 0 && b.ProducerID() < 0 }

// isFiller reports whether b is a gap that a mirror has filled, and no batch that has lost
// its records. Such a batch keeps its time, and may be a pack with transactions' markers.
func isFiller(b batch.Batch) bool { return isGap(b) && b.MaxTimestamp() < 0 }

func (m Mirror) diverged(offset int64, how string) error {
	return m.View.Dir().Name(fmt.Errorf("%w: the source has diverged at offset %d: %s", logerr.ErrConflict, offset, how))
}

// compare holds a batch against those that the log has in its place, if any. Either side
// may have been repacked.
func (m Mirror) compare(c *view.Cursor, theirs batch.Batch, next int64) error {
	base := theirs.BaseOffset()
	if theirs.Count() == 0 && (theirs.NextOffset() <= next || isGap(theirs)) {
		return nil
	}
	if theirs.NextOffset() > next && !repack.MayBePack(theirs) {
		return m.reachesOver(theirs, next)
	}
	if from := max(base, m.View.Start()); from != c.Offset() {
		c.MoveTo(from)
	}
	for {
		ours, err := c.Next(min(theirs.NextOffset(), m.View.End()))
		if ours == nil {
			return err // retention or compaction has taken the rest
		}
		inGap := isGap(ours) && ours.BaseOffset() <= base && theirs.NextOffset() <= ours.NextOffset()
		c.Advance()
		if m.Writer.IsBrokers() {
			wire.SetLeaderEpoch(theirs, ours.LeaderEpoch()) // ours may have been limited
		}
		if !inGap && !sameBatch(ours, theirs) && !repack.Agree(ours, theirs) {
			return m.diverged(base, "it has other records there")
		}
	}
}

func (m Mirror) reachesOver(theirs batch.Batch, next int64) error {
	return m.diverged(theirs.BaseOffset(), fmt.Sprintf("its batch there reaches over this log's end at %d", next))
}

// restOf returns what the log lacks of a batch that the source has repacked since it sent
// the first part. That includes the markers of the transactions which began in that part.
func (m Mirror) restOf(pack batch.Batch, next int64) ([]batch.Batch, error) {
	var open []batch.Producer
	for _, t := range m.Txns.Blocking() {
		if t.First >= pack.BaseOffset() {
			open = append(open, t.Producer)
		}
	}
	rest, err := repack.Rest(pack, next, open, time.Now().UnixMilli())
	if err == nil && rest == nil {
		return nil, m.reachesOver(pack, next)
	}
	return rest, m.View.Dir().Name(err)
}

// Run returns how many of the batches, one at least, [Mirror.Prepare] can take together.
// A source that repacks while it sends goes back over offsets that it has sent.
func Run(batches []batch.Batch) int {
	n := 1
	for n < len(batches) && batches[n].BaseOffset() >= batches[n-1].NextOffset() {
		n++
	}
	return n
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
func (m Mirror) followOn(batches []batch.Batch, next int64) (requests []*writer.Request, err error) {
	const maxGap = 1 << 40 // beyond that it is a damaged offset
	epoch, now := int32(0), time.Now().UnixMilli()
	if c := view.NewCursor(m.View, next-1); next > m.View.Start() {
		if last, _ := c.Next(m.View.End()); last != nil { // without it, there is nothing to hold the epoch against
			epoch = last.LeaderEpoch()
		}
	}
	add := func(b batch.Batch) {
		wire.SetLeaderEpoch(b, m.Writer.LimitEpoch(b.LeaderEpoch()))
		requests, next = append(requests, &writer.Request{Batch: b, Cond: writer.Condition{Set: true, Next: next}, Now: now}), b.NextOffset()
	}
	for _, b := range batches {
		base := b.BaseOffset()
		if b.LeaderEpoch() >= 0 && b.LeaderEpoch() < epoch {
			return requests, m.diverged(base, fmt.Sprintf("its epoch is %d, and this log has reached %d", b.LeaderEpoch(), epoch))
		}
		if base > next && (!m.AllowGaps || base-next > maxGap) {
			return requests, m.View.Dir().Name(fmt.Errorf("%w: the source goes on at offset %d where %d is due, and only compaction leaves gaps, in a topic with Compact",
				logerr.ErrConflict, base, next))
		}
		for epoch = max(epoch, b.LeaderEpoch()); next < base; {
			add(batch.Encoding{LeaderEpoch: epoch}.AppendEmpty(nil, next, int32(min(base-next, math.MaxInt32))))
		}
		add(b)
	}
	return requests, nil
}

// enter keeps recovery from aborting a transaction whose marker is still to come from
// the source.
func (m Mirror) enter() error {
	if len(m.Txns.Own()) > 0 {
		return m.View.Dir().Name(fmt.Errorf("%w: a transaction of this store's own still lacks its marker", logerr.ErrConflict))
	}
	return m.Writer.SetMirroring(true)
}
