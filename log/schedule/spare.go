package schedule

import (
	"errors"
	"time"

	"github.com/furrow/furrow/log"
)

// spareGroup exists only during updateInSpareRoom, or after a crash in it.
const spareGroup = topicName + ".full"

// updateInSpareRoom is Update for a store that refuses appends. The store keeps room for
// transactions that consume a record, so this one consumes one of the log's, for a group made
// for the purpose. The error is ErrConflict if another call is at it, or retention is.
func updateInSpareRoom(store *log.Store, p *log.Partition, fn func(*log.Tx) error) error {
	group, err := store.Group(spareGroup)
	if err != nil {
		return err
	}
	offset, err := spareOffset(store, p)
	if err != nil {
		return err
	}
	// At the start, where a claim would put it, the group would keep the whole log from shrinking.
	start, _ := p.Bounds()
	err = group.Reset(p, max(start, offset))
	if errors.Is(err, log.ErrOutOfRange) { // retention has just taken the record
		return log.ErrConflict
	}
	var claims []*log.Claim
	if err == nil {
		claims, err = group.Claim(p)
	}
	if errors.Is(err, log.ErrConflict) {
		time.Sleep(time.Millisecond)
	}
	if err != nil {
		return err
	}
	defer deleteSpareGroup(store)
	defer claims[0].Release()
	return store.Update(func(tx *log.Tx) error {
		if err := fn(tx); err != nil {
			return err
		}
		return tx.Consume(claims[0], log.OffsetRange{First: offset, Next: offset + 1})
	})
}

// spareOffset returns the record to consume. Under a cap that is the last, which leaves the room
// for the oldest segment to cleaning. A full disk has no other room, so without a cap it is the
// first that the schedule still needs.
func spareOffset(store *log.Store, p *log.Partition) (int64, error) {
	start, end := p.Bounds()
	if store.Options().MaxBytes > 0 {
		return end - 1, nil
	}
	group, err := store.Group(topicName)
	if err != nil {
		return 0, err
	}
	done, err := group.Progress(p)
	if err != nil && !errors.Is(err, log.ErrNotFound) {
		return 0, err
	}
	return min(max(start, done.Offset), end-1), nil
}

// deleteSpareGroup reports no failure, because cleaning tries again.
func deleteSpareGroup(store *log.Store) { _ = store.DeleteGroup(spareGroup) }
