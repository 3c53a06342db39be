package cleaner

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment"
)

// errOvertaken is a pass from under which retention or truncation has taken segments. A
// pass does not hold the cleaner's lock while it reads and writes, and starts again.
var errOvertaken = errors.New("the log changed while it was being rewritten")

// rewriter replaces rolled segments by new files, in one pass at a time. It is safe for
// concurrent use.
type rewriter struct {
	c       *Cleaner
	waiting atomic.Int32 // calls of preempt

	turn    chan struct{} // a lock whose wait can be cancelled; it guards scratch
	scratch string        // the file being written, while it may exist
}

func newRewriter(c *Cleaner) *rewriter { return &rewriter{c: c, turn: make(chan struct{}, 1)} }

// preempt has a pass give way, and calls do before the next.
func (r *rewriter) preempt(do func() error) error {
	r.waiting.Add(1)
	r.turn <- struct{}{}
	r.waiting.Add(-1)
	defer func() { <-r.turn }()
	return do()
}

// run calls do with a pass, and again whenever that is overtaken or asks for another.
func (r *rewriter) run(ctx context.Context, do func(*pass) (more bool, err error)) error {
	for {
		more, err := r.runOnce(ctx, do)
		if err != nil || !more {
			return err
		}
	}
}

func (r *rewriter) runOnce(ctx context.Context, do func(*pass) (more bool, err error)) (more bool, err error) {
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	defer func() { <-r.turn }()
	// A new file beside a swap that is unfinished would make recovery undo that swap.
	if err := r.c.change(func() error { return nil }); err != nil {
		return false, err
	}
	v := r.c.log.View
	p := &pass{rewriter: r, ctx: ctx, generation: v.Generation(), start: v.Start(), began: time.Now()}
	more, err = do(p)
	if err != nil && (errors.Is(err, errOvertaken) || p.generation.Ended() || v.Start() != p.start) {
		return true, p.checkRunning()
	}
	return more, err
}

// pass is one turn of a rewriter. It is not safe for concurrent use.
type pass struct {
	*rewriter
	ctx        context.Context
	generation *view.Generation
	start      int64

	// keepsOffsets says that the new batches cover every offset that the old ones did, so
	// that an absent one still counts as damage.
	keepsOffsets bool

	began time.Time
	bytes int64 // read and written since
}

func (p *pass) checkRunning() error {
	if err := p.c.log.Writer.Check(); err != nil {
		return err
	}
	return p.ctx.Err()
}

// pace counts bytes of I/O, and waits as long as the limit on them takes.
func (p *pass) pace(bytes int) error {
	const every = 64 << 10
	before := p.bytes
	p.bytes += int64(bytes)
	if p.bytes/every == before/every {
		return nil
	}
	var until time.Time
	if rate := p.c.env.CompactionRate; rate > 0 {
		until = p.began.Add(time.Duration(float64(p.bytes) / float64(rate) * float64(time.Second)))
	}
	for p.waiting.Load() == 0 {
		wait := time.Until(until)
		if err := p.checkRunning(); err != nil || wait <= 0 {
			return err
		}
		p.sleep(wait, nil)
	}
	return errOvertaken
}

// sleep returns early now and then, so that the pass can give way.
func (p *pass) sleep(d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(min(d, 100*time.Millisecond)):
	case <-wake:
	case <-p.ctx.Done():
	case <-p.c.log.View.Closing():
	}
}

// replace puts what write produces in the place of a run of segments. It must cover all
// their offsets.
func (p *pass) replace(group []*segfile.Segment, write func(io.Writer) error) error {
	dir := p.c.dir
	if err := p.removeScratch(); err != nil {
		return err
	}
	p.scratch = dir.File(group[0].Base, segment.Log+recovery.CleanedSuffix)
	err := dir.Name(vfs.With(dir.FS, p.scratch, vfs.CreateNew, func(f vfs.File) error {
		if err := write(io.NewOffsetWriter(f, 0)); err != nil {
			return err
		}
		return f.Sync()
	}))
	if err == nil {
		err = p.whenUnsuspended(func() error { return p.c.swapIn(group, p) })
	}
	return errors.Join(err, p.removeScratch())
}

// whenUnsuspended waits for backups, and then makes a change. A pass may drop records on
// the strength of later ones, which a copy may not have.
func (p *pass) whenUnsuspended(change func() error) error {
	for p.waiting.Load() == 0 {
		resumed, suspended := p.c.resumed.Arm(), false
		err := p.c.change(func() error {
			suspended = p.c.isSuspended()
			if suspended {
				return p.ctx.Err()
			}
			return change()
		})
		if err != nil || !suspended {
			return err
		}
		p.sleep(never, resumed)
	}
	return errOvertaken
}

// removeScratch removes the file that was being written, if it is still there. While one
// is, recovery takes the swaps after it for unfinished.
func (p *pass) removeScratch() error {
	if p.scratch != "" {
		if err := vfs.IgnoreMissing(p.c.dir.FS.Remove(p.scratch)); err != nil {
			return p.c.dir.Name(err)
		}
	}
	p.scratch = ""
	return nil
}
