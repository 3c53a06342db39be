package soak

import (
	"context"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
)

// snapshot is all that a store or its backup holds.
type snapshot struct {
	name string

	// It shows one moment between these two, which is no later than taken.
	from, to tick
	taken    time.Time

	start, end [len(parts)]int64
	records    [len(parts)][]sighting // in the order of their offsets
	present    map[recordID]bool
	pending    map[recordID]bool // timers
	progress   [len(groups)][len(parts)]log.Progress
}

// readSnapshot changes nothing, so recovery is left to the next life.
func readSnapshot(name, dir string, from, to tick, taken time.Time) *snapshot {
	check(verify(context.Background(), dir))
	store := must(openReadOnly(dir))
	defer func() { check(store.Close()) }()

	s := &snapshot{name: name, from: from, to: to, taken: taken, present: map[recordID]bool{}, pending: map[recordID]bool{}}
	for i, partition := range partitionsOf(store) {
		p := part(i)
		s.start[p], s.end[p] = partition.Bounds()
		for rec, err := range partition.Records(log.Oldest) {
			seen := identify(p, must(rec, err))
			s.records[p] = append(s.records[p], seen)
			s.present[seen.ID] = true
		}
		for g := range group(len(groups)) {
			if g.reads(p) {
				s.progress[g][p] = must(must(store.Group(g.String())).Progress(partition))
			}
		}
	}
	for timer, err := range must(schedule.Open(store, schedule.Options{})).Pending() {
		id := identify(0, must(timer, err).Record).ID
		if s.pending[id] {
			failf("%s has the timer %v twice", name, id)
		}
		s.pending[id] = true
	}
	return s
}

func (s *snapshot) finished(g group, e *entry) bool {
	progress := s.progress[g][e.Part]
	covers := func(r log.OffsetRange) bool { return r.First <= e.offset && e.offset < r.Next }
	return e.offset < progress.Offset || slices.ContainsFunc(progress.Finished, covers)
}
