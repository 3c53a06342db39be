package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/furrow/furrow/log"
)

// event is something that happened to an account.
type event struct {
	Version int    `json:"version"` // its place in the account's stream, from 1
	Type    string `json:"type"`
	Amount  int64  `json:"amount"` // what it adds to the balance
}

// streams keeps each stream as the records with one key. A stream's version is the
// number of its events. It is safe for concurrent use.
type streams struct{ topic *log.Topic }

func openStreams(store *log.Store) (streams, error) {
	topic, err := store.EnsureTopic("events", log.Config{KeyIndex: true, NeverDrop: true})
	return streams{topic}, err
}

// load returns a stream's events, oldest first.
func (s streams) load(stream string) ([]event, error) {
	key := []byte(stream)
	var events []event
	for rec, err := range s.topic.PartitionFor(key).History(key) {
		if err != nil {
			return nil, err
		}
		e, err := decodeEvent(rec)
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	slices.Reverse(events)
	return events, nil
}

// append numbers the events and adds all of them to a stream that is at the expected
// version. At any other it adds none, and the error matches log.ErrConflict.
func (s streams) append(stream string, expected int, events ...event) error {
	key := []byte(stream)
	p := s.topic.PartitionFor(key)

	var last event
	rec, err := p.Latest(key)
	if err == nil {
		last, err = decodeEvent(rec)
	}
	if err != nil && !errors.Is(err, log.ErrNotFound) {
		return err
	}
	if last.Version != expected {
		return fmt.Errorf("%w: stream %q is at version %d, not %d", log.ErrConflict, stream, last.Version, expected)
	}

	recs := make([]log.Record, len(events))
	for i, e := range events {
		e.Version = expected + 1 + i
		value, err := json.Marshal(e)
		if err != nil {
			return err
		}
		recs[i] = log.Record{Key: key, Value: value}
	}
	// This catches a writer that has come in since Latest.
	_, err = p.AppendIfLatest(key, rec.Offset, recs...)
	return err
}

// update appends what decide makes of a stream's events. If another writer gets there
// first, it asks decide again, so no decision rests on a stale history.
func (s streams) update(stream string, decide func(history []event) ([]event, error)) error {
	for {
		history, err := s.load(stream)
		if err != nil {
			return err
		}
		events, err := decide(history)
		if err != nil {
			return err
		}
		if err := s.append(stream, len(history), events...); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

func decodeEvent(rec log.Record) (event, error) {
	var e event
	if err := json.Unmarshal(rec.Value, &e); err != nil {
		return event{}, fmt.Errorf("event at offset %d: %w", rec.Offset, err)
	}
	return e, nil
}
