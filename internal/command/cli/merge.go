package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

// rank orders the next records of different partitions. The records of one
// append share a time, and the offset then deals keyless ones back into order.
type rank struct {
	time      time.Time
	offset    int64
	partition int
}

func (a rank) compare(b rank) int {
	return cmp.Or(a.time.Compare(b.time), cmp.Compare(a.offset, b.offset), cmp.Compare(a.partition, b.partition))
}

// mergeByTime visits the records before each cursor's end, always the earliest
// of the partitions' next ones.
func mergeByTime(ctx context.Context, cursors []*cursor, visit func(partition int, rec *log.Record) error) error {
	latestFirst := func(a, b *cursor) int { return b.rank().compare(a.rank()) }
	var queue []*cursor // sorted, so that the next to visit is the cheap one to remove
	enqueue := func(c *cursor) error {
		more, err := c.fill(ctx)
		if more {
			i := len(queue)
			if i > 0 && latestFirst(queue[i-1], c) > 0 {
				i, _ = slices.BinarySearchFunc(queue, c, latestFirst)
			}
			queue = slices.Insert(queue, i, c)
		}
		return err
	}

	for _, c := range cursors {
		if err := enqueue(c); err != nil {
			return err
		}
	}
	for len(queue) > 0 {
		c := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		if err := visit(c.partition.ID(), &c.unread[0]); err != nil {
			return err
		}
		c.unread = c.unread[1:]
		if err := enqueue(c); err != nil {
			return err
		}
	}
	return nil
}
