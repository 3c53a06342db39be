package store

import (
	"errors"
	"maps"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/sidefile"
)

// checkpointStarts keeps Kafka's lists of start offsets true, one in each directory. Given an
// entry beyond a partition's end, Kafka would delete all of the partition. A failure is only
// logged, since Furrow itself goes by the state files.
func (s *topicSet) checkpointStarts() {
	var err error
	for _, dir := range s.disks.paths() {
		err = errors.Join(err, s.saveStarts(dir, s.replace))
	}
	if err != nil {
		s.env.Logger.Warn("cannot save the start offsets for Kafka", "error", err)
	}
}

func (s *topicSet) saveStarts(dir string, replace replaceFunc) error {
	starts := sidefile.Checkpoint{}
	for _, t := range s.topics {
		entry, _ := s.catalog.Find(t.Name)
		for _, p := range t.Layout().Partitions {
			if start, inside := p.Engine.StartInSegment(); inside && s.home(entry, p.ID) == dir {
				starts[sidefile.TopicPartition{Topic: t.Name, Partition: p.ID}] = start
			}
		}
	}
	path := filepath.Join(dir, sidefile.StartCheckpoint)
	if stored, err := sidefile.ReadCheckpoint(s.env.FS, path); err == nil && maps.Equal(stored, starts) {
		return nil
	}
	return replace(path, starts.Marshal())
}
