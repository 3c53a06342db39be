package sidefile

import "github.com/furrow/furrow/segment/batch"

// BatchBounds says where in a log the unusual batches are, so that most work need not
// look for them. A bound that is too high costs only time.
type BatchBounds struct {
	AbortedBelow   int64 // every abort marker
	HolesBelow     int64 // every offset that a batch covers without giving it a record
	SequencedBelow int64 // every idempotent append
	Epoch          int64 // no batch has a higher leader epoch
}

// Note raises the bounds for a batch.
func (m *BatchBounds) Note(b batch.Batch) {
	m.Epoch = max(m.Epoch, int64(b.LeaderEpoch()))
	next := b.NextOffset()
	if b.IsControl() || int64(b.Count()) < next-b.BaseOffset() {
		m.HolesBelow = max(m.HolesBelow, next)
	}
	if marker, ok := b.Marker(); ok && marker == batch.Abort {
		m.AbortedBelow = max(m.AbortedBelow, next)
	}
	if b.ProducerID() >= 0 && !b.IsTransactional() {
		m.SequencedBelow = max(m.SequencedBelow, next)
	}
}

// Join returns the bounds of a log that has the batches of both.
func (m BatchBounds) Join(o BatchBounds) BatchBounds {
	return BatchBounds{
		max(m.AbortedBelow, o.AbortedBelow), max(m.HolesBelow, o.HolesBelow),
		max(m.SequencedBelow, o.SequencedBelow), max(m.Epoch, o.Epoch),
	}
}

// Below returns the bounds of the log as far as end.
func (m BatchBounds) Below(end int64) BatchBounds {
	return BatchBounds{min(m.AbortedBelow, end), min(m.HolesBelow, end), min(m.SequencedBelow, end), m.Epoch}
}

// MinOffset is the lowest of the offsets that it has been told of. It holds that
// plus one, so that the zero MinOffset is none.
type MinOffset int64

// Note tells e of an offset.
func (e *MinOffset) Note(offset int64) {
	if *e == 0 || offset+1 < int64(*e) {
		*e = MinOffset(offset + 1)
	}
}

// Offset returns the lowest offset, if there is any.
func (e MinOffset) Offset() (int64, bool) { return int64(e) - 1, e > 0 }
