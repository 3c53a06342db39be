package store

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"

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
	s.warnOfStarts(err)
}

// checkpointStart is checkpointStarts for when only that partition's start may have fallen.
func (s *topicSet) checkpointStart(p *Partition) {
	entry, _ := s.catalog.Find(p.Topic)
	s.warnOfStarts(s.renewStarts(s.home(entry, p.ID), p.Topic, []int{p.ID}, s.replace))
}

func (s *topicSet) warnOfStarts(err error) {
	if err != nil {
		s.env.Logger.Warn("cannot save the start offsets for Kafka", "error", err)
	}
}

// renewStarts saves a directory's list, unless it is known to have none of those partitions.
func (s *topicSet) renewStarts(dir, topic string, ids []int, replace replaceFunc) error {
	saved, known := s.savedStarts[dir]
	listed := func(id int) bool {
		_, ok := saved[sidefile.TopicPartition{Topic: topic, Partition: id}]
		return ok
	}
	if known && !slices.ContainsFunc(ids, listed) {
		return nil
	}
	return s.saveStarts(dir, replace)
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
	delete(s.savedStarts, dir)
	if stored, err := sidefile.ReadCheckpoint(s.env.FS, path); err != nil || !maps.Equal(stored, starts) {
		if err := replace(path, starts.Marshal()); err != nil {
			return err
		}
	}
	s.savedStarts[dir] = starts
	return nil
}
