package audit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment/batch"
)

// marker takes the place of one that is lost. Kafka's committed reads stop for ever at a
// transaction without one, or give it the outcome of its producer's next.
type marker struct {
	offset  int64
	outcome batch.Marker
	piece   piece // the last of its transaction
	gap     gap
	unknown bool // nothing tells the outcome, so it is an abort
}

// encode returns the marker's batch. It goes with its neighbour in epoch and time.
func (m marker) encode(broker sidefile.Broker) batch.Batch {
	encoding := batch.Encoding{LeaderEpoch: broker.Limit(m.gap.epoch)}
	b := batch.Batch(encoding.AppendMarker(nil, max(m.gap.time, 0), m.piece.producer, m.outcome))
	b.SetBaseOffset(m.offset)
	return b
}

// planMarkers finds the markers that the gaps have swallowed, in order, and the pieces of
// which there is no telling whether they have ended.
func planMarkers(t *transactions, e *evidence) (markers []marker, undecided []piece) {
	var unlisted [][]marker // for each, one in every gap where it may have been
	for _, r := range t.runs {
		began := r.pieces[0].first
		for i, p := range r.pieces {
			gaps := r.gapsAfter(i, t.gaps)
			p.first = began
			switch m, found := e.find(p, gaps); {
			case len(gaps) == 0:
			case found:
				markers = append(markers, m)
			case e.hasEnded(r, i, t.lastEnded):
				unlisted = append(unlisted, e.unlistedIn(gaps, p))
			case r.offsetAfter(i) == txn.MaxOffset:
				undecided = append(undecided, p)
			default:
				continue // the next piece is of the same transaction
			}
			began = r.offsetAfter(i)
		}
	}
	taken := map[int64]bool{}
	markers = slices.DeleteFunc(markers, func(m marker) bool {
		twice := taken[m.offset]
		taken[m.offset] = true
		return twice
	})
	// Those with the fewest gaps to choose from go first.
	slices.SortStableFunc(unlisted, func(a, b []marker) int { return cmp.Compare(a[len(a)-1].offset, b[len(b)-1].offset) })
	for _, choices := range unlisted {
		if m, ok := firstFree(choices, taken); ok {
			markers, taken[m.offset] = append(markers, m), true
		} else {
			undecided = append(undecided, choices[0].piece)
		}
	}
	slices.SortFunc(markers, func(a, b marker) int { return cmp.Compare(a.offset, b.offset) })
	return markers, undecided
}

// unlistedIn returns a marker in each gap for a transaction that has ended, and is in no list.
func (e *evidence) unlistedIn(gaps []gap, p piece) (choices []marker) {
	m := marker{outcome: batch.Commit, piece: p}
	if slices.ContainsFunc(gaps, func(g gap) bool { return e.doubted[g.first] }) {
		m.outcome, m.unknown = batch.Abort, true
	}
	for _, g := range gaps {
		m.offset, m.gap = g.first, g
		choices = append(choices, m)
	}
	return choices
}

func firstFree(choices []marker, taken map[int64]bool) (marker, bool) {
	for _, m := range choices {
		for ; m.offset < m.gap.next; m.offset++ {
			if !taken[m.offset] {
				return m, true
			}
		}
	}
	return marker{}, false
}

// offsetAfter returns that of the producer's next intact batch after a piece.
func (r run) offsetAfter(i int) int64 {
	if i+1 < len(r.pieces) {
		return r.pieces[i+1].first
	}
	return r.marker
}

// gapsAfter returns the gaps between a piece and that batch.
func (r run) gapsAfter(i int, all []gap) []gap {
	later := all[r.pieces[i].gapsBefore:]
	n, _ := slices.BinarySearchFunc(later, r.offsetAfter(i), func(g gap, offset int64) int { return cmp.Compare(g.first, offset) })
	return later[:n]
}

// findMarkers comes once all of the log has been read.
func (in *inspection) findMarkers() error {
	in.txns.finish(in.end)
	if len(in.txns.runs) == 0 {
		return nil
	}
	e, err := in.gatherEvidence()
	if err != nil {
		return fmt.Errorf("%v: %w", in.plan.Source, err)
	}
	var undecided []piece
	in.markers, undecided = planMarkers(&in.txns, e)
	for _, m := range in.markers {
		verb := "commits"
		if m.outcome == batch.Abort {
			verb = "aborts"
		}
		text := fmt.Sprintf("the transaction of producer %d from offset %d has lost its marker, and a repair %s it at offset %d",
			m.piece.producer.ID, m.piece.first, verb, m.offset)
		if m.unknown {
			text += "; it may have been committed, but the list of aborts is incomplete there"
		}
		in.note(text)
	}
	for _, p := range e.mayHideAborts(&in.txns, in.markers) {
		in.note(fmt.Sprintf("the records of producer %d from offset %d are taken to end as its next do, but the damage may have held their abort, since the list of aborts is incomplete there",
			p.producer.ID, p.first))
	}
	for _, p := range undecided {
		if len(in.Losses()) > 0 && p.producer.ID < txn.FirstID { // a writable open ends the others
			in.note(fmt.Sprintf("the transaction of producer %d from offset %d may have lost its marker, and stays open until Kafka ends it or it is aborted",
				p.producer.ID, p.first))
		}
	}
	return nil
}
