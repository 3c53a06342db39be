package recovery

import (
	"math"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment/batch"
)

// BatchSummary is what a stretch of a log has besides plain appends.
type BatchSummary struct {
	sidefile.BatchBounds

	// FirstOpenTxn is where to read from to learn which transactions are open.
	FirstOpenTxn sidefile.MinOffset
}

// Observe adds a batch.
func (s *BatchSummary) Observe(b batch.Batch) {
	s.Note(b)
	if b.IsTransactional() {
		s.FirstOpenTxn.Note(b.BaseOffset())
	}
}

// Add adds what another stretch has.
func (s *BatchSummary) Add(o BatchSummary) {
	s.BatchBounds = s.Join(o.BatchBounds)
	if offset, ok := o.FirstOpenTxn.Offset(); ok {
		s.FirstOpenTxn.Note(offset)
	}
}

// summarize finds the BatchSummary, once the end is known.
func (p *Plan) summarize(files []file) error {
	for _, f := range files {
		if f.suffix == Snapshot && f.base <= p.End.Offset {
			p.Snapshot = f.base
		}
	}
	p.BatchSummary = p.Tail
	defer func() { p.BatchBounds = p.Below(p.End.Offset) }()
	switch {
	case p.State != nil:
		p.Add(BatchSummary{p.State.BatchBounds, p.State.FirstOpenTxn})
	case p.Source.Kafka != nil:
		p.BatchBounds = p.Join(unknownBounds)
		return p.readSnapshot()
	case p.Source.New:
	default:
		p.BatchBounds = p.Join(unknownBounds)
		if p.Source.HasTransactions {
			p.FirstOpenTxn.Note(p.Start)
		}
	}
	return nil
}

var unknownBounds = sidefile.BatchBounds{AbortedBelow: math.MaxInt64, HolesBelow: math.MaxInt64, SequencedBelow: math.MaxInt64}
