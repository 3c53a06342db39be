package main

import (
	"errors"
	"strconv"

	"github.com/furrow/furrow/log"
)

// stableStore is a raft.StableStore, for the term and the vote, on a compacted topic.
// A key that was never set is empty or zero. It is safe for concurrent use.
type stableStore struct{ p *log.Partition }

func openStableStore(store *log.Store) (stableStore, error) {
	// Compaction waits for a segment to fill, and Latest scans what it has left.
	topic, err := store.EnsureTopic("raft-stable", log.Config{Compact: true, NeverDrop: true, SegmentBytes: 64 << 10})
	if err != nil {
		return stableStore{}, err
	}
	return stableStore{topic.Partitions()[0]}, nil
}

func (s stableStore) Set(key, value []byte) error {
	_, err := s.p.Append(log.Record{Key: key, Value: value})
	return err
}

func (s stableStore) Get(key []byte) ([]byte, error) {
	rec, err := s.p.Latest(key)
	if errors.Is(err, log.ErrNotFound) {
		return nil, nil
	}
	return rec.Value, err
}

func (s stableStore) SetUint64(key []byte, value uint64) error {
	return s.Set(key, strconv.AppendUint(nil, value, 10))
}

func (s stableStore) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if value == nil || err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(value), 10, 64)
}
