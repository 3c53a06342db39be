package server

import (
	"math"

	"github.com/furrow/furrow/segment/batch"
)

type destination struct {
	topic     string
	partition int32
}

// refusedBatches has the earliest batch that a connection's producer has yet to send again, for each partition.
// A partition lets a producer start anywhere if that is new or forgotten, so the batches that are on their
// way behind a refused one would overtake it.
type refusedBatches map[destination]batch.Producer

func (s *refusedBatches) note(where destination, b batch.Batch, refused bool) {
	const maxEntries, maxNameBytes = 1024, 249
	_, known := (*s)[where]
	switch {
	case len(b) < batch.HeaderSize || b.ProducerID() < 0 || len(where.topic) > maxNameBytes:
	case !refused:
		delete(*s, where)
	case s.holdsBack(where, b):
	case *s == nil:
		*s = refusedBatches{where: b.Producer()}
	case known || len(*s) < maxEntries:
		(*s)[where] = b.Producer()
	}
}

func (s *refusedBatches) holdsBack(where destination, b batch.Batch) bool {
	refused, ok := (*s)[where]
	from := b.Producer()
	ahead := (from.Sequence - refused.Sequence) & math.MaxInt32 // sequences wrap around
	return ok && from.ID == refused.ID && from.Epoch == refused.Epoch && ahead > 0 && ahead < math.MaxInt32/2
}
