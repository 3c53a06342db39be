package schedule

import (
	"errors"
	"time"

	"github.com/furrow/furrow/log"
)

// spareGroup exists only during updateInSpareRoom, or after a crash in it.
const spareGroup = topicName + ".full"

// updateInSpareRoom is Update for a store that refuses appends. The store keeps room for
// transactions that consume a record, so this one consumes the log's last, for a group made
// for the purpose. The error is ErrConflict if another call is at it.
func updateInSpareRoom(store *log.Store, p *log.Partition, fn func(*log.Tx) error) error {
	group, err := store.Group(spareGroup)
	if err != nil {
		return err
	}
	// At the start, where a claim would put it, the group would keep the whole log from shrinking.
	start, end := p.Bounds()
	err = group.Reset(p, max(start, end-1))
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
		return tx.Consume(claims[0], log.OffsetRange{First: end - 1, Next: end})
	})
}

// deleteSpareGroup reports no failure, because cleaning tries again.
func deleteSpareGroup(store *log.Store) { _ = store.DeleteGroup(spareGroup) }
