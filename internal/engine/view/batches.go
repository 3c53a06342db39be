package view

import (
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment/batch"
)

// Batches reads whole batches, those left below the start included, for one who
// rewrites their segments. It is not safe for concurrent use.
type Batches struct {
	r       *Reader
	started bool
}

// NewBatches returns a reader of the batches from a segment's base on.
func NewBatches(v *View, base int64) *Batches {
	r := v.NewReader(base, ReadOptions{Reuse: true})
	r.belowStart, r.scan.ReadSize = true, 0
	return &Batches{r: r}
}

// Next returns the next batch below end, or nil. It is valid until the next call.
func (s *Batches) Next(end int64) (batch.Batch, error) {
	if s.started {
		s.r.Advance()
	}
	s.started = true
	return s.r.Next(end)
}

// IsAborted reports whether the last batch, which is below the stable offset, holds
// records of an aborted transaction. It must be asked of every batch in turn.
func (s *Batches) IsAborted(b batch.Batch) (bool, error) {
	if !b.IsTransactional() {
		return false, nil
	}
	outcome, err := s.r.outcomeOf(b)
	return outcome == txn.Aborted, err
}

// Malformed describes the last batch, whose records make no sense.
func (s *Batches) Malformed(b batch.Batch, cause error) error { return s.r.Malformed(b, cause) }
