package state

import "github.com/furrow/furrow/segment/batch"

// progressRecords returns a record for each progress that the round changes.
func (r *round) progressRecords() (recs []batch.Record) {
	moves := map[*Claim][]Progress{}
	replaced := map[*Claim]bool{}
	for _, t := range r.txns {
		for _, m := range t.Moves {
			moves[m.Claim], replaced[m.Claim] = append(moves[m.Claim], m.Progress), m.How == Replace
		}
	}
	for c, all := range moves {
		if replaced[c] {
			recs = append(recs, progressRecord(c.place, all[len(all)-1]))
		} else if rec, changed := c.recordOf(all); changed {
			recs = append(recs, rec)
		}
	}
	return recs
}

// recordOf returns the record that merges moves into what is stored, and whether it
// changes anything. Its size does not depend on what is stored.
func (c *Claim) recordOf(moves []Progress) (rec batch.Record, changed bool) {
	c.keeper.mu.Lock()
	defer c.keeper.mu.Unlock()
	stored, exists := c.keeper.table.entry(c.place)
	change, changed := stored.news(moves)
	if stored.isPlain() {
		return progressRecord(c.place, change), changed || !exists
	}
	return changeRecord(c.place, change), changed
}
