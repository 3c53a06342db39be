package consumer

import (
	"fmt"

	"github.com/furrow/furrow/log"
)

// Message is a record with its origin. Its bytes may be kept, but not changed,
// since a retry or a dead letter uses them again.
type Message struct {
	log.Record
	Topic     string
	Partition int
	Attempt   int // from 1

	// Worker is below [Options.Workers]. Calls with the same Worker never
	// overlap, so it can index state that has no lock.
	Worker int

	claim *log.Claim // nil unless it came from a Member
	span  log.OffsetRange
}

// Commit makes finishing m part of a transaction on the member's store, so that
// the transaction's appends happen exactly once. From then on the record is
// finished, whatever the handler returns, and a second transaction that commits
// it fails with [log.ErrConflict].
//
// A message that did not come from a [Member] is [log.ErrInvalid].
func (m Message) Commit(tx *log.Tx) error {
	if m.claim == nil {
		return fmt.Errorf("%s-%d, offset %d: %w: only a Member's messages can be committed in a transaction",
			m.Topic, m.Partition, m.Offset, log.ErrInvalid)
	}
	if tx == nil {
		return fmt.Errorf("%s-%d, offset %d: %w: the transaction is nil", m.Topic, m.Partition, m.Offset, log.ErrInvalid)
	}
	return tx.Consume(m.claim, m.span)
}

// Batch is messages that are handled together. They may be from several
// partitions, and those of one partition are in the order of their offsets.
type Batch []Message

// Commit is [Message.Commit] for every message.
func (b Batch) Commit(tx *log.Tx) error {
	// They are not joined into ranges: a conflict is found by a range's last
	// offset, and any one of them may have been committed already.
	for i := range b {
		if err := b[i].Commit(tx); err != nil {
			return err
		}
	}
	return nil
}
