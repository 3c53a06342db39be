package consumer

import (
	"errors"
	"fmt"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// The headers that follow a dead letter's own. Numbers are in decimal.
const (
	HeaderTopic     = "furrow.topic"
	HeaderPartition = "furrow.partition"
	HeaderOffset    = "furrow.offset"
	HeaderAttempts  = "furrow.attempts"
	HeaderError     = "furrow.error" // the last attempt's, shortened to 1 KiB
)

// writeDeadLetter stores a task's dead letter durably. Within one store, the same
// transaction finishes the task.
func writeDeadLetter(topic *log.Topic, t *task, failure *HandlerError) error {
	rec := deadLetter(*t.record, failure, batch.MaxSize)
	p := topic.PartitionFor(rec.Key)
	if p == nil {
		return fmt.Errorf("%w: its partition count is unknown", log.ErrInvalid)
	}
	l, ok := t.read.stream.lease.(*lease)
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
	return topic.Store().Update(func(tx *log.Tx) error {
		if err := tx.AppendUnlimited(p, rec); err != nil || !sameStore {
			return err
		}
		return tx.Consume(l.claim, t.span())
	})
}
