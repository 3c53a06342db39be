package main

import (
	"encoding/json"
	"errors"
	"log/slog"

	"github.com/furrow/furrow/log"
)

// snapshotEvery is how many events a load may replay before it saves a snapshot.
const snapshotEvery = 100

// loadSnapshot returns the newest snapshot of an account, or else an empty account.
func (s streams) loadSnapshot(key []byte) (account, error) {
	var a account
	rec, err := s.snapshots.Latest(key)
	if err == nil {
		err = json.Unmarshal(rec.Value, &a)
	}
	if err == nil {
		_, err = s.topic.PartitionFor(key).Get(a.Offset) // it is void once its events are erased
	}
	if errors.Is(err, log.ErrNotFound) {
		return account{Offset: log.NoRecord}, nil
	}
	return a, err
}

// saveSnapshot only reports a failure, since the events hold all that a snapshot does.
func (s streams) saveSnapshot(key []byte, a account) {
	value, err := json.Marshal(a)
	if err == nil {
		_, err = s.snapshots.Append(log.Record{Key: key, Value: value})
	}
	if err != nil {
		slog.Warn("cannot save a snapshot", "error", err)
	}
}
