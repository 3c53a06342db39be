package crashtest

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/furrow/furrow/log"
)

// noteChange is a call of Claim.SetNote. One that has failed never ends.
type noteChange struct {
	note  string
	ended tick
}

// changeNote requires a claim's note to be that of the last call that has ended, or of a
// later one, and then replaces it.
func (q *queue) changeNote(g *consumerGroup, c *log.Claim) {
	got, possible := string(c.Note()), []string{""}
	for _, change := range g.notes {
		if change.ended != endless {
			possible = possible[:0]
		}
		possible = append(possible, change.note)
	}
	if !slices.Contains(possible, got) {
		q.report(fmt.Errorf("the note of %v is %q, and none of %q", g, got, possible))
	}
	change := noteChange{strconv.Itoa(len(g.notes)), endless}
	if q.succeeds("Claim.SetNote", c.SetNote([]byte(change.note)), log.ErrTruncated) {
		change.ended = q.queueModel.now()
	}
	g.notes = append(g.notes, change)
}

// rewindNotes takes the calls that had not ended at a crash for ones that never do.
func (q *queue) rewindNotes(crashed tick) {
	for _, g := range q.groups {
		for i := range g.notes {
			if g.notes[i].ended >= crashed {
				g.notes[i].ended = endless
			}
		}
	}
}
