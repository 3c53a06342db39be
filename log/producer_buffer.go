package log

import "github.com/furrow/furrow/segment/batch"

// What a batch holds for a record and for a header, beside their bytes.
const (
	recordWeight = 128
	headerWeight = 40
)

// pendingBatch is a producer's copy of the records for one append.
type pendingBatch struct {
	number int64 // in the order in which the producer began its batches
	size   int   // no less than encoded
	full   bool

	recs    []Record
	done    []func(Position, error)
	headers []Header
	bytes   []byte // the newest piece of the memory that the records point into

	weight  int // of the records
	charged int // to the buffer: the weight, or the memory that the batch came with
}

func (b *pendingBatch) add(out *outgoing) {
	if cap(b.bytes)-len(b.bytes) < out.payload || b.bytes == nil {
		b.bytes = make([]byte, 0, max(out.payload, min(2*cap(b.bytes), out.batchLimit)))
	}
	rec := Record{Time: out.rec.Time, Key: b.keep(out.rec.Key), Value: b.keep(out.rec.Value)}
	from := len(b.headers)
	for _, h := range out.rec.Headers {
		b.headers = append(b.headers, Header{Key: h.Key, Value: b.keep(h.Value)})
	}
	rec.Headers = b.headers[from:]
	b.recs, b.done = append(b.recs, rec), append(b.done, out.done)
	b.size += out.size
	b.full = b.size >= out.batchLimit
}

func (b *pendingBatch) keep(field []byte) []byte {
	if field == nil {
		return nil
	}
	from := len(b.bytes)
	b.bytes = append(b.bytes, field...)
	return b.bytes[from:]
}

// footprint is the memory that an emptied batch holds on to.
func (b *pendingBatch) footprint() int {
	return cap(b.bytes) + recordWeight*cap(b.recs) + headerWeight*cap(b.headers)
}

// producerBuffer accounts for a producer's memory, and keeps emptied batches of
// up to half the limit for reuse.
type producerBuffer struct {
	limit, used int
	spares      []*pendingBatch
	spareBytes  int
}

func (u *producerBuffer) fits(out *outgoing) bool {
	return u.used == 0 || out.weight() <= u.limit-u.used
}

// begin returns an empty batch. A spare one is charged for all its memory, however
// little of it comes to be used, so it is taken only while there is plenty of room.
func (u *producerBuffer) begin(number int64) *pendingBatch {
	var b *pendingBatch
	if last := len(u.spares) - 1; last >= 0 && u.spares[last].footprint() <= u.limit/2-u.used {
		b, u.spares[last], u.spares = u.spares[last], nil, u.spares[:last]
	} else {
		b = new(pendingBatch)
	}
	b.number, b.size, b.weight, b.charged = number, batch.HeaderSize, 0, b.footprint()
	u.used, u.spareBytes = u.used+b.charged, u.spareBytes-b.charged
	return b
}

func (u *producerBuffer) add(b *pendingBatch, out *outgoing) {
	b.add(out)
	b.weight += out.weight()
	if b.weight > b.charged {
		u.used, b.charged = u.used+b.weight-b.charged, b.weight
	}
}

func (u *producerBuffer) release(b *pendingBatch) {
	u.used -= b.charged
	if b.footprint() > u.limit/2-u.spareBytes {
		return
	}
	clear(b.recs)
	clear(b.done)
	clear(b.headers)
	b.recs, b.done, b.headers, b.bytes = b.recs[:0], b.done[:0], b.headers[:0], b.bytes[:0]
	u.spares, u.spareBytes = append(u.spares, b), u.spareBytes+b.footprint()
}

func (u *producerBuffer) dropSpares() { u.spares, u.spareBytes = nil, 0 }
