package compact

import (
	"math"

	"github.com/furrow/furrow/segment/batch"
)

// Pass is one run over a log, from its start to End, with the newest offsets of
// the keys that have been written since the last. It is not safe for concurrent
// use.
type Pass struct {
	Keys       *Keys
	Start, End int64 // records from End on are left alone
	Now        int64 // in Unix milliseconds
	Grace      int64 // how many milliseconds a tombstone stays

	// Horizon is the earliest time at which a tombstone that was kept may go,
	// or 0.
	Horizon int64

	// Begun has the producers of whose present transactions a batch has been
	// seen. It must not be nil.
	Begun map[int64]bool

	decoder batch.Decoder
	buffer  []byte
}

// keeps decides on a record of a batch whose tombstones have, or have not, had
// their time. A tombstone gets its horizon in the pass that removes the records
// before it, so it is never dropped while one of them is left.
func (p *Pass) keeps(r *batch.Record, expired bool) bool {
	switch {
	case r.Offset < p.Start:
		return false
	case r.Offset >= p.End || r.Key == nil: // only Kafka, or an earlier setting, allows the latter
		return true
	default:
		return p.Keys.Newest(r.Key) <= r.Offset && (r.Value != nil || !expired)
	}
}

// Filter returns what becomes of a batch, valid until the next call, and
// whether that differs from b. With no record left it is a bare header.
func (p *Pass) Filter(b batch.Batch, aborted bool) (out batch.Batch, changed bool, err error) {
	if b.IsControl() {
		return p.filterControl(b)
	}
	if b.IsTransactional() {
		p.Begun[b.ProducerID()] = true
	}
	horizon, hasHorizon := b.DeleteHorizon()
	expired := hasHorizon && horizon <= p.Now
	kept, tombstones := 0, false
	p.decoder.Recycle()
	var r batch.Record
	for err = p.decoder.Reset(b); err == nil && p.decoder.More() && !aborted; {
		if err = p.decoder.Next(&r); err == nil && p.keeps(&r, expired) {
			kept, tombstones = kept+1, tombstones || r.Value == nil && r.Key != nil
		}
	}
	if err != nil {
		return nil, false, err
	}

	var filter batch.Filter
	if tombstones && !hasHorizon && b.NextOffset() <= p.End {
		horizon, hasHorizon = p.newHorizon(), true
		filter.DeleteHorizon = horizon
	}
	if tombstones && hasHorizon {
		p.await(horizon)
	}
	if kept == b.Count() && filter.DeleteHorizon == 0 {
		return b, false, nil
	}
	if kept > 0 {
		filter.Keep = func(r *batch.Record) bool { return p.keeps(r, expired) }
	}
	return p.rewrite(b, filter)
}

// filterControl treats a commit marker whose records are all gone like a
// tombstone, since a mirror that lags may still need it. Abort markers stay: a
// reader that finds no marker takes the transaction for committed.
func (p *Pass) filterControl(b batch.Batch) (batch.Batch, bool, error) {
	marker, ends := b.Marker()
	needed := !ends || marker == batch.Abort || p.Begun[b.ProducerID()]
	if ends {
		delete(p.Begun, b.ProducerID())
	}
	switch horizon, hasHorizon := b.DeleteHorizon(); {
	case needed:
		return b, false, nil
	case !hasHorizon:
		p.await(p.newHorizon())
		return p.rewrite(b, batch.Filter{Keep: func(*batch.Record) bool { return true }, DeleteHorizon: p.newHorizon()})
	case horizon > p.Now:
		p.await(horizon)
		return b, false, nil
	default:
		return p.rewrite(b, batch.Filter{})
	}
}

func (p *Pass) newHorizon() int64 { return p.Now + min(p.Grace, math.MaxInt64-p.Now) }

func (p *Pass) await(horizon int64) {
	if p.Horizon == 0 || horizon < p.Horizon {
		p.Horizon = horizon
	}
}

func (p *Pass) rewrite(b batch.Batch, filter batch.Filter) (_ batch.Batch, changed bool, err error) {
	p.decoder.Recycle()
	p.buffer, err = filter.Append(p.buffer[:0], b, &p.decoder)
	return p.buffer, true, err
}

// Extent is a segment's place in the log.
type Extent struct{ Base, Limit, Size int64 }

// Group returns how many of the segments, one at least, become one: as many as
// would fit in a segment even if nothing were removed from them.
func Group(segments []Extent, segmentBytes int64) int {
	n, size := 1, segments[0].Size
	for ; n < len(segments); n++ {
		size += segments[n].Size
		if size > segmentBytes || segments[n].Limit-segments[0].Base > math.MaxInt32 {
			break
		}
	}
	return n
}
