package writer

import (
	"fmt"
	"math"
	"time"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// appender is the end of the log. The append lock guards all of it.
type appender struct {
	*shared
	owner *Writer

	next      int64 // the offset that the next record gets
	arrival   int64 // when the last one came, in Unix milliseconds
	active    *segfile.Segment
	file      *tail.Writer // nil while the partition is idle
	mustRoll  bool         // active takes no more appends
	dirSynced bool         // see flushDirOnce
	rolled    []rolled     // segments that await their sync, oldest first
	parent    vfs.Dir      // open while a new segment's name awaits its sync

	journaled journaled
	sequences *txn.Sequences // nil until they are loaded
	expiredAt int64          // when old producers were last forgotten to make room
	flusher   flusher

	appends, appendedBytes int64

	clock    clock
	scratch  []byte // for encoding one batch
	gathered []byte // for joining several
}

// Condition is what must hold for an append to happen. The zero Condition always holds.
type Condition struct {
	Set  bool
	Next int64 // the offset that the first record must get
}

// CheckCondition decides whether count records may be appended at next.
func (s *shared) CheckCondition(cond Condition, next, count int64) error {
	if cond.Set && cond.Next != next || next >= math.MaxInt64-count {
		return s.refuse(cond, next)
	}
	return nil
}

func (s *shared) refuse(cond Condition, next int64) error {
	if cond.Set && cond.Next != next {
		return &logerr.ConflictError{Topic: s.dir.Topic, Partition: s.dir.Partition, Expected: cond.Next, Next: next}
	}
	return s.dir.Name(fmt.Errorf("%w: the offsets are used up", logerr.ErrTooLarge))
}

// written takes note of a batch that is in the file at position.
func (a *appender) written(position int64, b batch.Batch, now int64) {
	a.active.Appended(position, b)
	if position == 0 {
		a.firstAppendTime.Store(now)
	}
	if b.ProducerID() >= 0 {
		a.track(a.active, b)
		if a.sequences != nil {
			a.sequences.Observe(b, now)
		}
	}
	a.next, a.arrival = b.NextOffset(), now
	a.appends++
	a.appendedBytes += int64(len(b))
}

// track takes in a batch of seg that has a producer.
func (s *shared) track(seg *segfile.Segment, b batch.Batch) {
	if abort, ok := s.txns.Observe(b); ok {
		s.ListAborts(seg.Base, abort)
	}
}

// ListAborts adds to a segment's .txnindex. The markers are what counts, and Kafka
// builds the file anew when it takes over, so a failure harms nobody.
func (s *shared) ListAborts(base int64, aborts ...sidefile.Abort) {
	path := s.dir.File(base, sidefile.TxnIndexSuffix)
	if err := sidefile.AddAborts(s.dir.FS, path, aborts...); err != nil {
		s.dir.Logger.Warn("cannot list an aborted transaction for Kafka", "file", path, "error", err)
	}
}

func (a *appender) noteArrival() {
	if a.arrival > 0 {
		a.arrival = min(a.arrival, time.Now().UnixMilli()) // see Segment.Arrival
		a.active.SetArrival(a.arrival)
	}
}
