package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/furrow/furrow/log"
)

// The merge holds one read of every partition at once, so many get small reads.
const (
	manyPartitions          = 64
	manyPartitionsReadBytes = 8 << 10
)

// cursor is consume's place in one partition.
type cursor struct {
	partition *log.Partition
	start     int64
	end       int64 // as it was at the outset, so that a busy writer cannot keep consume running
	reader    *log.Reader
	unread    []log.Record // valid until the reader's next call
}

// placeCursors returns a cursor in each partition to read, at the start that the flags ask for.
func placeCursors(ctx context.Context, topic *log.Topic, f *consumeFlags, damage *skipper) ([]*cursor, error) {
	partitions := topic.Partitions()
	if f.partition.given {
		p, err := findPartition(topic, int(f.partition.value))
		if err != nil {
			return nil, err
		}
		partitions = []*log.Partition{p}
	}
	if f.from.kind == fromOffset && len(partitions) > 1 {
		return nil, usageError{fmt.Errorf("--from %d needs --partition: topic %q has %d partitions, each with its own offsets",
			f.from.offset, topic.Name(), len(partitions))}
	}

	cursors := make([]*cursor, len(partitions))
	for i, p := range partitions {
		cursors[i] = &cursor{partition: p}
		if err := cursors[i].seek(f.from); err != nil {
			return nil, err
		}
	}
	opts := log.ReadOptions{Reuse: true, Uncommitted: f.uncommitted}
	if len(cursors) > manyPartitions {
		opts.MaxBytes = manyPartitionsReadBytes
	}
	if f.last.given {
		if f.skipDamage { // reported on the way forward
			opts.OnDamage = func(*log.CorruptError) bool { return true }
		}
		if err := seekLast(ctx, cursors, f.last.value, opts); err != nil {
			return nil, err
		}
	}
	if f.skipDamage {
		opts.OnDamage = damage.skip
	}
	for _, c := range cursors {
		c.reader = c.partition.NewReader(c.start, opts)
	}
	return cursors, nil
}

func (c *cursor) seek(from fromFlag) error {
	oldest, end := c.partition.Bounds()
	c.start, c.end = end, end
	switch from.kind {
	case fromNewest:
	case fromOldest:
		c.start = log.Oldest
	case fromOffset:
		if from.offset < oldest || from.offset > end {
			return fmt.Errorf("offset %d is out of range: partition %d starts at %d and ends at %d", from.offset, c.partition.ID(), oldest, end)
		}
		c.start = from.offset
	case fromTime:
		offset, err := c.partition.OffsetAt(from.time)
		if errors.Is(err, log.ErrNotFound) {
			return nil
		}
		c.start = offset
		return err
	}
	return nil
}

// fill reports whether unread starts with a record before the end.
func (c *cursor) fill(ctx context.Context) (bool, error) {
	if len(c.unread) == 0 {
		if ctx.Err() != nil {
			return false, errInterrupted
		}
		var err error
		if c.unread, err = c.reader.Poll(); err != nil {
			return false, err
		}
	}
	return len(c.unread) > 0 && c.unread[0].Offset < c.end, nil
}

func (c *cursor) rank() rank { return rank{c.unread[0].Time, c.unread[0].Offset, c.partition.ID()} }

// seekLast starts the cursors so that n records, or all there are, lie before
// their ends. It is mergeByTime run backward, and keeps no record, so n may be large.
func seekLast(ctx context.Context, cursors []*cursor, n int64, opts log.ReadOptions) error {
	type tail struct {
		*cursor
		next func() (log.Record, error, bool)
		rank rank // of the newest record not yet taken
	}
	var queue []tail // latest last
	enqueue := func(t tail) error {
		rec, err, ok := t.next()
		for ok && err == nil && rec.Offset >= t.end {
			rec, err, ok = t.next()
		}
		if ok && err == nil {
			t.rank = rank{rec.Time, rec.Offset, t.partition.ID()}
			i, _ := slices.BinarySearchFunc(queue, t, func(a, b tail) int { return a.rank.compare(b.rank) })
			queue = slices.Insert(queue, i, t)
		}
		return err
	}

	for _, c := range cursors {
		c.start = c.end
		next, stop := iter.Pull2(c.partition.Backward(log.Newest, opts))
		defer stop()
		if err := enqueue(tail{cursor: c, next: next}); err != nil {
			return err
		}
	}
	for ; n > 0 && len(queue) > 0; n-- {
		if ctx.Err() != nil {
			return errInterrupted
		}
		t := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		t.start = t.rank.offset
		if n == 1 {
			break // damage further back is no concern of this run
		}
		if err := enqueue(t); err != nil {
			return err
		}
	}
	return nil
}
