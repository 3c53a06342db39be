// Package capture holds a partition as it was at one moment, while a backup copies it.
package capture

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"sync"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
)

// ErrLost is a capture whose partition has been truncated or closed since.
var ErrLost = errors.New("the partition was truncated or deleted while it was being copied")

// Source is a partition that can be captured. It is safe for concurrent use.
type Source struct {
	ID      sidefile.Identity
	View    *view.View
	Writer  *writer.Writer
	Cleaner *cleaner.Cleaner

	mu   sync.Mutex // guards tags
	tags map[*segfile.Segment]string
}

// tag returns a name that no other segment ever has. Whatever changes a log file, other
// than an append, also replaces its segment.
func (s *Source) tag(seg *segfile.Segment) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tags == nil {
		s.tags = map[*segfile.Segment]string{}
	}
	if s.tags[seg] == "" {
		s.tags[seg] = rand.Text()
	}
	return s.tags[seg]
}

func (s *Source) forgetRetired() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.tags, func(seg *segfile.Segment, _ string) bool { return seg.Retired() })
}

// Capture is a partition as it was at one moment. Until it is released, retention and
// compaction leave the partition alone. It is not safe for concurrent use.
type Capture struct {
	source     *Source
	dir        *segfile.Dir
	generation *view.Generation
	resume     func()
	log        writer.Snapshot // set by Take
}

// Begin prepares a capture, which gets its moment from [Take].
func (s *Source) Begin() (*Capture, error) {
	generation, resume, err := s.Cleaner.Suspend()
	if err != nil {
		return nil, err
	}
	s.forgetRetired()
	return &Capture{source: s, dir: s.View.Dir(), generation: generation, resume: resume}, nil
}

// Release lets retention and compaction go on. A second call does nothing.
func (c *Capture) Release() { c.resume() }

// Take gives the captures one and the same moment. Appends wait meanwhile, and it does
// no I/O.
func Take(turn txn.Turn, all []*Capture) {
	writers := make([]*writer.Writer, len(all))
	for i, c := range all {
		writers[i] = c.source.Writer
	}
	for i, snapshot := range writer.TakeSnapshots(turn, writers) {
		snapshot.State.Identity = all[i].ID()
		all[i].log = snapshot
	}
}

// ID returns that of the partition.
func (c *Capture) ID() sidefile.Identity { return c.source.ID }

// PendingMarkers returns how many markers a writable open of the copy will append.
func (c *Capture) PendingMarkers() int64 { return c.log.OpenTxns }

// makeDurable puts on disk all that was captured, so that no crash can leave the copy
// ahead of its source, and completes the state.
func (c *Capture) makeDurable() error {
	w, state := c.source.Writer, &c.log.State
	end := state.Recovery
	if err := w.SyncThrough(end.Offset, end.Segment); err != nil {
		return err
	}
	return w.BetweenSyncs(func(saved sidefile.State) error {
		if err := c.check(); err != nil {
			return err
		}
		if last := c.log.Segments[len(c.log.Segments)-1]; c.log.Seal != nil && last.Limit() == 0 && end.Position > 0 {
			last.Seal(*c.log.Seal) // writes the index entries that it vouches for
		}
		state.Truncations, state.TruncatedTo = saved.Truncations, saved.TruncatedTo
		state.GapsBelow = min(max(saved.GapsBelow, c.dir.GapsBelow.Load()), end.Offset)
		state.Cleaned, state.DeleteHorizon = min(saved.Cleaned, end.Offset), saved.DeleteHorizon
		state.Repacked, state.Broker = min(saved.Repacked, end.Offset), saved.Broker.Below(end.Offset)
		return nil
	})
}

// check returns why what has been read of the files so far may not be what was captured.
func (c *Capture) check() error {
	if err := c.source.Writer.Check(); !errors.Is(err, logerr.ErrClosed) && !c.generation.Ended() {
		return err
	}
	return c.dir.Name(ErrLost)
}

// explain prefers the reason for a failure to its symptom.
func (c *Capture) explain(err error) error { return cmp.Or(c.check(), c.dir.Name(err)) }
