// Package repack merges small batches into large compressed ones, called packs, and
// matches a pack with the batches that it was made of. It does no I/O.
//
// A pack has no producer. Its records keep their offsets, and it covers those of the
// commit markers that it has made needless.
package repack

import (
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment/batch"
)

const (
	// packBytes is the size, before compression, at which a pack ends. A larger one
	// would compress a little better, and a read of one record decompresses all of it.
	packBytes = 12 << 10

	// maxPackBytes is how far a pack grows while it waits for its transactions' markers.
	maxPackBytes = 128 << 10
)

// Packer repacks the batches of one segment. It is not safe for concurrent use.
type Packer struct {
	Codec batch.Codec

	// Recent knows the segment's idempotent appends.
	Recent *Recent

	// MergeTransactions lets a committed transaction become plain records, if a pack
	// takes the whole of it. A mirror that still awaits the marker learns from that one
	// batch that the transaction has committed; see [Rest].
	MergeTransactions bool

	// Emit gets the new segment's batches, each valid until it returns, and whether it
	// differs from the old segment's.
	Emit func(b batch.Batch, changed bool) error

	pending []batch.Batch  // copies, in arena
	size    int            // of their records, decompressed
	open    map[int64]bool // the producers of the transactions among them that lack a marker
	whole   int            // how many of them come before the first of those transactions

	arena, out []byte
	records    []batch.Record
	decoder    batch.Decoder
}

// Add takes the segment's next batch. It fails only as Emit does: a batch whose records
// cannot be decoded, or encoded again, stays as it is.
func (p *Packer) Add(b batch.Batch) error {
	if len(p.pending) > 0 && b.LeaderEpoch() != p.pending[0].LeaderEpoch() {
		if err := p.Flush(); err != nil {
			return err
		}
	}
	p.decoder.Recycle()
	if !p.mayMerge(b) || p.decoder.Reset(b) != nil || p.decoder.Len() >= packBytes {
		if err := p.Flush(); err != nil {
			return err
		}
		return p.emitAlone(b)
	}
	p.hold(b, p.decoder.Len())
	if p.size >= maxPackBytes || p.size >= packBytes && len(p.open) == 0 {
		return p.Flush()
	}
	return nil
}

// mayMerge reports whether nothing needs more of b's header than a pack has.
func (p *Packer) mayMerge(b batch.Batch) bool {
	producer := b.Producer()
	switch {
	case hasOwnTimes(b):
		return false
	case b.IsControl():
		marker, ends := b.Marker()
		return ends && marker == batch.Commit && p.open[producer.ID]
	case producer.Transactional:
		begins := producer.ID >= txn.FirstID && producer.Sequence == 0
		return p.MergeTransactions && (begins || p.open[producer.ID])
	default:
		return producer.ID < 0 || !p.Recent.needs(b)
	}
}

// hasOwnTimes reports whether b has a delete horizon, or a Kafka broker's time of append.
func hasOwnTimes(b batch.Batch) bool {
	const atFlags, appendTime = 22, 0x08
	_, hasHorizon := b.DeleteHorizon()
	return hasHorizon || b[atFlags]&appendTime != 0
}

func (p *Packer) hold(b batch.Batch, size int) {
	if p.open == nil {
		p.open = map[int64]bool{}
	}
	p.arena = append(p.arena, b...)
	p.pending = append(p.pending, p.arena[len(p.arena)-len(b):])
	if b.IsControl() {
		delete(p.open, b.ProducerID())
	} else {
		p.size += max(size, 1) // so that bare headers end a pack too
		if b.IsTransactional() {
			p.open[b.ProducerID()] = true
		}
	}
	if len(p.open) == 0 {
		p.whole = len(p.pending)
	}
}

// Flush emits all that has been added.
func (p *Packer) Flush() error {
	whole, rest := p.pending[:p.whole], p.pending[p.whole:]
	if len(whole) < 2 {
		rest = p.pending
	} else if pack := p.encode(whole); pack == nil {
		rest = p.pending
	} else if err := p.Emit(pack, true); err != nil {
		return err
	}
	for _, b := range rest {
		if err := p.emitAlone(b); err != nil {
			return err
		}
	}
	p.pending, p.arena, p.size, p.whole = p.pending[:0], p.arena[:0], 0, 0
	clear(p.open)
	return nil
}

// emitAlone gives b the codec, if that makes it smaller.
func (p *Packer) emitAlone(b batch.Batch) error {
	if b.Codec() == p.Codec || b.IsControl() || hasOwnTimes(b) {
		return p.Emit(b, false)
	}
	smaller := p.encode([]batch.Batch{b})
	if smaller == nil {
		return p.Emit(b, false)
	}
	smaller.SetProducer(b.Producer())
	return p.Emit(smaller, true)
}

// encode returns one batch with the records of several, or nil unless that is smaller.
func (p *Packer) encode(batches []batch.Batch) batch.Batch {
	p.decoder.Recycle()
	p.records = p.records[:0]
	var err error
	size := 0
	for _, b := range batches {
		size += len(b)
		p.records, err = appendRecords(p.records, b, &p.decoder)
		if err != nil {
			return nil
		}
	}
	first, last := batches[0], batches[len(batches)-1]
	encoding := batch.Encoding{Codec: p.Codec, LeaderEpoch: first.LeaderEpoch()}
	p.out, err = encoding.AppendSparse(p.out[:0], first.BaseOffset(), last.NextOffset(), p.records...)
	if err != nil || len(p.out) >= size {
		return nil
	}
	return p.out
}

// appendRecords appends b's records, of which a marker has none.
func appendRecords(recs []batch.Record, b batch.Batch, d *batch.Decoder) ([]batch.Record, error) {
	if b.IsControl() {
		return recs, nil
	}
	err := d.Reset(b)
	for err == nil && d.More() {
		recs = append(recs, batch.Record{})
		err = d.Next(&recs[len(recs)-1])
	}
	return recs, err
}
