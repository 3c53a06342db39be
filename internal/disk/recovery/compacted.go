package recovery

import (
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment"
)

// Compaction rewrites only segments before the recovery point. So a compacted segment
// past that point means that the state file is an older copy. The gaps in its offsets
// must not be taken for a torn tail, which would set aside all the records after them.

func (p *Plan) mayBeCompacted(later []Segment) bool {
	return len(later) > 0 && p.State != nil && p.Source.HasGaps && p.Source.Kafka == nil
}

// isCompacted reports whether the segment's seal shows it to be compacted.
func (p *Plan) isCompacted(seg Segment, later []Segment) (bool, error) {
	if !p.mayBeCompacted(later) {
		return false, nil
	}
	seal, ok, err := sidefile.ReadSeal(p.Source.FS, p.Source.path(Segment{seg.Base, sidefile.SealSuffix}), seg.Base)
	return ok && seal.Compacted && seal.Next == later[0].Base, err
}

// looksCompacted reads the log file, for a segment without a seal. No torn write leaves
// batches that are all intact, rise, and end where the next segment begins.
func (s Source) looksCompacted(seg Segment, limit int64) (bool, error) {
	found, err := s.scan(seg, segment.Span{Offset: seg.Base, Limit: limit, GapsBelow: limit}, 0)
	return found.damage == nil && found.next == limit, err
}

// skipCompacted passes over a segment without reading it, and so assumes that it has
// gaps, aborts and open transactions.
func (p *Plan) skipCompacted(seg Segment, limit int64) {
	p.GapsBelow = max(p.GapsBelow, limit)
	p.Tail.BatchBounds = p.Tail.Join(unknownBounds.Below(limit))
	if p.Source.HasTransactions {
		p.Tail.FirstOpenTxn.Note(seg.Base)
	}
}
