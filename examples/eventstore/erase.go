package main

import (
	"context"

	"github.com/furrow/furrow/log"
)

// erase removes all that the store holds of an account, which must be out of use by
// then. After an error or a crash, call it again.
func erase(ctx context.Context, events streams, table balances, name string) error {
	// Or else an event that is on its way to the table would put the row back.
	if err := table.catchUp(ctx, events); err != nil {
		return err
	}
	key := []byte(name)
	for _, p := range []*log.Partition{events.topic.PartitionFor(key), events.snapshots, table.table} {
		if _, err := p.Erase(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
