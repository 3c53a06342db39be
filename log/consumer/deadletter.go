package consumer

import (
	"fmt"

	"github.com/furrow/furrow/internal/letter"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// The headers that follow a dead letter's own. Numbers are in decimal.
const (
	HeaderTopic     = "furrow.topic"
	HeaderPartition = "furrow.partition"
	HeaderOffset    = "furrow.offset"
	HeaderAttempts  = "furrow.attempts"
	HeaderError     = "furrow.error" // the last attempt's, cut to 1 KiB
)

// bury stores a task's dead letter durably. Within one store, the same
// transaction finishes the task.
func bury(topic *log.Topic, t *task, failure *HandlerError) error {
	rec := deadLetter(*t.record, failure, batch.MaxSize)
	p := topic.PartitionFor(rec.Key)
	if p == nil {
		return fmt.Errorf("%w: its partition count is unknown", log.ErrInvalid)
	}
	var finish func(*log.Tx) error
	if l, ok := t.read.stream.lease.(*lease); ok && l.member.sameStore(topic) {
		finish = func(tx *log.Tx) error { return tx.Consume(l.claim, t.span()) }
	}
	return letter.Append(p, rec, finish)
}
