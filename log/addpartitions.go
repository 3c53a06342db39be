package log

import (
	"fmt"

	"github.com/furrow/furrow/internal/store/catalog"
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
// After an error the partitions may yet appear when the store is next opened.
// Until then, calling AddPartitions with the same n retries, and adds no more.
// A topic whose count is unknown is [ErrInvalid].
func (t *Topic) AddPartitions(n int) error {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if err := t.store.addPartitions(t, n); err != nil {
		return fmt.Errorf("topic %q: %w", t.name, err)
	}
	return nil
}

func (s *Store) addPartitions(t *Topic, n int) error {
	if err := s.writable(); err != nil {
		return err
	}
	old, _ := s.catalog.Find(t.name)
	count := t.Config().Partitions
	switch {
	case s.topics[t.name] != t:
		return ErrClosed
	case n < 1:
		return fmt.Errorf("%w: cannot add %d partitions", ErrInvalid, n)
	case count == 0:
		return fmt.Errorf("%w: only some of its partitions are here; give EnsureTopic their count", ErrInvalid)
	case n > catalog.MostPartitions-count:
		return limitError{fmt.Sprintf("%d partitions and %d more are over %d", count, n, catalog.MostPartitions), ErrTooLarge}
	case count+n < old.Partitions:
		return fmt.Errorf("%w: an earlier call that failed is still to add %d partitions", ErrConflict, old.Partitions-count)
	}
	entry := old
	entry.Partitions, entry.Held, entry.Creating, entry.Guessed = count+n, old.Existing(), true, false
	entry, err := s.place(entry, old.All())
	if err != nil {
		return err
	}
	if err := s.record(s.catalog.With(entry), s.replace); err != nil {
		return err
	}
	return s.create(entry)
}
