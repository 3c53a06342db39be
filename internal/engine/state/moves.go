package state

import "github.com/furrow/furrow/segment/batch"

// progressRecords returns a record for each progress and note that the round changes.
func (r *round) progressRecords() (recs []batch.Record) {
	moves := map[*Claim][]Progress{}
	last := map[*Claim]Move{}
	for _, t := range r.txns {
		for _, m := range t.Moves {
			if m.How == Annotate {
				recs = append(recs, noteRecord(m.Claim.place, m.Note))
				continue
			}
			moves[m.Claim], last[m.Claim] = append(moves[m.Claim], m.Progress), m
		}
	}
	for c, all := range moves {
		var rec batch.Record
		changed := true
		switch m := last[c]; m.How {
		case Replace:
			rec = progressRecord(c.place, m.Progress)
		case Set:
			rec, changed = r.stored.setRecord(m)
		default:
			rec, changed = r.stored.recordOf(c.place, all)
		}
		if changed {
			recs = append(recs, rec)
		}
	}
	return recs
}

// recordOf returns the record that merges moves into what is stored, and whether it
// changes anything. Its size does not depend on what is stored.
func (s *storedTable) recordOf(at place, moves []Progress) (rec batch.Record, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, exists := s.table.entry(at)
	change, changed := stored.news(moves)
	if stored.isPlain() {
		return progressRecord(at, change), changed || !exists
	}
	return changeRecord(at, change), changed
}
