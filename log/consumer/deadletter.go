package consumer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/furrow/furrow/log"
)

// The headers that follow a dead letter's own. Numbers are in decimal.
const (
	HeaderTopic     = "furrow.topic"
	HeaderPartition = "furrow.partition"
	HeaderOffset    = "furrow.offset"
	HeaderAttempts  = "furrow.attempts"
	HeaderError     = "furrow.error" // the last attempt's, cut to 1 KiB
)

const mostErrorBytes = 1 << 10

func deadLetter(rec log.Record, failure *HandlerError) log.Record {
	cause := failure.Err.Error()
	if len(cause) > mostErrorBytes {
		cause = strings.ToValidUTF8(cause[:mostErrorBytes], "")
	}
	rec.Headers = append(slices.Clip(rec.Headers),
		log.Header{Key: HeaderTopic, Value: []byte(failure.Topic)},
		log.Header{Key: HeaderPartition, Value: []byte(strconv.Itoa(failure.Partition))},
		log.Header{Key: HeaderOffset, Value: strconv.AppendInt(nil, failure.Offset, 10)},
		log.Header{Key: HeaderAttempts, Value: []byte(strconv.Itoa(failure.Attempt))},
		log.Header{Key: HeaderError, Value: []byte(cause)},
	)
	if rec.Time.IsZero() {
		rec.Time = log.NoTime
	}
	return rec
}

// bury stores a task's dead letter durably. Within one store, the same
// transaction finishes the task.
func bury(topic *log.Topic, t *task, failure *HandlerError) error {
	letter := deadLetter(*t.record, failure)
	p := topic.PartitionFor(letter.Key)
	if p == nil {
		return fmt.Errorf("%w: its partition count is unknown", log.ErrInvalid)
	}
	if l, ok := t.read.stream.lease.(*lease); ok && l.member.sameStore(topic) {
		return l.member.store.Update(func(tx *log.Tx) error {
			if err := tx.Append(p, letter); err != nil {
				return err
			}
			return tx.Consume(l.claim, t.span())
		})
	}
	if _, err := p.Append(letter); err != nil {
		return err
	}
	return p.Sync()
}
