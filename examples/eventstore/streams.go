package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/furrow/furrow/log"
)

// event is something that happened to an account.
type event struct {
	Version int    `json:"version"` // its place in the account's stream, from 1
	Type    string `json:"type"`
	Amount  int64  `json:"amount"` // what it adds to the balance
}

// account is what a stream's events add up to.
type account struct {
	Version int   `json:"version"`
	Balance int64 `json:"balance"`
	Offset  int64 `json:"offset"` // of its last event, or log.NoRecord
}

// streams keeps each stream as the records with one key. It is safe for concurrent use.
type streams struct {
	topic     *log.Topic
	snapshots *log.Partition
}

func openStreams(store *log.Store) (streams, error) {
	topic, err := store.CreateTopic("events", log.Config{KeyIndex: true, NeverDrop: true})
	if err != nil {
		return streams{}, err
	}
	snapshots, err := store.CreateTopic("snapshots", log.Config{Compact: true, KeyIndex: true})
	if err != nil {
		return streams{}, err
	}
	return streams{topic, snapshots.Partitions()[0]}, nil
}

// load returns an account as it is now: its snapshot, and the events since.
func (s streams) load(name string) (account, error) {
	key := []byte(name)
	a, err := s.loadSnapshot(key)
	if err != nil {
		return account{}, err
	}
	replayed := 0
	for rec, err := range s.topic.PartitionFor(key).RecordsByKey(key, a.Offset+1) {
		if err != nil {
			return account{}, err
		}
		e, err := decodeEvent(rec)
		if err != nil {
			return account{}, err
		}
		a = account{Version: e.Version, Balance: a.Balance + e.Amount, Offset: rec.Offset}
		replayed++
	}
	if replayed >= snapshotEvery {
		s.saveSnapshot(key, a)
	}
	return a, nil
}

// append numbers the events and adds all of them to a stream that is still as it was
// loaded. Otherwise it adds none, and the error matches log.ErrConflict.
func (s streams) append(name string, loaded account, events ...event) error {
	key := []byte(name)
	recs := make([]log.Record, len(events))
	for i, e := range events {
		e.Version = loaded.Version + 1 + i
		value, err := json.Marshal(e)
		if err != nil {
			return err
		}
		recs[i] = log.Record{Key: key, Value: value}
	}
	_, err := s.topic.PartitionFor(key).AppendIfLatest(key, loaded.Offset, recs...)
	return err
}

// update appends what decide makes of an account. If another writer gets there first,
// it asks decide again, so no decision rests on a stale history.
func (s streams) update(name string, decide func(account) ([]event, error)) error {
	for {
		a, err := s.load(name)
		if err != nil {
			return err
		}
		events, err := decide(a)
		if err != nil {
			return err
		}
		if err := s.append(name, a, events...); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

// subscribe calls handle with each event that follows those in a loaded account, stored
// or yet to come, until handle returns false or ctx ends.
func (s streams) subscribe(ctx context.Context, name string, after account, handle func(event) bool) error {
	key := []byte(name)
	for rec, err := range s.topic.PartitionFor(key).FollowKey(ctx, key, after.Offset+1) {
		if err != nil {
			return err
		}
		e, err := decodeEvent(rec)
		if err != nil || !handle(e) {
			return err
		}
	}
	return nil
}

func decodeEvent(rec log.Record) (event, error) {
	var e event
	if err := json.Unmarshal(rec.Value, &e); err != nil {
		return event{}, fmt.Errorf("event at offset %d: %w", rec.Offset, err)
	}
	return e, nil
}
