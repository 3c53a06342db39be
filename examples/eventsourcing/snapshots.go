package eventsourcing

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/hallgren/eventsourcing/core"

	"github.com/furrow/furrow/log"
)

// Snapshots is a [core.SnapshotStore] in a compacted topic. It is safe for concurrent use.
type Snapshots struct{ log *log.Partition }

// NewSnapshots keeps snapshots in a topic, which it creates if need be.
func NewSnapshots(store *log.Store, topic string) (*Snapshots, error) {
	p, err := onePartition(store, topic, log.Config{Compact: true, KeyIndex: true})
	if err != nil {
		return nil, err
	}
	return &Snapshots{p}, nil
}

// Save replaces an aggregate's snapshot.
func (s *Snapshots) Save(snapshot core.Snapshot) error {
	value, err := json.Marshal(snapshot)
	if err != nil {
		return err
	}
	_, err = s.log.Append(log.Record{Key: keyOf(snapshot.Type, snapshot.ID), Value: value})
	return err
}

// Get returns an aggregate's snapshot, or [core.ErrSnapshotNotFound].
func (s *Snapshots) Get(_ context.Context, id, aggregateType string) (core.Snapshot, error) {
	rec, err := s.log.Latest(keyOf(aggregateType, id))
	if errors.Is(err, log.ErrNotFound) {
		return core.Snapshot{}, core.ErrSnapshotNotFound
	} else if err != nil {
		return core.Snapshot{}, err
	}
	var snapshot core.Snapshot
	err = json.Unmarshal(rec.Value, &snapshot)
	return snapshot, err
}
