package partition

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/cache"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// Stats mirrors log.PartitionStats, which documents the fields.
type Stats struct {
	Topic                  string
	Partition              int
	Start, End, Durable    int64
	Segments               int
	Bytes, ResidentBytes   int64
	Appends, AppendedBytes int64
	Syncs                  int64
	SyncTime, LongestSync  time.Duration
	Expired, Dropped       int64
	UpkeepError            string
}

// syncStats counts syncs. Only the holder of syncMu writes it.
type syncStats struct{ count, total, longest atomic.Int64 }

func (s *syncStats) add(took time.Duration) {
	s.count.Add(1)
	s.total.Add(int64(took))
	s.longest.Store(max(s.longest.Load(), int64(took)))
}

// residency remembers a measurement that costs system calls for each segment.
type residency struct {
	bytes int64
	until time.Time
}

// UpkeepError returns why work in the background is failing, or the partition has.
func (p *Partition) UpkeepError() error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	p.troubleMu.Lock()
	defer p.troubleMu.Unlock()
	return cmp.Or(p.retentionTrouble.err, p.compactionTrouble.err, p.stateTrouble)
}

// Stats returns the partition's figures.
func (p *Partition) Stats() Stats {
	s := Stats{Topic: p.dir.Topic, Partition: p.dir.Partition, Expired: p.expired.Load(), Dropped: p.dropped.Load()}
	s.Start, s.End = p.Bounds()
	s.Durable = min(p.durable.Load(), s.End)
	s.Syncs, s.SyncTime, s.LongestSync = p.syncs.count.Load(), time.Duration(p.syncs.total.Load()), time.Duration(p.syncs.longest.Load())
	p.mu.Lock()
	s.Appends, s.AppendedBytes = p.appends, p.appendedBytes
	p.mu.Unlock()
	list := *p.segments.Load()
	for _, seg := range list {
		span, _ := seg.Span() // a missing segment has no bytes
		s.Segments, s.Bytes = s.Segments+1, s.Bytes+span.End
	}

	p.troubleMu.Lock()
	known := p.resident
	p.troubleMu.Unlock()
	if err := p.UpkeepError(); err != nil {
		s.UpkeepError = err.Error()
	}
	if began := time.Now(); !began.Before(known.until) {
		// However often it is polled, measuring takes a hundredth of the time at most.
		known = residency{p.measureResidency(list), began.Add(100 * time.Since(began))}
		p.troubleMu.Lock()
		p.resident = known
		p.troubleMu.Unlock()
	}
	s.ResidentBytes = min(known.bytes, s.Bytes)
	return s
}

// measureResidency opens the files itself, so as not to push those that readers
// use out of the pool. It returns -1 where the system does not tell.
func (p *Partition) measureResidency(list []*segfile.Segment) (total int64) {
	for _, seg := range list {
		err := vfs.With(p.dir.FS, seg.Path(), vfs.Read, func(f vfs.File) error {
			resident, _, err := cache.Resident(f)
			total += resident
			return err
		})
		if vfs.IgnoreMissing(err) != nil {
			return -1
		}
	}
	return total
}
