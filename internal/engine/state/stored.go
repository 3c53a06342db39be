package state

import (
	"cmp"
	"errors"
	"sync"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// storedTable is the table, and the state log that it is kept in. It is safe for concurrent
// use, but only one who has a turn, or keeps rounds away, may write.
type storedTable struct {
	space *space.Space

	// snapshotAt is what the log's count of appended bytes was, or would have been,
	// at its oldest batch. A turn guards it.
	snapshotAt int64

	mu          sync.Mutex // guards the rest
	log         *partition.Writable
	table       *Table
	watchers    watchers
	snapshotErr error // why the last snapshot failed
	unusable    error // why the state cannot be used
}

func (s *storedTable) attach(log *partition.Writable) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = log
}

// load reads the table from the log, if there is one. After a failure it is unusable.
func (s *storedTable) load(txn.Turn) (*Table, error) {
	table, err := NewTable(), error(nil)
	if log := s.stateLog(); log != nil {
		s.snapshotAt = -log.Bytes()
		table, err = Read(log.View)
	}
	s.mu.Lock()
	s.unusable = err
	if err == nil {
		s.table = table
	}
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	s.space.ExpectState(table.bytes)
	return table, nil
}

func (s *storedTable) close(txn.Turn) { s.refuse(logerr.ErrClosed) }

// refuse makes the state unusable.
func (s *storedTable) refuse(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unusable = why
	s.watchers.wakeAll()
}

func (s *storedTable) lastErr() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log == nil {
		return nil
	}
	return cmp.Or(s.log.LastErr(), s.snapshotErr)
}

// view calls read with the table, which it must not keep.
func (s *storedTable) view(read func(*Table)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unusable == nil {
		read(s.table)
	}
	return s.unusable
}

// withEntry calls read with what is stored for a place, even if the state is unusable.
func (s *storedTable) withEntry(at place, read func(stored *entry, exists bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	read(s.table.entry(at))
}

// isPaused reports whether a group is, even if the state is unusable.
func (s *storedTable) isPaused(group string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.table.IsPaused(group)
}

// clamp takes the chosen entries back to the ends of their partitions, and forgets those
// whose partitions have none.
func (s *storedTable) clamp(choose func(*Table) entries, endOf func(sidefile.Identity) (int64, bool)) error {
	var recs []batch.Record
	err := s.view(func(t *Table) {
		for at, e := range choose(t) {
			if end, ok := endOf(at.Identity); !ok {
				recs = append(recs, batch.Record{Key: at.key()})
			} else if e.reach() > end {
				recs = append(recs, progressRecord(at, e.progress().Below(end)))
			}
		}
	})
	if err != nil {
		return err
	}
	return s.write(recs)
}

// write makes records durable, all or none, and then takes them into the table.
func (s *storedTable) write(recs []batch.Record) error {
	if len(recs) == 0 {
		return nil
	}
	_, err := s.stateLog().Append(writer.Condition{}, recs)
	return s.written(recs, err)
}

var errSyncFirst = errors.New("the records cannot share a sync with those that they depend on")

// writeAfter is write with the same sync as some earlier appends. After errSyncFirst
// nothing has been written.
func (s *storedTable) writeAfter(turn txn.Turn, earlier []writer.Pending, recs []batch.Record) error {
	if len(earlier) == 0 {
		return s.write(recs)
	}
	if len(recs) == 0 {
		return errSyncFirst
	}
	taken, err := s.stateLog().Writer.AppendAfter(turn, earlier, recs)
	if !taken {
		return errSyncFirst
	}
	return s.written(recs, err)
}

func (s *storedTable) stateLog() *partition.Writable {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log
}

// written takes in the outcome of an append to the state log.
func (s *storedTable) written(recs []batch.Record, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(err, logerr.ErrFailed) {
		s.unusable = err // or else each later transaction would take its partitions down too
		s.watchers.wakeAll()
	}
	for i := 0; i < len(recs) && err == nil; i++ {
		err = s.table.Apply(recs[i])
		if at, ok := parsePlace(recs[i].Key); ok {
			s.watchers.wake(at)
		}
	}
	return err
}
