package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/furrow/furrow/log"
)

// logStore is a raft.LogStore on one partition, in which an entry's index is its offset.
// Every change is on disk when it returns. It is safe for concurrent use.
type logStore struct {
	// mu keeps the bounds still between a writer's look at them and its change: Raft
	// deletes old entries from another goroutine than the one that appends.
	mu sync.Mutex
	p  *log.Partition
}

var (
	_ raft.LogStore          = (*logStore)(nil)
	_ raft.MonotonicLogStore = (*logStore)(nil)
)

func openLogStore(store *log.Store) (*logStore, error) {
	topic, err := store.EnsureTopic("raft-log", log.Config{
		NeverDrop:      true,
		SegmentBytes:   16 << 20,  // deleting a suffix copies up to a segment
		MaxAppendBytes: 256 << 20, // Raft limits a batch by its entries, not its bytes
	})
	if err != nil {
		return nil, err
	}
	return &logStore{p: topic.Partitions()[0]}, nil
}

// IsMonotonic makes Raft empty the log after it installs a snapshot, and leave no gap.
func (s *logStore) IsMonotonic() bool { return true }

// span returns the first and the last index, or zeros for an empty log.
func (s *logStore) span() (first, last uint64) {
	start, end := s.p.Bounds()
	if start == end {
		return 0, 0
	}
	return uint64(start), uint64(end - 1)
}

func (s *logStore) FirstIndex() (uint64, error) {
	first, _ := s.span()
	return first, nil
}

func (s *logStore) LastIndex() (uint64, error) {
	_, last := s.span()
	return last, nil
}

func (s *logStore) GetLog(index uint64, entry *raft.Log) error {
	if index > math.MaxInt64 {
		return raft.ErrLogNotFound
	}
	rec, err := s.p.Get(int64(index))
	if errors.Is(err, log.ErrOutOfRange) {
		return raft.ErrLogNotFound // which Raft compares with ==
	} else if err != nil {
		return err
	}
	*entry, err = decodeEntry(rec)
	return err
}

func (s *logStore) StoreLog(entry *raft.Log) error {
	return s.StoreLogs([]*raft.Log{entry})
}

// StoreLogs stores all of the entries or none. They must follow the last one, but an
// empty log can start at any index.
func (s *logStore) StoreLogs(entries []*raft.Log) error {
	if len(entries) == 0 {
		return nil
	}
	first := entries[0].Index
	recs := make([]log.Record, len(entries))
	for i, entry := range entries {
		if entry.Index != first+uint64(i) || entry.Index == 0 || entry.Index > math.MaxInt64 {
			return fmt.Errorf("%w: index %d as entry %d of a batch", log.ErrInvalid, entry.Index, i)
		}
		var err error
		recs[i], err = encodeEntry(entry)
		if err != nil {
			return err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if start, end := s.p.Bounds(); start == end && end != int64(first) {
		if err := s.p.Reset(int64(first)); err != nil {
			return err
		}
	}
	return s.p.AppendAt(int64(first), recs...)
}

// DeleteRange deletes the entries from one index to another, both included. Raft
// deletes a prefix that a snapshot covers, or a suffix that a new leader overrules.
func (s *logStore) DeleteRange(from, to uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, last := s.span()
	from, to = max(from, first), min(to, last)
	switch {
	case last == 0 || from > to:
		return nil
	case from == first:
		return s.p.TruncateBefore(int64(to) + 1)
	case to == last:
		return s.p.TruncateAfter(int64(from) - 1)
	}
	return fmt.Errorf("%w: deleting %d to %d would leave a gap in %d to %d", log.ErrInvalid, from, to, first, last)
}

// encodeEntry puts Data in the value, Extensions in a header, and the rest in the key:
// the term, the type, and AppendedAt, which is finer than a record's time.
func encodeEntry(entry *raft.Log) (log.Record, error) {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, 24), entry.Term)
	key, err := entry.AppendedAt.UTC().AppendBinary(append(key, byte(entry.Type)))
	rec := log.Record{Key: key, Value: entry.Data}
	if entry.Extensions != nil {
		rec.Headers = []log.Header{{Key: "extensions", Value: entry.Extensions}}
	}
	return rec, err
}

func decodeEntry(rec log.Record) (raft.Log, error) {
	entry := raft.Log{Index: uint64(rec.Offset), Data: rec.Value}
	if len(rec.Key) < 9 || entry.AppendedAt.UnmarshalBinary(rec.Key[9:]) != nil {
		return raft.Log{}, fmt.Errorf("the record at offset %d is not a Raft entry", rec.Offset)
	}
	entry.Term, entry.Type = binary.BigEndian.Uint64(rec.Key), raft.LogType(rec.Key[8])
	if len(rec.Headers) > 0 {
		entry.Extensions = rec.Headers[0].Value
	}
	return entry, nil
}
