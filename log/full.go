package log

import "github.com/furrow/furrow/internal/disk/space"

// FullPolicy says what an append does that would take the store over
// [Options.MaxBytes].
type FullPolicy int

const (
	// Refuse fails the append with [ErrFull].
	Refuse FullPolicy = iota

	// DropOldest deletes the store's oldest segments, of whatever topic, until
	// the append fits, and counts them in [PartitionStats.Dropped]. An append
	// too large for an empty store drops nothing, and fails with [ErrFull].
	DropOldest
)

// tenants returns the partitions that can be asked for room.
func (s *Store) tenants() []space.Tenant {
	var all []space.Tenant
	for _, p := range partitionsOf(s.Topics()) {
		all = append(all, p.engine)
	}
	return all
}

// retry repeats an append that has failed with err, for as long as room can be made.
func (s *Store) retry(err error, again func() (int64, error)) (first int64, _ error) {
	first = -1
	err = s.env.Space.Retry(err, nil, func() (err error) {
		first, err = again()
		return err
	})
	return first, err
}
