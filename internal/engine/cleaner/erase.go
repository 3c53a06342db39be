package cleaner

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/compact"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// Erase takes the records with some keys out of every file of the partition and out of
// its journal. It returns how many of them were not below the start.
func (c *Cleaner) Erase(ctx context.Context, keys [][]byte) (removed int64, err error) {
	if i := slices.IndexFunc(keys, func(key []byte) bool { return key == nil }); i >= 0 {
		return 0, c.dir.Name(fmt.Errorf("%w: key %d is nil, and records without a key cannot be erased", logerr.ErrInvalid, i))
	}
	if len(keys) == 0 {
		return 0, c.log.Writer.Check()
	}
	end := int64(math.MaxInt64)
	err = c.rewriter.run(ctx, func(p *pass) (bool, error) {
		end = min(end, c.log.View.End()) // a pass that retention has overtaken must not chase the appends
		e := &erasure{pass: p, log: c.log, doomed: keyindex.NewDoomed(keys, end)}
		err := e.run()
		removed += e.removed
		return false, err
	})
	return removed, err
}

// erasure is a pass that drops the records with some keys. It leaves the header of each
// batch that it empties, so that no offset is absent: whatever takes a gap for damage,
// such as a mirror, goes on doing so.
type erasure struct {
	*pass
	log     Log
	doomed  *keyindex.Doomed
	removed int64

	decoder batch.Decoder
	buffer  []byte
}

func (e *erasure) run() error {
	if err := e.checkRunning(); err != nil {
		return err
	}
	suspects, err := e.findSuspects()
	if err != nil {
		return err
	}
	// Oldest first, so that neither a reader nor a crash finds an older record as a key's newest.
	for _, seg := range suspects {
		if err := e.eraseIn(seg); err != nil {
			return err
		}
	}
	if err := e.log.Keys.Forget(e.doomed); err != nil {
		return err
	}
	if err := e.whenUnsuspended(e.deleteLeftovers); err != nil {
		return err
	}
	if err := e.log.Writer.ClearJournal(); err != nil {
		return e.c.dir.Name(fmt.Errorf("the journal may still hold the records: %w", err))
	}
	return nil
}

// findSuspects returns the segments that may hold one of the keys.
func (e *erasure) findSuspects() ([]*segfile.Segment, error) {
	v := e.log.View
	if !e.log.Settings.Get().KeyIndex {
		return v.Segments(), nil
	}
	indexed, err := e.log.Keys.SegmentsWith(e.doomed)
	start := v.Start() // loaded last: the index knows nothing of what is below
	return slices.DeleteFunc(slices.Clone(v.Segments()), func(seg *segfile.Segment) bool {
		return seg.Base >= start && !indexed[seg.Base]
	}), err
}

// eraseIn rewrites a segment if it holds one of the keys, and is not about to be deleted.
func (e *erasure) eraseIn(seg *segfile.Segment) error {
	if limit := seg.Limit(); limit != 0 && limit <= e.log.View.Start() {
		return nil
	}
	if holds, err := e.isIn(seg); !holds || err != nil {
		return err
	}
	if err := e.rollAndSync(seg); err != nil {
		return err
	}
	var removed int64
	err := e.replace([]*segfile.Segment{seg}, func(w io.Writer) (err error) {
		removed, err = e.copyRest(seg, compact.NewOutput(w))
		return err
	})
	if err == nil {
		e.removed += removed
	}
	return err
}

// isIn reports whether a segment holds a doomed record.
func (e *erasure) isIn(seg *segfile.Segment) (bool, error) {
	end := e.doomed.End()
	if limit := seg.Limit(); limit != 0 {
		end = min(end, limit)
	}
	batches := view.NewBatches(e.log.View.View, seg.Base)
	for {
		b, err := batches.Next(end)
		if b == nil {
			return false, err
		}
		doomed, _, err := e.countDoomed(b)
		if err != nil {
			return false, batches.Malformed(b, err)
		}
		if err := e.pace(len(b)); doomed > 0 || err != nil {
			return true, err
		}
	}
}

// rollAndSync makes a segment fit to be replaced: rolled, and on disk with the markers of its
// transactions. Recovery would write none for a transaction that has no record left.
func (e *erasure) rollAndSync(seg *segfile.Segment) error {
	w := e.log.Writer
	if _, err := w.RollIf(func(int64) bool { return seg.Limit() == 0 }); err != nil {
		return err
	}
	e.log.View.Bounds() // waits for the round under way
	_, next := w.Contents()
	return w.SyncThrough(next, seg.Limit())
}

// copyRest writes what stays of a segment, and counts what goes from the start on.
func (e *erasure) copyRest(seg *segfile.Segment, out *compact.Output) (removed int64, err error) {
	filter := batch.Filter{Keep: func(r *batch.Record) bool { return !e.doomed.Has(r) }}
	batches := view.NewBatches(e.log.View.View, seg.Base)
	for {
		b, err := batches.Next(seg.Limit())
		if err != nil {
			return 0, err
		} else if b == nil {
			return removed, out.Finish()
		}
		rest := b
		doomed, counted, err := e.countDoomed(b)
		if doomed > 0 && err == nil {
			e.decoder.Recycle()
			e.buffer, err = filter.Append(e.buffer[:0], b, &e.decoder)
			rest = e.buffer
		}
		if err != nil {
			return 0, batches.Malformed(b, err)
		}
		removed += counted
		if err := out.Write(rest); err != nil {
			return 0, err
		}
		if err := e.pace(len(b) + len(rest)); err != nil {
			return 0, err
		}
	}
}

// countDoomed returns how many of a batch's records go, and how many of those are not
// below the start. A marker's key is none of the program's.
func (e *erasure) countDoomed(b batch.Batch) (all, fromStart int64, err error) {
	if b.IsControl() {
		return 0, 0, nil
	}
	e.decoder.Recycle()
	var r batch.Record
	for err = e.decoder.Reset(b); err == nil && e.decoder.More(); {
		if err = e.decoder.Next(&r); err != nil || !e.doomed.Has(&r) {
			continue
		}
		all++
		if r.Offset >= e.start {
			fromStart++
		}
	}
	return all, fromStart, err
}

// deleteLeftovers removes the copies of records that are no part of the log, and makes
// every removal so far durable, those of retention and of the key index included. It
// needs the cleaner's lock.
func (e *erasure) deleteLeftovers() error {
	dir := e.c.dir
	if err := e.c.advanceStart(e.log.View.Start(), nil); err != nil {
		return err
	}
	entries, err := dir.FS.List(dir.Path)
	for _, entry := range entries {
		if base, suffix, _ := segment.ParseName(entry.Name); err == nil && recovery.IsUnfinishedCopy(suffix) {
			err = dir.FS.Remove(dir.File(base, suffix))
		}
	}
	if err != nil {
		return dir.Name(err)
	}
	return dir.Name(vfs.SyncDir(dir.FS, dir.Path))
}
