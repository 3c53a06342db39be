package state

import (
	"errors"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// snapshotIfDue keeps the state's partition within a few times the size of the table.
// The committer does this itself, so no amount of other work can delay it.
func (s *storedTable) snapshotIfDue(txn.Turn) {
	var log *partition.Writable
	var live int64
	if s.view(func(t *Table) { log, live = s.log, t.bytes }) != nil || log == nil {
		return
	}
	s.space.ExpectState(live)
	_, appended := log.Writer.CountAppends()
	if appended-s.snapshotAt <= s.space.StateSlack()+2*live {
		return
	}
	err := s.snapshot(log)
	if err == nil {
		s.snapshotAt = appended
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.snapshotErr == nil {
		log.Dir().Logger.Warn("cannot shorten the log of groups' progress; will keep trying", "partition", log.String(), "error", err)
	}
	s.snapshotErr = err
	if errors.Is(err, logerr.ErrFailed) {
		s.unusable = err
		s.watchers.wakeAll()
	}
}

// snapshot writes the table to a new segment, and deletes the older ones. Each record
// repeats what is stored, so a crash at any step leaves the same table.
func (s *storedTable) snapshot(log *partition.Writable) error {
	const batchBytes = 1 << 20
	var recs []batch.Record
	if err := s.view(func(t *Table) { recs = t.records() }); err != nil {
		return err
	}
	first, err := log.Writer.Roll()
	for len(recs) > 0 && err == nil {
		n := 0
		for size := 0; n < len(recs) && size < batchBytes; n++ {
			size += len(recs[n].Key) + len(recs[n].Value)
		}
		_, err = log.Append(writer.Condition{}, recs[:n])
		recs = recs[n:]
	}
	if err != nil {
		return err
	}
	return log.Cleaner.TruncateBefore(first)
}

// records returns the fewest records that make the table.
func (t *Table) records() []batch.Record {
	var recs []batch.Record
	for at, e := range t.all {
		recs = append(recs, labelledRecord(at, e.progress(), e.label))
		if len(e.note) > 0 {
			recs = append(recs, noteRecord(at, e.note))
		}
	}
	for group := range t.paused {
		recs = append(recs, pauseRecord(group, true))
	}
	for _, ids := range t.decisions {
		if len(ids) > 0 {
			recs = append(recs, decisionRecord(ids))
		}
	}
	return recs
}

// storedBytes estimates the size of an entry's record.
func storedBytes(at place, e *entry) int64 {
	return int64(40 + len(at.group) + 4*e.finished.count + 11*e.retries.count + 2*len(e.note) + 2*len(e.label.Metadata))
}
