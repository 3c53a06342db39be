package cli

import (
	"bytes"
	"context"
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
	end       int64  // as it was at the outset, so that a busy writer cannot keep consume running
	early     bool   // --until has moved end, and damage beyond it is no concern of this run
	reached   bool   // nothing is left to read before an early end
	key       []byte // of the records wanted, or nil for all
	reader    *log.Reader
	poll      func() ([]log.Record, error) // the reader's, or one that goes by the key index
	stop      func()                       // frees what poll holds; may be nil
	unread    []log.Record                 // valid until the reader's next call
	finished  []log.OffsetRange            // what a group has finished out of order, and does not get again
}

// placeCursors returns a cursor in each partition to read, at the start that the
// flags ask for, or that a group's claims give.
func placeCursors(ctx context.Context, partitions []*log.Partition, claims map[int]*log.Claim, f *consumeFlags, damage *skipper) ([]*cursor, error) {
	cursors := make([]*cursor, len(partitions))
	for i, p := range partitions {
		cursors[i] = &cursor{partition: p, key: f.key}
		if err := cursors[i].seek(f, claims[p.ID()]); err != nil {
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
		c.poll = c.reader.Poll
		if f.key != nil && f.keyIndex && !f.follow && !f.uncommitted && !f.skipDamage {
			c.readByKey()
		}
	}
	return cursors, nil
}

// readByKey lets the key index spare the reading of other keys' records.
func (c *cursor) readByKey() {
	next, stop := iter.Pull2(c.partition.RecordsByKey(c.key, c.start))
	c.stop = stop
	c.poll = func() ([]log.Record, error) {
		rec, err, ok := next()
		if !ok || err != nil {
			return nil, err
		}
		return []log.Record{rec}, nil
	}
}

func closeCursors(cursors []*cursor) {
	for _, c := range cursors {
		if c.stop != nil {
			c.stop()
		}
	}
}

// wants reports whether rec has the key that was asked for. An empty key is not a null one.
func (c *cursor) wants(rec *log.Record) bool {
	return c.key == nil || rec.Key != nil && bytes.Equal(rec.Key, c.key)
}

func (c *cursor) seek(f *consumeFlags, claim *log.Claim) (err error) {
	var oldest int64
	oldest, c.end = c.partition.Bounds()
	if f.uncommitted {
		c.end = lastEnd(c.partition)
	}
	switch {
	case claim != nil:
		progress := claim.Progress()
		c.start, c.finished = progress.Offset, progress.Finished
	case f.from.kind == fromOldest:
		c.start = log.Oldest
	default:
		c.start, err = f.from.offsetIn(c.partition, oldest, c.end)
	}
	if err != nil || f.until.text == "" {
		return err
	}
	until := f.until.offset // it may lie outside the bounds
	if f.until.kind != fromOffset {
		until, err = f.until.offsetIn(c.partition, oldest, c.end)
	}
	until = max(until, oldest, c.start) // a group must not be taken back
	if until < c.end {
		c.end, c.early, c.reached = until, true, until == max(oldest, c.start)
	}
	return err
}

// fill reports whether unread starts with a record before the end.
func (c *cursor) fill(ctx context.Context) (bool, error) {
	for ; ; c.unread = c.unread[1:] {
		if len(c.unread) == 0 {
			if ctx.Err() != nil {
				return false, errInterrupted
			}
			if c.reached {
				return false, nil
			}
			var err error
			c.unread, err = c.poll()
			if err != nil || len(c.unread) == 0 {
				return false, err
			}
		}
		rec := &c.unread[0]
		if rec.Offset >= c.end {
			return false, nil
		}
		c.reached = c.early && rec.Offset+1 == c.end
		if c.wants(rec) && !c.isFinished(rec.Offset) {
			return true, nil
		}
	}
}

// isFinished is asked about rising offsets.
func (c *cursor) isFinished(offset int64) bool {
	for len(c.finished) > 0 && c.finished[0].Next <= offset {
		c.finished = c.finished[1:]
	}
	return len(c.finished) > 0 && c.finished[0].First <= offset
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
		for ok && err == nil && (rec.Offset >= t.end || !t.wants(&rec)) {
			if ctx.Err() != nil {
				return errInterrupted
			}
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
		from := log.Newest
		if c.reached {
			continue
		} else if c.early {
			from = c.end - 1
		}
		next, stop := iter.Pull2(c.partition.Backward(from, opts))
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
