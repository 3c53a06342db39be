package batch

// Producer is who wrote a batch, for idempotence and transactions.
type Producer struct {
	ID    int64 // -1 for nobody
	Epoch int16

	// Sequence is how many records the producer had sent to the partition
	// before this batch, modulo 2³¹.
	Sequence int32

	Transactional bool
}

// Producer returns who wrote the batch.
func (b Batch) Producer() Producer {
	return Producer{b.ProducerID(), int16(be.Uint16(b[atProducerEpoch:])), b.int32At(atBaseSequence), b.IsTransactional()}
}

// SetProducer makes the batch p's, and renews its checksum.
func (b Batch) SetProducer(p Producer) {
	be.PutUint64(b[atProducerID:], uint64(p.ID))
	be.PutUint16(b[atProducerEpoch:], uint16(p.Epoch))
	be.PutUint32(b[atBaseSequence:], uint32(p.Sequence))
	b[atAttributes+1] &^= flagTransactional
	if p.Transactional {
		b[atAttributes+1] |= flagTransactional
	}
	b.sign(b.BaseOffset())
}

// LeaderEpoch returns the epoch of the writer that stored the batch. The checksum
// does not cover it.
func (b Batch) LeaderEpoch() int32 { return b.int32At(atLeaderEpoch) }

// Marker is the way in which a control batch ends its producer's transaction.
type Marker int16

// The markers, by Kafka's numbers.
const (
	Abort  Marker = 0
	Commit Marker = 1
)

// AppendMarker appends to dst the control batch that ends p's transaction. Its
// base offset is 0, and now is in Unix milliseconds.
func (e Encoding) AppendMarker(dst []byte, now int64, p Producer, m Marker) []byte {
	// The key is a version and the type; the value a version and a coordinator's epoch.
	rec := Record{Key: []byte{0, 0, 0, byte(m)}, Value: make([]byte, 6)}
	out, _ := Encoding{LeaderEpoch: e.LeaderEpoch}.Append(dst, 0, now, rec) // nothing in it can be refused
	b := Batch(out[len(dst):])
	b[atAttributes+1] |= flagControl
	b.SetProducer(Producer{p.ID, p.Epoch, -1, true})
	return out
}

// Marker returns how b, which must have passed [Batch.Check], ends a transaction,
// or false if it ends none.
func (b Batch) Marker() (Marker, bool) {
	if !b.IsControl() {
		return 0, false
	}
	var d Decoder
	var rec Record
	if d.Reset(b) != nil || !d.More() || d.Next(&rec) != nil || len(rec.Key) < 4 {
		return 0, false
	}
	m := Marker(be.Uint16(rec.Key[2:]))
	return m, m == Abort || m == Commit
}
