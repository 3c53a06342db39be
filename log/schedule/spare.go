package schedule

import (
	"errors"
	"time"

	"github.com/furrow/furrow/log"
)

// spareGroup exists only during updateInSpareRoom, or after a crash in it.
const spareGroup = topicName + ".full"

// updateInSpareRoom is Update for a store that refuses appends. The store keeps room for
// transactions that consume a record, so this one consumes the log's last. That leaves the room
// for the oldest segment to cleaning, but a full disk has no other. The error is ErrConflict if
// another call is at it, or retention is.
func updateInSpareRoom(store *log.Store, p *log.Partition, fn func(*log.Tx) error) error {
	if store.Options().MaxBytes == 0 {
		return updateInLastRoom(store, p, fn)
	}
	_, end := p.Bounds()
	return updateConsuming(store, p, end-1, fn)
}

// updateInLastRoom is updateInSpareRoom in the room for the oldest segment. It consumes the first
// record that the schedule still needs.
func updateInLastRoom(store *log.Store, p *log.Partition, fn func(*log.Tx) error) error {
	group, err := store.Group(topicName)
	if err != nil {
		return err
	}
	done, err := group.Progress(p)
	if err != nil && !errors.Is(err, log.ErrNotFound) {
		return err
	}
	start, end := p.Bounds()
	return updateConsuming(store, p, min(max(start, done.Offset), end-1), fn)
}

// updateConsuming is an Update that also consumes a record, for a group made for the purpose.
func updateConsuming(store *log.Store, p *log.Partition, offset int64, fn func(*log.Tx) error) error {
	group, err := store.Group(spareGroup)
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

// deleteSpareGroup reports no failure, because cleaning tries again.
func deleteSpareGroup(store *log.Store) { _ = store.DeleteGroup(spareGroup) }
