package log

import (
	"fmt"
)

// AddPartitions adds n empty partitions, durably. Appends and reads go on
// meanwhile. After a crash the topic has all of them or none.
//
// Keys move: [Topic.Append] routes by the partition count, so most keys go to
// another partition from now on, while their old records stay where they are.
// A key's records are then no longer in one order, and compaction and lookups by
// key, which work within a partition, no longer see all of them. Nothing takes
// partitions away again, and the old count in [Store.EnsureTopic] is [ErrConflict].
//
// In particular [Partition.AppendIfLatest] takes a key that has moved for a new one. So
// adding to a topic that has records and [Config.KeyIndex] logs a warning.
//
// After an error the partitions may yet appear when the store is next opened.
// Until then, calling AddPartitions with the same n retries, and adds no more.
// A topic whose count is unknown is [ErrInvalid].
func (t *Topic) AddPartitions(n int) error {
	err := t.store.inner.Topics.AddPartitions(t.inner, n)
	if err != nil {
		return fmt.Errorf("topic %q: %w", t.Name(), err)
	}
	return nil
}
