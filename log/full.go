package log

import (
	"errors"

	"github.com/furrow/furrow/internal/capfs"
)

// FullPolicy says what an append does that would take the store over
// [Options.MaxBytes].
type FullPolicy int

const (
	// Refuse fails the append with [ErrFull].
	Refuse FullPolicy = iota

	// DropOldest deletes the store's oldest segments, of whatever topic, until
	// the append fits, and counts them in [PartitionStats.Dropped].
	DropOldest
)

// makeRoom reports whether an append that failed with err is worth another try.
// It first takes back the space that is allocated ahead, and only then drops.
func (s *Store) makeRoom(err error, try int) bool {
	full, ok := errors.AsType[*capfs.FullError](err)
	if !ok || errors.Is(err, ErrFailed) || full.Need > full.Limit {
		return false
	}
	// One at a time, so that many appenders do not drop a segment each.
	capped := s.env.FS.(*capfs.FS)
	capped.Reclaiming.Lock()
	defer capped.Reclaiming.Unlock()
	var partitions []*Partition
	for _, t := range s.Topics() {
		partitions = append(partitions, t.shape.Load().partitions...)
	}
	for _, p := range partitions {
		p.engine.Trim()
	}
	if s.options.WhenFull == Refuse {
		return try == 0
	}
	for capped.Used()+full.Need > full.Limit {
		var oldest *Partition
		var arrival int64
		for _, p := range partitions {
			if at, ok := p.engine.OldestArrival(); ok && (oldest == nil || at < arrival) {
				oldest, arrival = p, at
			}
		}
		if oldest == nil || !oldest.engine.DropOldest() {
			return false
		}
	}
	return true
}
