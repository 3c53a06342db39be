package space

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// queues is the partitions that are emptied by being consumed. Nothing is freed until a
// whole segment is finished with, and what handlers write meanwhile must fit in the
// spare eighth of the cap. So that room is for the oldest segments alone, and for no more
// of them at once than make about a sixteenth. It is safe for concurrent use.
type queues struct {
	count atomic.Int64

	mu     sync.Mutex // guards the rest
	dirs   map[string]bool
	grants map[string]grant // by directory
}

// grant lets the handlers of a queue's oldest segment use the spare room.
type grant struct {
	segmentBytes int64
	lastUsed     time.Time
}

// maxGrantIdle is how long a queue that nobody works on may keep the others waiting.
const maxGrantIdle = 10 * time.Second

func (q *queues) set(dir string, isQueue bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dirs == nil {
		q.dirs, q.grants = map[string]bool{}, map[string]grant{}
	}
	if isQueue {
		q.dirs[dir] = true
	} else {
		delete(q.dirs, dir)
		delete(q.grants, dir)
	}
	q.count.Store(int64(len(q.dirs)))
}

// grant reports whether a queue's oldest segment fits in the budget beside the others'.
// One always does.
func (q *queues) grant(dir string, segmentBytes, budget int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	if _, has := q.grants[dir]; !has {
		maps.DeleteFunc(q.grants, func(_ string, g grant) bool { return now.Sub(g.lastUsed) > maxGrantIdle })
		total := segmentBytes
		for _, g := range q.grants {
			total += g.segmentBytes
		}
		if total > budget && len(q.grants) > 0 || !q.dirs[dir] {
			return false
		}
	}
	q.grants[dir] = grant{segmentBytes, now}
	return true
}

func (q *queues) segmentDeleted(dir string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.grants, dir)
}

// SetQueue says whether the partition in dir is emptied by being consumed.
func (s *Space) SetQueue(dir string, isQueue bool) { s.queues.set(dir, isQueue) }

// SegmentBytes returns the size at which a segment must end, given the size wanted: at
// most a sixteenth of the cap. Queues are consumed side by side, so they share that.
func (s *Space) SegmentBytes(wanted int64, isQueue bool) int64 {
	const minShare = 4 << 10
	if s.ledger == nil {
		return wanted
	}
	limit := max(s.config.MaxBytes/16, 1)
	if isQueue {
		limit = min(limit, max(limit/max(s.queues.count.Load(), 1), minShare))
	}
	return min(wanted, limit)
}

// Finishing is a record that a transaction finishes.
type Finishing struct {
	Dir          string // its partition's
	InQueue      bool
	InOldest     bool  // it is in the oldest segment
	SegmentBytes int64 // the size of that
}

// PriorityOf returns the priority of a transaction that finishes a record.
func (s *Space) PriorityOf(f Finishing) Priority {
	switch {
	case !f.InQueue && s.queues.count.Load() == 0:
		return Finish // there is nobody to save the room for
	case !f.InQueue || !f.InOldest:
		return RunAhead
	case s.ledger == nil:
		return Finish
	case !s.queues.grant(f.Dir, f.SegmentBytes, s.config.MaxBytes/16+s.config.MaxBytes/128):
		return RunAhead
	}
	s.ledger.allowFor(f.SegmentBytes)
	return Finish
}
