package log

import (
	"errors"
	"maps"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/sidefile"
)

// saveStarts keeps Kafka's lists of start offsets true, one in each directory.
// Given an entry beyond a partition's end, Kafka would delete all of the
// partition. It needs mu.
func (s *Store) saveStarts() (err error) {
	for _, dir := range s.directories() {
		err = errors.Join(err, s.saveStartsIn(dir, s.replace))
	}
	return err
}

func (s *Store) saveStartsIn(dir string, write func(path string, data []byte) error) error {
	starts := sidefile.Checkpoint{}
	for _, t := range s.topics {
		entry, _ := s.catalog.Find(t.name)
		for _, p := range t.shape.Load().partitions {
			if start, inside := p.engine.StartInSegment(); inside && s.home(entry, p.id) == dir {
				starts[sidefile.TopicPartition{Topic: t.name, Partition: p.id}] = start
			}
		}
	}
	path := filepath.Join(dir, sidefile.StartCheckpoint)
	if stored, err := sidefile.ReadCheckpoint(s.env.FS, path); err == nil && maps.Equal(stored, starts) {
		return nil
	}
	return write(path, starts.Marshal())
}

// tellKafka is saveStarts where a failure harms nobody, since the state files are
// what counts here. It needs mu.
func (s *Store) tellKafka() {
	if err := s.saveStarts(); err != nil {
		s.env.Logger.Warn("cannot save the start offsets for Kafka", "error", err)
	}
}
