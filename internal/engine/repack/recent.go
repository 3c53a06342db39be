package repack

import (
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment/batch"
)

// remembered is how many of a producer's appends are recognised when they are repeated.
const remembered = len(sidefile.Producer{}.Recent)

// maxProducers limits the memory. All the appends of any further producer keep their headers.
const maxProducers = 100_000

// Recent is each idempotent producer's last appends in a segment. Those keep their
// headers, so that the producers' sequences can be rebuilt from the log. The zero Recent
// has seen none. It is not safe for concurrent use.
type Recent struct {
	offsets map[int64][remembered]int64 // by producer, newest first
}

// Observe takes in the segment's next batch.
func (r *Recent) Observe(b batch.Batch) {
	if b.ProducerID() < 0 || b.IsTransactional() {
		return
	}
	if r.offsets == nil {
		r.offsets = map[int64][remembered]int64{}
	}
	offsets, known := r.offsets[b.ProducerID()]
	if !known && len(r.offsets) >= maxProducers {
		return
	}
	copy(offsets[1:], offsets[:])
	offsets[0] = b.BaseOffset()
	r.offsets[b.ProducerID()] = offsets
}

// needs reports whether an idempotent append must keep its header.
func (r *Recent) needs(b batch.Batch) bool {
	// A header has only a sequence's low 31 bits. The rest are counted on from the
	// header before, which must therefore be less than 2³⁰ behind.
	const stride = 1 << 29
	first := int64(b.Producer().Sequence)
	crossesStride := first/stride != (first+b.NextOffset()-b.BaseOffset())/stride
	return crossesStride || b.BaseOffset() >= r.offsets[b.ProducerID()][remembered-1]
}
