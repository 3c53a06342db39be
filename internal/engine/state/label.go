package state

import (
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment/batch"
)

// Label is what Kafka's clients need to know of a progress besides its offset. It is stored
// in one record with the progress, and any other change to that drops it.
type Label struct {
	// Uncommitted says that the offset only holds retention back, and that a client is
	// to begin where its own policy says.
	Uncommitted bool

	// Metadata is what a client has committed with the offset.
	Metadata string
}

// Position is a group's committed offset in a partition, with its label.
type Position struct {
	Offset int64
	Label
}

// Position returns a group's position in a partition, which is zero if it has no progress there.
func (t *Table) Position(group string, id sidefile.Identity) Position {
	e, _ := t.entry(place{group, id})
	return Position{e.offset, e.label}
}

// ForgetUncommitted removes a group's progress in a topic, if all of that is labelled Uncommitted.
func (k *Keeper) ForgetUncommitted(group string, topic [16]byte) (err error) {
	k.rounds.WithTurn(func(txn.Turn) {
		var recs []batch.Record
		err = k.View(func(t *Table) { recs = t.uncommittedRemovals(group, topic) })
		if err == nil {
			err = k.stored.write(recs)
		}
	})
	return err
}

func (t *Table) uncommittedRemovals(group string, topic [16]byte) (recs []batch.Record) {
	for id, e := range t.topics[topic][group] {
		if !e.label.Uncommitted {
			return nil
		}
		recs = append(recs, batch.Record{Key: place{group, sidefile.Identity{Topic: topic, Partition: id}}.key()})
	}
	return recs
}

// setRecord returns the record of a move by Set, and whether it changes anything.
func (s *storedTable) setRecord(m Move) (rec batch.Record, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, exists := s.table.entry(m.Claim.place)
	progress := m.Progress
	if progress.Offset >= stored.offset {
		progress = progress.Merge(stored.progress())
	}
	changed = !exists || progress.Offset != stored.offset || m.Label != stored.label
	return labelledRecord(m.Claim.place, progress, m.Label), changed
}

// labelledRecord replaces what is stored. Without a label it is a progressRecord.
func labelledRecord(at place, p Progress, label Label) batch.Record {
	if label == (Label{}) {
		return progressRecord(at, p)
	}
	numbers := []int64{0, int64(len(label.Metadata))}
	if label.Uncommitted {
		numbers[0] = 1
	}
	numbers = slices.Concat(appendBytes(numbers, []byte(label.Metadata)), progressNumbers(p))
	rec := batch.Record{Key: at.key(), Value: pack(numbers)}
	rec.Key[0] = labelKind
	return rec
}

func (t *Table) applyLabelled(at place, numbers []int64) error {
	if len(numbers) < 2 || numbers[0] != 0 && numbers[0] != 1 || numbers[1] < 0 || numbers[1] > int64(len(numbers)-2) {
		return errMalformed
	}
	progressAt := 2 + numbers[1]
	metadata, err := parseBytes(numbers[2:progressAt])
	if err != nil {
		return err
	}
	p, err := parseProgress(numbers[progressAt:])
	if err != nil {
		return err
	}
	t.replace(at, p)
	e := t.ensure(at)
	t.bytes -= storedBytes(at, e)
	e.label = Label{Uncommitted: numbers[0] == 1, Metadata: string(metadata)}
	t.bytes += storedBytes(at, e)
	return nil
}
