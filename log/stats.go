package log

import (
	"time"

	"github.com/furrow/furrow/internal/store"
)

// Stats is a store's figures at one moment. It marshals to JSON.
type Stats struct {
	// CappedBytes is the size of all the store's files, as [Options.MaxBytes]
	// counts it. It is 0 without that option.
	CappedBytes int64

	Partitions []PartitionStats // by topic and id
}

// PartitionStats is one partition's figures. The counts start when the store is
// opened, and stay at zero in a read-only one.
type PartitionStats struct {
	Topic     string
	Partition int

	// Start and End are the bounds. All below Durable is on disk.
	Start, End, Durable int64

	// Bytes is the size of the batches in all the Segments. ResidentBytes is how
	// much of that is in the page cache, or -1 where the system does not tell.
	Segments             int
	Bytes, ResidentBytes int64

	Appends, AppendedBytes int64

	// SyncTime is the total over all the Syncs.
	Syncs                 int64
	SyncTime, LongestSync time.Duration

	// Expired counts the offsets that RetainAge and RetainBytes have removed,
	// and Dropped those that [DropOldest] has.
	Expired, Dropped int64

	// UpkeepError is why work in the background is failing, or why the partition has
	// failed. It also says what would help a store that is full and cannot empty
	// itself. It is empty again once a retry succeeds, or there is room.
	UpkeepError string
}

// Stats returns the store's figures. It reads no log data, and is cheap enough to
// poll: residency is measured anew only as often as keeps its cost to 1%.
func (s *Store) Stats() Stats {
	stats := Stats{CappedBytes: s.inner.CappedBytes()}
	ofStore := s.inner.UpkeepError()
	for _, t := range s.inner.Topics.List() {
		for _, p := range t.Layout().Partitions {
			figures := statsOf(p)
			if figures.UpkeepError == "" && ofStore != nil {
				figures.UpkeepError = ofStore.Error()
			}
			stats.Partitions = append(stats.Partitions, figures)
		}
	}
	return stats
}

func statsOf(p *store.Partition) PartitionStats {
	v := p.Engine.View
	s := PartitionStats{Topic: p.Topic, Partition: p.ID}
	s.Start, s.End = v.Bounds()
	s.Durable = min(v.Durable(), s.End)
	s.Segments, s.Bytes = len(v.Segments()), v.Bytes()
	s.ResidentBytes = min(v.ResidentBytes(), s.Bytes)
	w, err := p.Engine.Writable()
	if err != nil {
		return s
	}
	s.Appends, s.AppendedBytes = w.Writer.CountAppends()
	s.Syncs, s.SyncTime, s.LongestSync = w.Writer.CountSyncs()
	s.Expired, s.Dropped = w.Cleaner.CountRemoved()
	if err := w.LastErr(); err != nil {
		s.UpkeepError = err.Error()
	}
	return s
}
