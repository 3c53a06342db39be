package cleaner

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/producers"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// Truncation chooses a log's new bounds, given the present ones.
type Truncation func(log Log, start, end int64) (newStart, newEnd int64, err error)

// After makes offset+1 the end.
func After(offset int64) Truncation {
	return func(log Log, start, end int64) (int64, int64, error) {
		if offset < start-1 || offset >= end {
			return 0, 0, log.View.OutOfRange(offset, start, end)
		}
		return start, offset + 1, refuseInTransaction(log, offset+1, start, end)
	}
}

// Reset empties the log, and has it go on at next.
func Reset(next int64) Truncation {
	return func(log Log, _, _ int64) (int64, int64, error) {
		if next < 0 || next == math.MaxInt64 {
			return 0, 0, log.View.Dir().Name(fmt.Errorf("%w: %d is not an offset", logerr.ErrInvalid, next))
		}
		return next, next, nil
	}
}

// Begin is Reset for a log that has never had a record, and does nothing to another.
func Begin(next int64) Truncation {
	return func(_ Log, start, end int64) (int64, int64, error) {
		if end > 0 {
			return start, end, nil
		}
		return next, next, nil
	}
}

// Truncate gives the log new bounds, and ends it with an empty segment. Appenders wait,
// and readers go on. If the end falls, it calls clamp with the new one before anything
// more is appended.
func (c *Cleaner) Truncate(_ txn.NoRound, choose Truncation, clamp func(end int64) error) error {
	return c.stopAll(func(sequences producers.Rewinder, paused writer.Paused) error {
		oldStart, oldEnd := c.log.View.Start(), paused.Next()
		start, end, err := choose(c.log, oldStart, oldEnd)
		if err != nil {
			return err
		}
		if start == oldStart && end == oldEnd {
			return paused.SaveState() // the last writer may have died in the same call
		}
		if err := sequences.Rewind(paused, end); err != nil {
			return err
		}
		boundary := c.log.View.SegmentOf(end)
		aborts, err := view.ListedAborts(c.dir, end, boundary)
		if err == nil {
			err = prepareFiles(c.log, start, end, oldEnd)
		}
		if err != nil {
			return c.dir.Name(err)
		}
		return paused.Truncate(c.source, start, end, func() error {
			if start == end {
				c.pendingDeletes = nil // recovery has removed those
			} else {
				c.log.Writer.ListAborts(boundary.Base, aborts...)
			}
			if end < oldEnd {
				return clamp(end)
			}
			return nil
		})
	})
}

// stopAll calls do with every lock of the partition held, and the log on disk.
func (c *Cleaner) stopAll(do func(producers.Rewinder, writer.Paused) error) error {
	return c.log.Keys.BlockConditionalAppends(func() error {
		return c.rewriter.preempt(func() error { // a compaction's keys may be of records that go
			return c.change(func() error {
				return c.log.Producers.BlockIdempotentAppends(func(sequences producers.Rewinder) error {
					return c.log.Keys.DiscardIfTruncated(func() error {
						return c.log.Writer.Pause(func(paused writer.Paused) error { return do(sequences, paused) })
					})
				})
			})
		})
	})
}

// prepareFiles writes the truncated log's last files, under names that count only once
// the state says so.
func prepareFiles(log Log, start, end, oldEnd int64) error {
	dir, suffix := log.View.Dir(), recovery.TruncationSuffix(log.Writer.Truncations()+1)
	entries, err := dir.FS.List(dir.Path)
	for _, e := range entries {
		if base, suffix, _ := segment.ParseName(e.Name); err == nil && recovery.IsTruncationSuffix(suffix) {
			err = dir.FS.Remove(dir.File(base, suffix)) // from an attempt that failed
		}
	}
	if err == nil && start < end {
		err = copyBoundary(log.View.View, end, oldEnd, suffix)
	}
	if err == nil {
		err = vfs.Touch(dir.FS, dir.File(end, suffix))
	}
	if err != nil {
		return err
	}
	return vfs.SyncDir(dir.FS, dir.Path)
}

// copyBoundary copies what is kept of the segment that end falls in. Truncating it in
// place would change pages that sendfile may still be sending.
func copyBoundary(v *view.View, end, oldEnd int64, suffix string) error {
	c := view.NewCursor(v, end)
	b, err := c.Next(oldEnd)
	seg, position := c.Place()
	if b == nil || seg.Base >= end {
		return err
	}
	var last []byte
	if b.BaseOffset() < end {
		filter := batch.Filter{Next: end, Keep: func(r *batch.Record) bool { return r.Offset < end }}
		last, err = filter.Append(nil, b, new(batch.Decoder))
		if err != nil {
			return c.Malformed(b, err)
		}
	}
	fsys, path, kept := v.Dir().FS, v.Dir().File(seg.Base, suffix), position-int64(len(b))
	err = vfs.With(fsys, path, vfs.CreateNew, func(f vfs.File) error {
		if _, err := io.CopyBuffer(io.NewOffsetWriter(f, 0), io.NewSectionReader(seg, 0, kept), make([]byte, min(kept, 1<<20)+1)); err != nil {
			return err
		}
		if _, err := f.WriteAt(last, kept); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		_ = fsys.Remove(path) // or else the next attempt, or open, does
	}
	return err
}

// refuseInTransaction refuses an end at next that would take a part of a transaction, or
// its marker, and leave the rest.
func refuseInTransaction(log Log, next, start, end int64) error {
	inside := log.View.Dir().Name(fmt.Errorf("%w: offset %d is inside a transaction", logerr.ErrInvalid, next-1))
	if next == start || next == end {
		return nil
	}
	if log.Txns.OpenBelow(next) {
		return inside
	}
	// Those are suspect that end after next and are not seen to begin there.
	begun, suspects := map[int64]bool{}, map[int64]bool{}
	c := view.NewCursor(log.View.View, next)
	err := c.Each(min(end, log.Txns.Marks().HolesBelow), false, func(b batch.Batch) {
		switch producer := b.Producer(); {
		case b.IsControl() && !begun[producer.ID]:
			suspects[producer.ID] = false
		case b.IsControl():
			delete(begun, producer.ID)
		case producer.ID >= txn.FirstID && producer.Sequence == 0 && b.BaseOffset() >= next:
			begun[producer.ID] = true
		}
	})
	damaged := errors.Is(err, logerr.ErrCorrupt) // that may be anyone's marker
	if !damaged && (err != nil || len(suspects) == 0) {
		return err
	}
	c.MoveTo(start)
	err = c.Each(next, true, func(b batch.Batch) {
		if _, suspect := suspects[b.ProducerID()]; (suspect || damaged) && b.IsTransactional() {
			suspects[b.ProducerID()] = !b.IsControl()
		}
	})
	for _, open := range suspects {
		if err == nil && open {
			return inside
		}
	}
	return err
}
