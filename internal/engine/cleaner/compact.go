package cleaner

import (
	"context"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/compact"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Compact compacts all that has been appended so far.
func (c *Cleaner) Compact(ctx context.Context) error {
	var end int64
	err := c.change(func() (err error) {
		if !c.log.Settings.Get().Compact {
			return c.dir.Name(fmt.Errorf("%w: the topic does not have Compact set", logerr.ErrInvalid))
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		end, err = c.log.Writer.Roll()
		return err
	})
	if err != nil {
		return err
	}
	defer c.Jobs.Schedule() // for the tombstones
	return c.compactBelow(ctx, end)
}

// countDirtyBytes returns how many bytes of the rolled segments have been compacted and how
// many have not, and how long it is until a tombstone may go. A segment in which an open
// transaction keeps a pass from getting any further counts as neither.
func (c *Cleaner) countDirtyBytes() (clean, dirty int64, untilHorizon time.Duration) {
	state, list := c.log.Writer.SavedState(), c.log.View.Segments()
	undecided := c.log.View.FirstUndecided()
	for _, seg := range list[:len(list)-1] {
		span, _ := seg.Span() // compaction reports what is wrong with it
		if span.Limit <= state.Cleaned {
			clean += span.End
		} else if max(seg.Base, state.Cleaned) < undecided {
			dirty += span.End
		}
	}
	if state.DeleteHorizon == 0 {
		return clean, dirty, never
	}
	return clean, dirty, time.Until(time.UnixMilli(state.DeleteHorizon))
}

// compactIfDue compacts the rolled segments once half their bytes are new, which bounds
// how often a byte is rewritten, or once a tombstone has had its time. In a full store,
// any new bytes will do.
func (c *Cleaner) compactIfDue(ctx context.Context, full bool) (time.Duration, error) {
	if !c.log.Settings.Get().Compact || c.isSuspended() {
		return never, nil
	}
	clean, dirty, wait := c.countDirtyBytes()
	if wait > 0 && (dirty == 0 || dirty < clean && !full) {
		return wait, nil
	}
	list := c.log.View.Segments()
	if err := c.compactBelow(ctx, list[len(list)-1].Base); err != nil {
		return never, err
	}
	_, _, wait = c.countDirtyBytes()
	return max(wait, time.Second), nil
}

// compactBelow makes as many passes as the keys below end need.
func (c *Cleaner) compactBelow(ctx context.Context, end int64) error {
	return c.rewriter.run(ctx, func(p *pass) (bool, error) {
		// A pass records when the next tombstone may go, so it must see all that an earlier
		// one has, even if that was begun later.
		list := c.log.View.Segments()
		end = min(max(end, c.log.Writer.SavedState().Cleaned), list[len(list)-1].Base)
		if end <= p.start {
			return false, nil
		}
		return (&compaction{pass: p, log: c.log}).run(end)
	})
}

// compaction is a pass that keeps each key's newest record.
type compaction struct {
	*pass
	log    Log
	filter compact.Pass
	kept   int64 // records
}

// run reports whether the keys did not all fit.
func (k *compaction) run(end int64) (more bool, err error) {
	w := k.log.Writer
	// A record goes only for one that a crash cannot take back.
	if err := w.SyncThrough(end, end); err != nil {
		return false, err
	}
	k.filter = compact.Pass{
		Keys: compact.NewKeys(k.c.env.CompactionMemory), Start: k.start, Begun: map[int64]bool{},
		Now: time.Now().UnixMilli(), Grace: k.log.Settings.Get().TombstoneAge.Milliseconds(),
	}
	more, err = k.collectKeys(min(max(w.SavedState().Cleaned, k.start), end), end)
	if err != nil {
		return false, err
	}
	if err := k.rewriteSegments(end); err != nil {
		return false, err
	}
	err = k.c.change(func() error {
		if k.generation.Ended() {
			return errOvertaken
		}
		return w.UpdateState(func(state *sidefile.State) {
			state.Cleaned, state.DeleteHorizon = max(state.Cleaned, k.filter.End), k.filter.Horizon
		})
	})
	if err == nil && !more {
		k.log.Keys.Prune(k.kept, k.filter.End)
	}
	return more, err
}

// collectKeys notes the keys from an offset on, until the map is full, and sets the
// filter's End to where it got. An open transaction stops it too.
func (k *compaction) collectKeys(from, end int64) (full bool, err error) {
	r := k.log.View.NewReader(from, view.ReadOptions{Reuse: true})
	r.StopAt(end)
	for {
		recs, err := r.Poll()
		k.filter.End = r.Offset()
		if len(recs) == 0 {
			return false, err
		}
		bytes := 0
		for i := range recs {
			rec := &recs[i]
			bytes += len(rec.Key) + len(rec.Value)
			if rec.Key != nil && !k.filter.Keys.Put(rec.Key, rec.Offset) {
				k.filter.End = rec.Offset
				return true, nil
			}
		}
		if err := k.pace(bytes); err != nil {
			return false, err
		}
	}
}

func (k *compaction) rewriteSegments(end int64) error {
	var list []*segfile.Segment
	var extents []compact.Extent
	for _, seg := range k.log.View.Segments() {
		if limit := seg.Limit(); seg.Base < k.filter.End && limit != 0 && limit <= end {
			span, err := seg.Span()
			if err != nil {
				return k.c.dir.Name(err)
			}
			list, extents = append(list, seg), append(extents, compact.Extent{Base: seg.Base, Limit: limit, Size: span.End})
		}
	}
	for len(list) > 0 {
		n := compact.Group(extents, k.log.Writer.SegmentBytes())
		if err := k.rewriteGroup(list[:n]); err != nil {
			return err
		}
		list, extents = list[n:], extents[n:]
	}
	return nil
}

// rewriteGroup rewrites a run of segments as one, if that changes anything.
func (k *compaction) rewriteGroup(group []*segfile.Segment) error {
	if len(group) == 1 {
		begun, changes, kept := maps.Clone(k.filter.Begun), false, int64(0)
		err := k.eachFiltered(group, func(b batch.Batch, changed bool) (bool, error) {
			changes, kept = changed, kept+int64(b.Count())
			return !changed, nil
		})
		if err != nil || !changes {
			k.kept += kept
			return err
		}
		k.filter.Begun = begun
	}
	return k.replace(group, func(w io.Writer) error {
		out := compact.NewOutput(w)
		err := k.eachFiltered(group, func(b batch.Batch, _ bool) (bool, error) {
			k.kept += int64(b.Count())
			return true, out.Add(b)
		})
		if err != nil {
			return err
		}
		return out.Finish()
	})
}

// eachFiltered passes what is left of each of a group's batches to emit, until that
// returns false.
func (k *compaction) eachFiltered(group []*segfile.Segment, emit func(b batch.Batch, changed bool) (bool, error)) error {
	batches := view.NewBatches(k.log.View.View, group[0].Base)
	for {
		b, err := batches.Next(group[len(group)-1].Limit())
		if b == nil {
			return err
		}
		out, changed := b, false
		if b.BaseOffset() < k.filter.End {
			aborted, err := batches.IsAborted(b)
			if err != nil {
				return err
			}
			out, changed, err = k.filter.Filter(b, aborted)
			if err != nil {
				return batches.Malformed(b, err)
			}
		}
		if more, err := emit(out, changed); !more || err != nil {
			return err
		}
		if err := k.pace(len(b) + len(out)); err != nil {
			return err
		}
	}
}
