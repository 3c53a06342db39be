package audit

import (
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// A transaction that has ended and is in no .txnindex was committed, if those lists are
// whole. They are not synced, and people delete them along with the indexes.

// doubtedGaps returns the first offsets of the gaps that may have held an abort which no list has.
func (in *inspection) doubtedGaps(e *evidence, files []vfs.Entry) map[int64]bool {
	listed := map[int64]bool{}
	for _, aborts := range e.aborts {
		for _, a := range aborts {
			listed[a.Marker] = true
		}
	}
	aborts := in.txns.aborts
	if last, ok := in.lastAbort(); ok {
		aborts = append(aborts, last)
	}
	if len(aborts)+len(listed) == 0 {
		return nil
	}
	unlisted := slices.DeleteFunc(aborts, func(offset int64) bool { return listed[offset] })
	abortedBelow := in.plan.Join(in.beyond.BatchBounds).AbortedBelow
	doubted := map[int64]bool{}
	for _, g := range in.txns.gaps {
		from, to := in.segmentsAround(g)
		listIsShort := slices.ContainsFunc(unlisted, func(offset int64) bool { return from <= offset && offset < to })
		doubted[g.first] = g.first < abortedBelow && (len(listed) == 0 || listIsShort || in.hasVanished(g, files))
	}
	return doubted
}

// mayHideAborts returns the pieces that get no marker, although damage may have taken an abort
// from before their producer's next batch. Any transaction that spans the damage looks the
// same, so to abort them would cost committed records.
func (e *evidence) mayHideAborts(t *transactions, markers []marker) (pieces []piece) {
	isSuspect := func(g gap) bool {
		return e.doubted[g.first] && slices.ContainsFunc(e.losses, func(d *logerr.CorruptError) bool { return d.First < g.next && g.first < d.Next })
	}
	for _, r := range t.runs {
		for i, p := range r.pieces {
			hasMarker := slices.ContainsFunc(markers, func(m marker) bool { return m.piece.next == p.next })
			if !hasMarker && p.producer.ID < txn.FirstID && r.offsetAfter(i) != txn.MaxOffset && slices.ContainsFunc(r.gapsAfter(i, t.gaps), isSuspect) {
				pieces = append(pieces, p)
			}
		}
	}
	return pieces
}

// lastAbort returns the offset of the last abort marker, if the state has it exactly. The
// bound on aborts is no more than that after a truncation, or in a log that was not read.
func (in *inspection) lastAbort() (int64, bool) {
	s := in.plan.State
	if s == nil {
		return 0, false
	}
	below := s.AbortedBelow
	inexact := below <= s.Broker.WroteBelow || below == s.SequencedBelow || below == s.TruncatedTo || below < in.plan.AbortedBelow
	return below - 1, !inexact && below > in.plan.Start && below <= in.end
}

// segmentsAround returns the offsets of the segments that a gap is in.
func (in *inspection) segmentsAround(g gap) (from, to int64) {
	for _, seg := range in.segments {
		if seg.base >= g.next {
			return from, seg.base
		}
		if seg.base <= g.first {
			from = seg.base
		}
	}
	return from, in.end
}

// hasVanished reports whether a gap looks like a segment that is gone with all its files.
func (in *inspection) hasVanished(g gap, files []vfs.Entry) bool {
	if g.resume.position > 0 || g.next-g.first == 1 {
		return false
	}
	hasBytes := slices.ContainsFunc(in.Losses(), func(d *logerr.CorruptError) bool { return d.First == g.first && d.Length > 0 })
	return !hasBytes && !slices.ContainsFunc(files, func(f vfs.Entry) bool {
		base, suffix, _ := segment.ParseName(f.Name)
		isCompanion := suffix == segment.Index || suffix == sidefile.TxnIndexSuffix || suffix == sidefile.SealSuffix
		return isCompanion && g.first <= base && base < g.next
	})
}
