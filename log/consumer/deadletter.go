package consumer

import (
	"errors"
	"fmt"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// The headers that follow a dead letter's own, in this order. Numbers are in decimal. They
// take the place of any that the record has from an earlier failure.
const (
	HeaderTopic     = "furrow.topic"
	HeaderPartition = "furrow.partition"
	HeaderOffset    = "furrow.offset"
	HeaderAttempts  = "furrow.attempts"
	HeaderError     = "furrow.error"  // the last attempt's, shortened to 1 KiB
	HeaderFailed    = "furrow.failed" // when, in UTC, in the layout time.RFC3339Nano
	HeaderGroup     = "furrow.group"  // only if the record came through a [Member]
)

// HeaderRedriven marks a record that [Redrive] has moved back, if its letter named a group. Its
// value is that group, so the topic's other groups can pass over a record that they have had.
const HeaderRedriven = "furrow.redriven"

// writeDeadLetter stores a task's dead letter durably. Within one store, the same
// transaction finishes the task.
func writeDeadLetter(topic *log.Topic, t *task, failure *HandlerError) error {
	l, ok := t.read.stream.lease.(*lease)
	var group string
	if ok {
		group = l.member.coordinator.group.Name()
	}
	rec := deadLetter(*t.record, notesOn(failure, group, time.Now()), batch.MaxSize)
	p := topic.PartitionFor(rec.Key)
	if p == nil {
		return fmt.Errorf("%w: its partition count is unknown", log.ErrInvalid)
	}
	sameStore := ok && l.member.store == topic.Store()
	if !sameStore {
		// A plain append spares the topic a marker, so it is tried first.
		_, err := p.Append(rec)
		if err == nil {
			return p.Sync()
		}
		if !errors.Is(err, log.ErrTooLarge) {
			return err
		}
	}
	err := topic.Store().Update(func(tx *log.Tx) error {
		if err := tx.AppendUnlimited(p, rec); err != nil || !sameStore {
			return err
		}
		return tx.Consume(l.claim, t.span())
	})
	if errors.Is(err, log.ErrConflict) {
		return nil // the record has just been discarded, and needs no letter
	}
	return err
}
