package log

import (
	"errors"

	"github.com/furrow/furrow/internal/state"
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
	topics := g.store.Topics()
	progress := map[*Partition]state.Progress{}
	var partitions []*Partition
	err := g.store.lookAtState(func(table *state.Table) {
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
	if err == nil && len(partitions) == 0 {
		err = ErrNotFound
	}
	lags := make([]Lag, len(partitions))
	for i := 0; i < len(partitions) && err == nil; i++ {
		lags[i], err = partitions[i].lag(progress[partitions[i]])
	}
	if err != nil {
		return nil, g.explain(err)
	}
	return lags, nil
}

func (p *Partition) lag(stored state.Progress) (Lag, error) {
	start, end := p.Bounds()
	lag := Lag{Topic: p.topic, Partition: p.id, Offset: stored.Offset, End: end, Missed: stored.Unfinished(0, start)}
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
			if read += perRecord + len(recs[i].Key) + len(recs[i].Value); recs[i].Offset < end && !stored.Has(recs[i].Offset) {
				lag.Records++
			}
		}
		if from = min(r.Offset(), end); len(recs) == 0 {
			break
		}
	}
	lag.Records += stored.Unfinished(from, end)
	return lag, nil
}
