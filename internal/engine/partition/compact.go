package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/compact"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// errOvertaken is a compaction from under which retention or truncation has
// taken segments. It holds no lock while it reads and writes, and starts again.
var errOvertaken = errors.New("the log changed during compaction")

// Compact compacts all that has been appended so far.
func (p *Partition) Compact(ctx context.Context) error {
	var end int64
	err := p.change(func() error {
		if !p.settings.Load().Compact {
			return p.name(fmt.Errorf("%w: the topic does not have Compact set", logerr.ErrInvalid))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		end = p.next
		if err := ctx.Err(); err != nil {
			return err
		}
		return p.rollNow()
	})
	if err != nil {
		return err
	}
	defer p.scheduleChores() // for the tombstones
	return p.compactBelow(ctx, end)
}

// compactIfDue compacts the rolled segments once half their bytes are new, which
// bounds how often a byte is rewritten, or once a tombstone has had its time.
func (p *Partition) compactIfDue(ctx context.Context) (time.Duration, error) {
	if wait := p.heldFor(); wait > 0 {
		return wait, nil
	}
	if !p.settings.Load().Compact || p.captures.any() {
		return never, nil
	}
	for ran := false; ; ran = true {
		state, list := p.savedState(), *p.segments.Load()
		var clean, dirty int64
		for _, seg := range list[:len(list)-1] {
			span, _ := seg.Span() // compaction reports what is wrong with it
			if span.Limit <= state.Cleaned {
				clean += span.End
			} else {
				dirty += span.End
			}
		}
		wait := never
		if state.Horizon != 0 {
			wait = time.Until(time.UnixMilli(state.Horizon))
		}
		if ran {
			return max(wait, time.Second), nil
		}
		if wait > 0 && (dirty == 0 || dirty < clean) {
			return wait, nil
		}
		if err := p.compactBelow(ctx, list[len(list)-1].Base); err != nil {
			return never, err
		}
	}
}

// compaction is one pass over a partition.
type compaction struct {
	compact.Pass
	p     *Partition
	ctx   context.Context
	epoch *epoch
	kept  int64 // records

	began time.Time
	bytes int64 // read and written since
}

// compactBelow makes as many passes as the keys below end need.
func (p *Partition) compactBelow(ctx context.Context, end int64) error {
	for {
		select {
		case p.compacting <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		c := &compaction{p: p, ctx: ctx, epoch: p.epoch.Load(), began: time.Now()}
		list := *p.segments.Load()
		end = min(end, list[len(list)-1].Base)
		c.Start, c.Begun = p.start.Load(), map[int64]bool{}
		more, err := c.run(end)
		<-p.compacting
		if err != nil && cmp.Or(p.usable(), ctx.Err()) == nil && (errors.Is(err, errOvertaken) || c.overtaken()) {
			continue
		}
		if err != nil || !more {
			return err
		}
	}
}

func (c *compaction) overtaken() bool {
	return c.p.epoch.Load() != c.epoch || c.p.start.Load() != c.Start
}

// run reports whether the keys did not all fit.
func (c *compaction) run(end int64) (more bool, err error) {
	p, settings := c.p, c.p.settings.Load()
	// A new file beside a swap that is unfinished would make recovery undo that.
	if err := p.change(func() error { return nil }); err != nil || end <= c.Start {
		return false, err
	}
	// A record goes only for one that a crash cannot take back.
	if err := p.syncThrough(end, end); err != nil {
		return false, err
	}
	c.Now, c.Grace = time.Now().UnixMilli(), settings.TombstoneAge.Milliseconds()
	if more, err = c.collect(min(max(p.savedState().Cleaned, c.Start), end), end); err != nil {
		return false, err
	}

	var list []*segfile.Segment
	var extents []compact.Extent
	for _, seg := range *p.segments.Load() {
		if limit := seg.Limit(); seg.Base < c.End && limit != 0 && limit <= end {
			span, err := seg.Span()
			if err != nil {
				return false, p.name(err)
			}
			list, extents = append(list, seg), append(extents, compact.Extent{Base: seg.Base, Limit: limit, Size: span.End})
		}
	}
	for len(list) > 0 {
		n := compact.Group(extents, p.segmentBytes())
		if err := c.replace(list[:n]); err != nil {
			return false, err
		}
		list, extents = list[n:], extents[n:]
	}
	err = p.change(func() error {
		if p.epoch.Load() != c.epoch {
			return errOvertaken
		}
		return p.persist(func(state *sidefile.State) { state.Cleaned, state.Horizon = max(state.Cleaned, c.End), c.Horizon })
	})
	if err == nil && !more {
		c.pruneKeys()
	}
	return more, err
}

// collect notes the keys from an offset on, until the map is full, and sets End
// to where it got. An open transaction stops it too.
func (c *compaction) collect(from, end int64) (full bool, err error) {
	c.Keys = compact.NewKeys(c.p.env.CompactionMemory)
	r := c.p.NewReader(from, ReadOptions{Reuse: true})
	for r.stop = end; ; {
		recs, err := r.Poll()
		c.End = r.offset
		if len(recs) == 0 {
			return false, err
		}
		bytes := 0
		for i := range recs {
			rec := &recs[i]
			bytes += len(rec.Key) + len(rec.Value)
			if rec.Key != nil && !c.Keys.Put(rec.Key, rec.Offset) {
				c.End = rec.Offset
				return true, nil
			}
		}
		if err := c.pace(bytes); err != nil {
			return false, err
		}
	}
}

// pace counts bytes of I/O, and waits as long as the limit on them takes.
func (c *compaction) pace(bytes int) error {
	const every = 64 << 10
	before := c.bytes
	c.bytes += int64(bytes)
	if c.bytes/every == before/every {
		return nil
	}
	var until time.Time
	if rate := c.p.env.CompactionRate; rate > 0 {
		until = c.began.Add(time.Duration(float64(c.bytes) / float64(rate) * float64(time.Second)))
	}
	for c.p.cutsWaiting.Load() == 0 {
		wait := min(time.Until(until), 100*time.Millisecond)
		if err := cmp.Or(c.p.usable(), c.ctx.Err()); err != nil || wait <= 0 {
			return err
		}
		select {
		case <-time.After(wait):
		case <-c.ctx.Done():
		case <-c.p.closing:
		}
	}
	return errOvertaken
}

// filter passes what is left of each of a group's batches to emit, until that
// returns false.
func (c *compaction) filter(group []*segfile.Segment, emit func(b batch.Batch, changed bool) (bool, error)) error {
	r := c.p.NewReader(group[0].Base, ReadOptions{Reuse: true})
	r.belowStart, r.scan.ReadSize = true, 0
	for {
		b, err := r.next(group[len(group)-1].Limit(), false)
		if b == nil {
			return err
		}
		out, changed, size := b, false, len(b)
		if b.BaseOffset() < c.End {
			state := shown
			if b.IsTransactional() {
				if state, err = r.outcomeOf(b); err != nil {
					return err
				}
			}
			if out, changed, err = c.Filter(b, state == hidden); err != nil {
				return r.malformed(b, err)
			}
		}
		r.offset = r.scan.Offset
		if more, err := emit(out, changed); !more || err != nil {
			return err
		}
		if err := c.pace(size + len(out)); err != nil {
			return err
		}
	}
}

// replace rewrites a group of segments as one, if that changes anything.
func (c *compaction) replace(group []*segfile.Segment) error {
	p, worthwhile, kept := c.p, len(group) > 1, int64(0)
	if !worthwhile {
		begun := maps.Clone(c.Begun)
		err := c.filter(group, func(b batch.Batch, changed bool) (bool, error) {
			worthwhile, kept = changed, kept+int64(b.Count())
			return !changed, nil
		})
		if err != nil || !worthwhile {
			c.kept += kept
			return err
		}
		c.Begun = begun
	}
	path := p.dir.File(group[0].Base, segment.Log+recovery.CleanedSuffix)
	if err := p.removeScratch(); err != nil {
		return err
	}
	p.scratchFile = path
	err := p.name(vfs.With(p.dir.FS, path, vfs.CreateNew, func(f vfs.File) error {
		out := compact.NewOutput(io.NewOffsetWriter(f, 0))
		err := c.filter(group, func(b batch.Batch, _ bool) (bool, error) {
			c.kept += int64(b.Count())
			return true, out.Add(b)
		})
		if err == nil {
			err = out.Finish()
		}
		if err != nil {
			return err
		}
		return f.Sync()
	}))
	if err == nil {
		err = p.changeUncaptured(c.ctx, func() error { return p.swapIn(group, path, c.epoch) })
	}
	return errors.Join(err, p.removeScratch())
}

// pruneKeys has the key index rebuilt if most of its entries are for records
// that are gone.
func (c *compaction) pruneKeys() {
	k := &c.p.keys
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.index != nil && k.index.Len() > 2*(c.kept+max(k.index.Next()-c.End, 0)) {
		c.p.discardKeys()
	}
}
