package log

import (
	"maps"

	"github.com/furrow/furrow/internal/sidefile"
	"github.com/furrow/furrow/internal/vfs"
)

// saveStarts keeps Kafka's list of start offsets true. Given an entry beyond a
// partition's end, Kafka would delete all of the partition. It needs mu.
func (s *Store) saveStarts() error {
	starts := sidefile.Checkpoint{}
	for _, t := range s.topics {
		for _, p := range t.shape.Load().partitions {
			if start, inside := p.engine.StartInSegment(); inside {
				starts[sidefile.TopicPartition{Topic: t.name, Partition: p.id}] = start
			}
		}
	}
	path := s.path(sidefile.StartCheckpoint)
	if stored, err := sidefile.ReadCheckpoint(s.env.FS, path); err == nil && maps.Equal(stored, starts) {
		return nil
	}
	return vfs.Replace(s.env.FS, path, starts.Marshal())
}
