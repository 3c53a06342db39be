package writer

import (
	"math"
	"sync"
	"time"

	"github.com/furrow/furrow/internal/base/groupcommit"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/segment/batch"
)

// Request is an append that is encoded, and waits for its turn.
type Request struct {
	groupcommit.Ticket

	Batch    batch.Batch
	Cond     Condition
	Now      int64 // in Unix milliseconds
	Priority space.Priority

	// An idempotent append has a sequence, and may turn out to be stored already.
	sequenced, repeated bool
	sequence            int64

	First int64 // the result, unless there is an Err
	Err   error
}

var requests = sync.Pool{New: func() any { return new(Request) }}

// NewRequest encodes recs, for one call of [Writer.Submit].
func (s *shared) NewRequest(cond Condition, recs []batch.Record) (*Request, error) {
	r := requests.Get().(*Request)
	r.Cond, r.Now = cond, time.Now().UnixMilli()
	var err error
	r.Batch, err = s.Encoding().Append(r.Batch[:0], 0, r.Now, recs...)
	if err != nil {
		r.release()
		return nil, s.dir.Name(err)
	}
	return r, nil
}

// SetSequence makes r an idempotent append. The writer's sequences must stay loaded
// until it has been submitted.
func (r *Request) SetSequence(producer, sequence int64) {
	r.sequenced, r.sequence = true, sequence
	r.Batch.SetProducer(batch.Producer{ID: producer, Sequence: int32(sequence & math.MaxInt32)})
}

func (r *Request) release() {
	const maxKept = 4 << 20
	r.Err, r.sequenced, r.repeated = nil, false, false
	if cap(r.Batch) > maxKept {
		r.Batch = nil
	}
	requests.Put(r)
}
