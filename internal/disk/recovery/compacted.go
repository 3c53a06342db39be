package recovery

import (
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment"
)

// A segment past the recovery point that is compaction's work shows the state to be
// an older copy, and its gaps to be no break.

func (p *Plan) mayBeCompacted(later []Segment) bool {
	return len(later) > 0 && p.State != nil && p.Source.HasGaps && p.Source.Kafka == nil
}

// isCompacted goes by the seal.
func (p *Plan) isCompacted(seg Segment, later []Segment) (bool, error) {
	if !p.mayBeCompacted(later) {
		return false, nil
	}
	seal, ok, err := sidefile.ReadSeal(p.Source.FS, p.path(Segment{seg.Base, sidefile.SealSuffix}), seg.Base)
	return ok && seal.Compacted && seal.Next == later[0].Base, err
}

// looksCompacted goes by the log. No torn write leaves batches that are all intact,
// rise, and end where the next segment begins.
func (p *Plan) looksCompacted(seg Segment, limit int64) (bool, error) {
	found, err := p.scan(seg, segment.Span{Offset: seg.Base, Limit: limit, GapsBelow: limit}, 0)
	return found.damage == nil && found.next == limit, err
}

// passCompacted assumes the worst of a segment that is not read.
func (p *Plan) passCompacted(seg Segment, limit int64) {
	p.GapsBelow = max(p.GapsBelow, limit)
	p.Tail.Marks = p.Tail.Join(anywhere.Below(limit))
	if p.Source.HasTransactions {
		p.Tail.Unended.Note(seg.Base)
	}
}
