package partition

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
)

// ErrCaptureLost is a capture whose partition has been cut or closed since.
var ErrCaptureLost = errors.New("the partition was cut or deleted while it was being copied")

// captures is what a partition knows of those that are copying it.
type captures struct {
	count    atomic.Int32 // rises only under changeMu
	released signal

	mu   sync.Mutex // guards tags
	tags map[*segfile.Segment]string
}

func (c *captures) any() bool { return c.count.Load() > 0 }

// tag returns a name that no other segment ever has. Whatever changes a log file,
// other than an append, also replaces its segment.
func (c *captures) tag(seg *segfile.Segment) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tags == nil {
		c.tags = map[*segfile.Segment]string{}
	}
	if c.tags[seg] == "" {
		c.tags[seg] = rand.Text()
	}
	return c.tags[seg]
}

func (c *captures) forgetRetired() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.tags, func(seg *segfile.Segment, _ string) bool { return seg.Retired() })
}

// changeUncaptured is change for compaction, which waits for the captures: it drops
// records on the strength of later ones, which they may not have.
func (p *Partition) changeUncaptured(ctx context.Context, do func() error) error {
	for p.cutsWaiting.Load() == 0 {
		released, captured := p.captures.released.arm(), false
		err := p.change(func() error {
			captured = p.captures.any()
			if captured {
				return ctx.Err()
			}
			return do()
		})
		if err != nil || !captured {
			return err
		}
		select {
		case <-released:
		case <-ctx.Done():
		case <-p.closing:
		case <-time.After(100 * time.Millisecond): // to give way to a cut
		}
	}
	return errOvertaken
}

// Capture is a partition as it was at one moment, for a copy. Until it is released,
// retention and compaction leave the partition alone. It is not safe for concurrent
// use.
type Capture struct {
	p        *Partition
	epoch    *epoch
	released bool

	// The rest is set by Take.
	state     sidefile.State
	segments  []*segfile.Segment
	short     bool           // the last segment has lost data
	arrival   int64          // of the last segment; 0 if it is only on disk
	seal      *sidefile.Seal // of the last segment, if it is being written
	producers []sidefile.Producer
	owed      int64
}

// Capture prepares a capture, which gets its moment from [Take].
func (p *Partition) Capture() (c *Capture, err error) {
	err = p.change(func() error {
		// Their file would not do: it moves on when the start does.
		if err := p.holdProducers(); err != nil {
			return err
		}
		p.producers.mu.RUnlock()
		p.captures.count.Add(1)
		p.captures.forgetRetired()
		c = &Capture{p: p, epoch: p.epoch.Load()}
		return nil
	})
	return c, err
}

// Release lets retention and compaction go on. A second call does nothing.
func (c *Capture) Release() {
	if c.released {
		return
	}
	c.released = true
	if c.p.captures.count.Add(-1) == 0 {
		c.p.captures.released.fire()
		c.p.scheduleChores()
	}
}

// Take gives the captures one and the same moment. Appends wait meanwhile, and it
// does no I/O. No round, cut or other Take may be under way.
func Take(all []*Capture) {
	for _, c := range all {
		c.p.mu.Lock()
	}
	for _, c := range all {
		c.take()
		c.p.mu.Unlock()
	}
}

func (c *Capture) take() {
	p, t := c.p, &c.p.txns
	c.segments, c.arrival, c.short = *p.segments.Load(), p.arrival, p.active.Limit() != 0
	c.state = sidefile.State{Identity: p.ID(), Start: p.start.Load(), Born: p.born.Load()}
	c.state.Recovery = sidefile.Point{Offset: p.next, Segment: p.active.Base}
	for len(c.segments) > 1 && c.segments[1].Base <= c.state.Start {
		c.segments = c.segments[1:]
	}
	if !c.short {
		span, _ := p.active.Span() // the size of a segment that grows is known
		c.state.Recovery.Position = span.End
	}
	if p.writer != nil && !c.short {
		c.seal = new(p.active.Mark(p.next, p.arrival, false))
	}
	c.producers = slices.Collect(maps.Values(p.producers.byID))
	t.edit(func() {
		c.state.Marks, c.state.ForeignBelow = t.marks.Below(p.next), t.foreignBelow
		for _, o := range t.open {
			c.state.Unended.Note(o.First)
			if t.ours(o) {
				c.owed++
			}
		}
	})
}

// Owed returns how many markers a writable open of the copy will append.
func (c *Capture) Owed() int64 { return c.owed }

// secure puts on disk all that was captured, so that no crash can leave the copy
// ahead of its source, and completes the state.
func (c *Capture) secure() error {
	p, end := c.p, c.state.Recovery
	if err := p.flush(end.Offset); err != nil {
		return err
	}
	if err := p.syncThrough(end.Offset, end.Segment); err != nil { // for the seals
		return err
	}
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	if err := c.check(); err != nil {
		return err
	}
	if last := c.segments[len(c.segments)-1]; c.seal != nil && last.Limit() == 0 && end.Position > 0 {
		last.Seal(*c.seal) // writes the index entries that it vouches for
	}
	saved, _ := p.state.State()
	c.state.Truncations, c.state.TruncatedTo = saved.Truncations, saved.TruncatedTo
	c.state.GapsBelow = min(max(saved.GapsBelow, p.dir.GapsBelow.Load()), end.Offset)
	c.state.Cleaned, c.state.Horizon = min(saved.Cleaned, end.Offset), saved.Horizon
	return nil
}

// check returns why what has been read of the files so far may not be what was
// captured.
func (c *Capture) check() error {
	if err := c.p.usable(); !errors.Is(err, logerr.ErrClosed) && c.p.epoch.Load() == c.epoch {
		return err
	}
	return c.p.name(ErrCaptureLost)
}

// explain prefers the reason for a failure to its symptom.
func (c *Capture) explain(err error) error { return cmp.Or(c.check(), c.p.name(err)) }

// ID returns that of the partition.
func (c *Capture) ID() sidefile.Identity { return c.p.ID() }
