// Package eventsourcing makes a Furrow store the event store and the snapshot store of
// github.com/hallgren/eventsourcing. It is an example to copy, in a module of its own.
//
//	go test -C examples/eventsourcing
package eventsourcing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/hallgren/eventsourcing/core"

	"github.com/furrow/furrow/log"
)

// Events is a [core.EventStore]. All events are in one partition, and an event's global
// version is its offset plus one. It is safe for concurrent use.
type Events struct{ log *log.Partition }

// NewEvents keeps events in a topic, which it creates if need be.
func NewEvents(store *log.Store, topic string) (*Events, error) {
	p, err := onePartition(store, topic, log.Config{KeyIndex: true, NeverDrop: true})
	if err != nil {
		return nil, err
	}
	return &Events{p}, nil
}

func onePartition(store *log.Store, name string, cfg log.Config) (*log.Partition, error) {
	topic, err := store.CreateTopic(name, cfg)
	if err != nil {
		return nil, err
	}
	if count := len(topic.Partitions()); count != 1 {
		return nil, fmt.Errorf("topic %q has %d partitions, and one order takes one", name, count)
	}
	return topic.Partitions()[0], nil
}

// keyOf quotes the type, so that no two aggregates share a key.
func keyOf(aggregateType, id string) []byte { return fmt.Appendf(nil, "%q%s", aggregateType, id) }

// Save stores the next events of one aggregate, all or none, and sets their global
// versions. If they do not follow its last event, the error is [core.ErrConcurrency].
func (s *Events) Save(events []core.Event) error {
	if len(events) == 0 {
		return nil
	}
	head := events[0]
	key := keyOf(head.AggregateType, head.AggregateID)
	var last core.Event
	latest, err := s.log.Latest(key)
	if err == nil {
		last, err = decode(latest)
	}
	if err != nil && !errors.Is(err, log.ErrNotFound) {
		return err
	}
	recs := make([]log.Record, len(events))
	for i, e := range events {
		if e.AggregateType != head.AggregateType || e.AggregateID != head.AggregateID {
			return fmt.Errorf("event %d is of another aggregate than the first", i)
		}
		if e.Version != last.Version+core.Version(i+1) {
			return core.ErrConcurrency
		}
		value, err := json.Marshal(e)
		if err != nil {
			return err
		}
		recs[i] = log.Record{Key: key, Value: value}
	}
	first, err := s.log.AppendIfLatest(key, latest.Offset, recs...)
	if errors.Is(err, log.ErrConflict) {
		return core.ErrConcurrency
	} else if err != nil {
		return err
	}
	for i := range events {
		events[i].GlobalVersion = core.Version(first) + core.Version(i+1)
	}
	return nil
}

// Get returns an aggregate's events after a version. It reads those before it too.
func (s *Events) Get(ctx context.Context, id, aggregateType string, after core.Version) (core.Iterator, error) {
	return pull(func(yield func(core.Event, error) bool) {
		for e, err := range decodeAll(s.log.RecordsByKey(keyOf(aggregateType, id), log.Oldest)) {
			err = errors.Join(err, ctx.Err())
			if err == nil && e.Version <= after {
				continue
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}), nil
}

// All returns a fetcher of the events after a global version, for one projection. Each
// call goes on after the last event that the one before has handed out.
func (s *Events) All(after core.Version) core.Fetcher {
	return func() (core.Iterator, error) {
		return pull(func(yield func(core.Event, error) bool) {
			for e, err := range decodeAll(s.log.Records(int64(after))) {
				after = max(after, e.GlobalVersion)
				if !yield(e, err) || err != nil {
					return
				}
			}
		}), nil
	}
}

func decode(rec log.Record) (core.Event, error) {
	var e core.Event
	if err := json.Unmarshal(rec.Value, &e); err != nil {
		return core.Event{}, fmt.Errorf("event at offset %d: %w", rec.Offset, err)
	}
	e.GlobalVersion = core.Version(rec.Offset + 1)
	return e, nil
}

func decodeAll(recs iter.Seq2[log.Record, error]) iter.Seq2[core.Event, error] {
	return func(yield func(core.Event, error) bool) {
		for rec, err := range recs {
			var e core.Event
			if err == nil {
				e, err = decode(rec)
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// iterator is a [core.Iterator] over a sequence.
type iterator struct {
	next  func() (core.Event, error, bool)
	stop  func()
	event core.Event
	err   error
}

func pull(events iter.Seq2[core.Event, error]) *iterator {
	next, stop := iter.Pull2(events)
	return &iterator{next: next, stop: stop}
}

func (it *iterator) Next() (ok bool) {
	it.event, it.err, ok = it.next()
	return ok
}

func (it *iterator) Value() (core.Event, error) { return it.event, it.err }

func (it *iterator) Close() { it.stop() }
