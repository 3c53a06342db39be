package cleaner

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/repack"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// repackTurn is how long a partition begins on more segments, before the store's other
// compactions have their turn.
const repackTurn = time.Second

// repackIfDue repacks the segments that have been rolled since it last ran, and returns
// when to go on.
func (c *Cleaner) repackIfDue(ctx context.Context) (time.Duration, error) {
	if c.nextToRepack() == nil {
		return never, nil
	}
	// A pass that is overtaken ends the turn too, since retention may overtake every one.
	_, err := c.rewriter.runOnce(ctx, func(p *pass) (bool, error) {
		p.keepsOffsets = true
		for seg := c.nextToRepack(); seg != nil && time.Since(p.began) < repackTurn; seg = c.nextToRepack() {
			r := &repacking{pass: p, segment: seg, settings: c.log.Settings.Get()}
			if err := r.run(); err != nil {
				return false, err
			}
		}
		return false, nil
	})
	return 0, err
}

// nextToRepack returns nil if no segment is due.
func (c *Cleaner) nextToRepack() *segfile.Segment {
	if c.log.Settings.Get().Repack == batch.Uncompressed || c.isSuspended() {
		return nil
	}
	done := max(c.log.Writer.SavedState().Repacked, c.log.View.Start())
	list := c.log.View.Segments()
	for _, seg := range list[:len(list)-1] {
		if seg.Limit() > done {
			return seg
		}
	}
	return nil
}

// repacking is a pass over one rolled segment.
type repacking struct {
	*pass
	segment  *segfile.Segment
	settings *config.Settings
	recent   repack.Recent
}

func (r *repacking) run() error {
	w, limit := r.c.log.Writer, r.segment.Limit()
	if r.settings.Repack == batch.Uncompressed {
		return nil // it has just been turned off
	}
	if err := w.SyncThrough(limit, limit); err != nil {
		return err
	}
	err := r.rewrite()
	if errors.Is(err, logerr.ErrCorrupt) && w.Check() == nil {
		// It must not hold up the segments after it, and Repair needs it as it is.
		r.c.dir.Logger.Warn("a damaged segment is not repacked", "segment", r.segment.Path(), "error", err)
	} else if err != nil {
		return err
	}
	return r.c.change(func() error {
		if r.generation.Ended() {
			return errOvertaken
		}
		return w.UpdateState(func(state *sidefile.State) { state.Repacked = limit })
	})
}

// errChanges ends the search for a batch that repacking changes.
var errChanges = errors.New("repacking changes the segment")

// rewrite replaces the segment, if that changes anything.
func (r *repacking) rewrite() error {
	txns := r.c.log.Txns
	if txns.Marks().SequencedBelow > r.segment.Base {
		err := r.eachBatch(func(b batch.Batch) error {
			r.recent.Observe(b)
			return nil
		})
		if err != nil {
			return err
		}
	}
	err := r.eachPacked(func(_ batch.Batch, changed bool) error {
		if changed {
			return errChanges
		}
		return nil
	})
	if !errors.Is(err, errChanges) {
		return err
	}
	return r.replace([]*segfile.Segment{r.segment}, r.write)
}

// write fills the pass's scratch file.
func (r *repacking) write(w io.Writer) error {
	out := bufio.NewWriterSize(w, 256<<10)
	var marks sidefile.BatchBounds
	err := r.eachPacked(func(b batch.Batch, _ bool) error {
		marks.Note(b)
		if _, err := out.Write(b); err != nil {
			return err
		}
		return r.pace(len(b))
	})
	if err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	r.c.log.Txns.RaiseMarks(marks) // gaps between batches may now be holes in one

	// Retention goes by the file's time if a crash comes before the new seal.
	arrival, err := r.segment.Arrival(time.Now().UnixMilli())
	if err != nil {
		return err
	}
	return r.c.dir.FS.SetModTime(r.scratch, time.UnixMilli(arrival))
}

// eachPacked passes emit the batches that are to replace the segment's.
func (r *repacking) eachPacked(emit func(b batch.Batch, changed bool) error) error {
	// Compaction could remove a whole pack, and with it the only sign of a commit.
	packer := repack.Packer{Codec: r.settings.Repack, Recent: &r.recent, MergeTransactions: !r.settings.Compact, Emit: emit}
	if err := r.eachBatch(packer.Add); err != nil {
		return err
	}
	return packer.Flush()
}

func (r *repacking) eachBatch(visit func(batch.Batch) error) error {
	batches := view.NewBatches(r.c.log.View.View, r.segment.Base)
	for {
		b, err := batches.Next(r.segment.Limit())
		if b == nil {
			return err
		}
		if r.segment.Retired() {
			return errOvertaken
		}
		if err := visit(b); err != nil {
			return err
		}
		if err := r.pace(len(b)); err != nil {
			return err
		}
	}
}
