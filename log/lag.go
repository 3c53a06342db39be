package log

import "time"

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

	// Waiting is how many of the Records wait for another attempt, and Due when the
	// first of those attempts is, or zero. [Group.Progress] lists them.
	Waiting int       `json:",omitzero"`
	Due     time.Time `json:",omitzero"`

	// Paused is whether the group is paused, which it is in all partitions or in none.
	Paused bool `json:",omitzero"`
}

// Lag returns the group's lag in every partition of the topics that it reads, by
// topic and partition. It fails with [ErrNotFound] for a group that is not stored.
func (g *Group) Lag() ([]Lag, error) {
	found, err := g.inner.Lag()
	if err != nil {
		return nil, g.explain(err)
	}
	lags := make([]Lag, len(found))
	for i, lag := range found {
		lags[i] = Lag(lag)
	}
	return lags, nil
}
