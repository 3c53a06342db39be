package cleaner

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/base/background"
)

// Scheduler runs a store's background jobs. Retention has a goroutine of its own, so that
// it never waits for a long compaction. It is safe for concurrent use.
type Scheduler struct {
	retention, compaction *background.Queue[*Jobs]
	holdUntil             atomic.Pointer[time.Time] // nil until the store is open
}

// NewScheduler returns one that runs nothing until a partition asks.
func NewScheduler() *Scheduler {
	return &Scheduler{
		retention:  background.NewQueue(func(_ context.Context, j *Jobs) { j.runRetention() }),
		compaction: background.NewQueue(func(ctx context.Context, j *Jobs) { j.runCompaction(ctx) }),
	}
}

// Opened says that the program has been given the store.
func (s *Scheduler) Opened() { s.extendHold() }

func (s *Scheduler) extendHold() { s.holdUntil.Store(new(time.Now().Add(maxHold))) }

// Close stops the work.
func (s *Scheduler) Close() {
	s.retention.Close()
	s.compaction.Close()
}
