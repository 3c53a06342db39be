package store

import (
	"errors"
	"slices"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
)

// Lag is how far a group is behind in one partition, as log.Lag describes it.
type Lag struct {
	Topic       string
	Partition   int
	Offset, End int64
	Records     int64
	Missed      int64
	Waiting     int
	Due         time.Time
	Paused      bool
}

// Lag returns the group's lag in every partition of the topics that it reads.
func (g *Group) Lag() ([]Lag, error) {
	var failedIn []*Topic
	for {
		progress, err := g.allProgress()
		if err != nil {
			return nil, err
		}
		var ids [][16]byte
		for id := range progress {
			ids = append(ids, id.Topic)
		}
		topics := g.topics.withIDs(ids)
		lags, err := g.lagIn(partitionsOf(topics), progress)
		if !errors.Is(err, logerr.ErrClosed) || slices.Equal(topics, failedIn) {
			return lags, err
		}
		failedIn = topics // one may have been deleted meanwhile
	}
}

func (g *Group) lagIn(partitions []*Partition, progress map[sidefile.Identity]state.Progress) (_ []Lag, err error) {
	if len(partitions) == 0 {
		return nil, logerr.ErrNotFound
	}
	paused, err := g.IsPaused()
	if err != nil {
		return nil, err
	}
	lags, starts := make([]Lag, len(partitions)), make([]int64, len(partitions))
	for i, p := range partitions {
		start, end := p.Engine.Bounds()
		starts[i] = start
		lags[i], err = p.lag(progress[p.Engine.ID()], start, end)
		if err != nil {
			return nil, err
		}
		lags[i].Paused = paused
	}
	if !slices.ContainsFunc(lags, func(lag Lag) bool { return lag.Missed > 0 }) {
		return lags, nil
	}
	// The progress is older than the bounds, and the group may have finished those
	// records before they went.
	progress, err = g.allProgress()
	if err != nil {
		return nil, err
	}
	for i, p := range partitions {
		lags[i].Missed = min(lags[i].Missed, progress[p.Engine.ID()].Unfinished(0, starts[i]))
	}
	return lags, nil
}

func (g *Group) allProgress() (progress map[sidefile.Identity]state.Progress, err error) {
	err = g.commits.view(func(table *state.Table) { progress = table.AllProgress(g.Name) })
	return progress, err
}

// countWaiting counts the retries whose records are still there, and finds the first that is due.
func countWaiting(retries []state.Retry, start int64) (waiting int, due time.Time) {
	for _, r := range retries {
		if r.Offset < start {
			continue
		}
		if waiting == 0 || r.Due < due.UnixMilli() {
			due = time.UnixMilli(r.Due)
		}
		waiting++
	}
	return waiting, due
}

func (p *Partition) lag(stored state.Progress, start, end int64) (Lag, error) {
	offset := min(stored.Offset, end) // the end may have been truncated since the progress was read
	lag := Lag{Topic: p.Topic, Partition: p.ID, Offset: offset, End: end, Missed: stored.Unfinished(0, start)}
	lag.Waiting, lag.Due = countWaiting(stored.Retries, start)
	from := min(max(stored.Offset, start), end)
	r := p.Engine.NewReader(from, view.ReadOptions{Reuse: true})
	const maxCounted, perRecord = 1 << 20, 16
	for read := 0; read < maxCounted && from < end && p.Engine.HasHolesFrom(from); {
		recs, err := r.Poll()
		if len(recs) > 0 {
			err = nil // the records before a failure count
		}
		if errors.Is(err, logerr.ErrCorrupt) || errors.Is(err, logerr.ErrOutOfRange) || errors.Is(err, logerr.ErrTruncated) {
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
