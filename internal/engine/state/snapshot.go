package state

import (
	"errors"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// snapshotIfDue keeps the state's partition within a few times the size of the table.
// The committer does this itself, so no amount of other work can delay it. It needs
// rounds write-locked.
func (k *Keeper) snapshotIfDue() {
	var log *partition.Partition
	var live int64
	if k.Look(func(t *Table) { log, live = k.log, t.bytes }) != nil || log == nil {
		return
	}
	k.space.ExpectState(live)
	if log.Appended()-k.snapshotAt <= k.space.StateSlack()+2*live {
		return
	}
	began := log.Appended()
	err := k.snapshot(log)
	log.ReportUpkeep(err)
	if err == nil {
		k.snapshotAt = began
	} else if errors.Is(err, logerr.ErrFailed) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.trouble = err
		k.wake()
	}
}

// snapshot writes the table to a new segment, and deletes the older ones. Each record
// repeats what is stored, so a crash at any step leaves the same table.
func (k *Keeper) snapshot(log *partition.Partition) error {
	const batchBytes = 1 << 20
	var recs []batch.Record
	if err := k.Look(func(t *Table) { recs = t.records() }); err != nil {
		return err
	}
	first, err := log.Roll()
	for len(recs) > 0 && err == nil {
		n := 0
		for size := 0; n < len(recs) && size < batchBytes; n++ {
			size += len(recs[n].Key) + len(recs[n].Value)
		}
		_, err = log.Append(partition.Condition{}, recs[:n])
		recs = recs[n:]
	}
	if err != nil {
		return err
	}
	return log.TruncateBefore(first)
}

// records returns the fewest records that make the table.
func (t *Table) records() []batch.Record {
	var recs []batch.Record
	for _, at := range t.places(func(place) bool { return true }) {
		p, _ := t.Progress(at.group, at.Identity)
		recs = append(recs, progressRecord(at, p))
	}
	for _, ids := range t.decisions {
		if len(ids) > 0 {
			recs = append(recs, decisionRecord(ids))
		}
	}
	return recs
}

// storedBytes estimates the size of an entry's record.
func storedBytes(at place, p Progress) int64 {
	return int64(40 + len(at.group) + 4*len(p.Finished) + 11*len(p.Retries))
}
