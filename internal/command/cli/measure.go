package cli

import (
	"fmt"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

type partitionStat struct {
	Topic       string `json:"topic"`
	Partition   int    `json:"partition"`
	Start       int64  `json:"start"`
	End         int64  `json:"end"`
	Stable      int64  `json:"stable"` // End, or where an open transaction begins
	Durable     int64  `json:"durable"`
	Segments    int    `json:"segments"`
	Bytes       int64  `json:"bytes"`
	CachedBytes int64  `json:"cached_bytes"`
}

// measurements are a store's figures, by the names of the partitions' directories.
type measurements map[string]log.PartitionStats

func measure(store *log.Store) measurements {
	m := measurements{}
	for _, s := range store.Stats().Partitions {
		m[catalog.DirName(s.Topic, s.Partition)] = s
	}
	return m
}

// of leaves out a partition that a live writer has added or deleted meanwhile.
func (m measurements) of(topic string, partitions []*log.Partition) (stats []partitionStat) {
	for _, p := range partitions {
		if s, ok := m[catalog.DirName(topic, p.ID())]; ok {
			end := s.End
			if len(p.OpenTransactions()) > 0 {
				end = lastEnd(p)
			}
			stats = append(stats, partitionStat{topic, p.ID(), s.Start, end, s.End, s.Durable, s.Segments, s.Bytes, s.ResidentBytes})
		}
	}
	return stats
}

func totals(stats []partitionStat) (offsets, bytes int64) {
	for _, s := range stats {
		offsets, bytes = offsets+s.End-s.Start, bytes+s.Bytes
	}
	return offsets, bytes
}

// holdings says how much is at stake in some of a topic's partitions.
func holdings(store *log.Store, topic string, partitions []*log.Partition) string {
	offsets, bytes := totals(measure(store).of(topic, partitions))
	return fmt.Sprintf("%s (%s) in %s", counted(offsets, "offset"), roughSize(bytes), counted(len(partitions), "partition"))
}

// offsetSpan spells the offsets from first up to next.
func offsetSpan(first, next int64) string {
	if next == first+1 {
		return fmt.Sprintf("offset %d", first)
	}
	return fmt.Sprintf("offsets %d to %d", first, next-1)
}
