package log

import (
	"errors"
	"slices"

	"github.com/furrow/furrow/internal/capfs"
)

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
	partitions := partitionsOf(s.Topics())
	for _, p := range partitions {
		p.engine.Trim()
	}
	if s.options.WhenFull == Refuse {
		return try == 0
	}
	if capped.Used()+full.Need > full.Limit && capped.Overhead()+full.Need > full.Limit {
		return false // not even an empty store has the room
	}
	for capped.Used()+full.Need > full.Limit {
		var oldest *Partition
		var arrival int64
		for _, p := range partitions {
			if at, ok := p.engine.OldestArrival(); ok && (oldest == nil || at < arrival) {
				oldest, arrival = p, at
			}
		}
		if oldest == nil {
			return capped.Used()+full.Need <= full.Limit // retention may have got there first
		}
		if !oldest.engine.DropOldest(func() bool { return capped.Used()+full.Need > full.Limit }) {
			partitions = slices.DeleteFunc(partitions, func(p *Partition) bool { return p == oldest })
		}
	}
	return true
}
