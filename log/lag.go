package log

import (
	"errors"
	"slices"

	"github.com/furrow/furrow/internal/engine/state"
)

// Lag is how far a group is behind in one partition. It marshals to JSON.
type Lag struct {
	Topic     string
	Partition int

	// Offset is the group's committed offset, and End the partition's.
	Offset, End int64

	// Records is how many are left to finish. Gaps, markers and aborted records
	// do not count within the next megabyte; beyond that, every offset does.
	Records int64

	// Missed is how many offsets were removed before the group got to them.
	Missed int64
}

// Lag returns the group's lag in every partition of the topics that it reads, by
// topic and partition. It fails with [ErrNotFound] for a group that is not stored.
func (g *Group) Lag() ([]Lag, error) {
	for {
		topics := g.store.Topics()
		lags, err := g.lagIn(topics)
		if errors.Is(err, ErrClosed) && !slices.Equal(topics, g.store.Topics()) {
			continue // a topic has been deleted meanwhile
		}
		return lags, g.explain(err)
	}
}

func (g *Group) lagIn(topics []*Topic) ([]Lag, error) {
	partitions, progress, err := g.progressIn(topics)
	if err != nil {
		return nil, err
	}
	if len(partitions) == 0 {
		return nil, ErrNotFound
	}
	lags, starts := make([]Lag, len(partitions)), make([]int64, len(partitions))
	for i, p := range partitions {
		start, end := p.Bounds()
		starts[i] = start
		lags[i], err = p.lag(progress[p], start, end)
		if err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(lags, func(lag Lag) bool { return lag.Missed > 0 }) {
		return lags, nil
	}
	// The progress is older than the bounds, and the group may have finished those
	// records before they went.
	_, progress, err = g.progressIn(topics)
	if err != nil {
		return nil, err
	}
	for i, p := range partitions {
		lags[i].Missed = min(lags[i].Missed, progress[p].Unfinished(0, starts[i]))
	}
	return lags, nil
}

// progressIn returns all partitions of those topics that the group reads, and what it
// has stored in them.
func (g *Group) progressIn(topics []*Topic) (partitions []*Partition, progress map[*Partition]state.Progress, err error) {
	progress = map[*Partition]state.Progress{}
	err = g.store.lookAtState(func(table *state.Table) {
		for _, t := range topics {
			all, known := t.shape.Load().partitions, len(progress)
			for _, p := range all {
				if stored, ok := table.Progress(g.name, p.engine.ID()); ok {
					progress[p] = stored
				}
			}
			if len(progress) > known {
				partitions = append(partitions, all...)
			}
		}
	})
	return partitions, progress, err
}

func (p *Partition) lag(stored state.Progress, start, end int64) (Lag, error) {
	offset := min(stored.Offset, end) // the end may have been cut since the progress was read
	lag := Lag{Topic: p.topic, Partition: p.id, Offset: offset, End: end, Missed: stored.Unfinished(0, start)}
	from := min(max(stored.Offset, start), end)
	r := p.NewReader(from, ReadOptions{Reuse: true})
	const mostCounted, perRecord = 1 << 20, 16
	for read := 0; read < mostCounted && from < end && p.engine.HasHolesFrom(from); {
		recs, err := r.Poll()
		if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrOutOfRange) || errors.Is(err, ErrTruncated) {
			break // the offsets will do
		} else if err != nil {
			return lag, err
		}
		for i := range recs {
			read += perRecord + len(recs[i].Key) + len(recs[i].Value)
			if recs[i].Offset < end && !stored.Has(recs[i].Offset) {
				lag.Records++
			}
		}
		from = min(r.Offset(), end)
		if len(recs) == 0 {
			break
		}
	}
	lag.Records += stored.Unfinished(from, end)
	return lag, nil
}
