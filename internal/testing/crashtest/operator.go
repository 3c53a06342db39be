package crashtest

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/furrow/furrow/log"
)

// pauseChange is a call that pauses or resumes a group. One that has failed never ends.
type pauseChange struct {
	paused bool
	ended  tick
}

// operate does to a group what an operator might, while its consumers run.
func (q *queue) operate(_ context.Context, rng *rand.Rand) {
	g := oneOf(rng, q.groups...)
	stored, err := q.store.Group(g.name)
	if !q.succeeds("Group", err) {
		return
	}
	if rng.IntN(4) == 0 {
		q.setPaused(g, stored, rng.IntN(3) == 0)
	}
	for _, p := range q.jobs {
		progress, err := stored.Progress(p)
		if q.succeeds("Group.Progress", err, log.ErrNotFound) && len(progress.Retries) > 0 {
			q.changeWaiting(g, stored, p, oneOf(rng, progress.Retries...).Offset, rng)
		}
	}
}

func (q *queue) setPaused(g *consumerGroup, stored *log.Group, paused bool) {
	q.logf("%v is to be paused: %v", g, paused)
	call := stored.Resume
	if paused {
		call = stored.Pause
	}
	change := pauseChange{paused, endless}
	if q.succeeds("Group.Pause or Resume", call(), log.ErrNotFound) {
		change.ended = q.queueModel.now()
	}
	g.pauses = append(g.pauses, change)
}

func (q *queue) changeWaiting(g *consumerGroup, stored *log.Group, p *log.Partition, offset int64, rng *rand.Rand) {
	if rng.IntN(2) == 0 {
		q.logf("%v retries offset %d of %v now", g, offset, p)
		q.succeeds("Group.RetryNow", stored.RetryNow(p, offset), log.ErrNotFound)
		return
	}
	q.logf("%v discards offset %d of %v", g, offset, p)
	// A truncation may put another job at the offset between the two reads.
	before, _ := p.Get(offset)
	q.succeeds("Group.Discard", stored.Discard(p, offset), log.ErrNotFound)
	after, _ := p.Get(offset)
	for _, rec := range []log.Record{before, after} {
		if rec.Value != nil {
			g.discarded = append(g.discarded, jobID(rec))
		}
	}
}

// checkPauses requires each group to be as the last call before a crash left it, or a later one.
func (q *queue) checkPauses(crashed tick) error {
	for _, g := range q.groups {
		possible := map[bool]bool{false: true}
		for _, change := range g.pauses {
			if change.ended < crashed {
				clear(possible)
			}
			possible[change.paused] = true
		}
		stored, err := q.store.Group(g.name)
		if err != nil {
			return err
		}
		paused, err := stored.Paused()
		if err != nil {
			return err
		}
		if !possible[paused] {
			return fmt.Errorf("after a restart, whether %v is paused has become %v", g, paused)
		}
		g.pauses = []pauseChange{{paused: paused}}
	}
	return nil
}

func (q *queue) resumeAll() {
	for _, g := range q.groups {
		stored, err := q.store.Group(g.name)
		if q.succeeds("Group", err) {
			q.setPaused(g, stored, false)
		}
	}
}
