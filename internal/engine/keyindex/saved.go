package keyindex

import (
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/internal/engine/view"
)

const (
	// maxUnsaved is how far beyond the writer's files the index of a read-only store
	// goes, in the heap. Lookups scan what lies further.
	maxUnsaved = 4 * maxRecent

	// listEvery is how often an index that is short of the end looks for new files.
	listEvery = time.Second
)

// Saved is the index of a read-only partition: the files that the writer has saved, and
// the records since then. It writes nothing, and is safe for concurrent use.
//
// A file stays true until the log is truncated, since all else only removes records. So
// whatever goes wrong with one makes the index shorter, and no lookup fail.
type Saved struct {
	view        *view.View
	truncations func() int64 // the log's count, as of the view's generation

	mu         sync.Mutex       // guards the rest
	index      *Index           // nil until it is loaded
	generation *view.Generation // that index is of
	listed     time.Time
	listedEnd  int64
}

// NewSaved returns the index of a log, which is loaded at its first use.
func NewSaved(v *view.View, truncations func() int64) *Saved {
	return &Saved{view: v, truncations: truncations}
}

// search is [Index.search] in an index that may be short of the end.
func (s *Saved) search(q query, found []int64) (n int, reach int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for try := range 3 {
		if err := s.view.CheckOpen(); err != nil {
			return 0, 0, err
		}
		if try > 0 || s.needsListing() {
			err = s.load()
		}
		if err != nil {
			return 0, 0, err
		}
		s.extend()
		n, err := s.index.search(q, found)
		if err == nil && !s.generation.Ended() {
			return n, s.index.Next(), nil
		}
	}
	return 0, 0, nil
}

// needsListing needs mu, as do load, extend and unload.
func (s *Saved) needsListing() bool {
	if s.index == nil || s.generation.Ended() {
		return true
	}
	end := s.view.End()
	return end-s.listedEnd >= maxRecent || end-s.index.flushed > maxUnsaved && time.Since(s.listed) >= listEvery
}

// load takes the writer's present files. It checks only those that are new to it.
func (s *Saved) load() error {
	v := s.view
	spans, _ := listRuns(v.Dir()) // without them, lookups scan
	// The view must be no older than the files, which may leave out what has been removed.
	if err := v.CheckNews(); err != nil {
		return err
	}
	generation := v.Generation()
	if generation != s.generation {
		s.unload()
	}
	x, old := newIndex(v.Dir(), s.truncations(), v.Start()), s.index
	var known []run
	if old != nil {
		known = old.runs
	}
	vanished := false
	for _, span := range spans {
		if !x.follows(span, v.End()) {
			continue
		}
		r, err := x.reuseOrVerify(known, span)
		if err == nil {
			x.adopt(r)
		}
		vanished = vanished || errors.Is(err, fs.ErrNotExist)
	}
	for _, r := range known {
		if !slices.Contains(x.runs, r) {
			r.Close()
		}
	}
	if old != nil && old.flushed == x.flushed {
		x.next, x.recent, x.newest, x.older = old.next, old.recent, old.newest, old.older
	}
	s.index, s.generation, s.listed, s.listedEnd = x, generation, time.Now(), v.End()
	if vanished { // into a merged run, which the next listing has
		s.listed = time.Time{}
	}
	return nil
}

// reuseOrVerify returns the run of a span, which is among those known unless its file is new.
func (x *Index) reuseOrVerify(known []run, span span) (run, error) {
	for _, r := range known {
		if r.Base == span.from && r.to == span.to && r.readable() {
			return r, nil
		}
	}
	return x.verify(span.from, span.to)
}

// extend adds the records up to the end, unless they are too many. It stops at one that
// it cannot read, which is for the lookup's scan to report.
func (s *Saved) extend() {
	x, end := s.index, s.view.End()
	if x.Next() >= end || end-x.flushed > maxUnsaved {
		return
	}
	r := s.view.NewReader(max(x.Next(), s.view.Start()), view.ReadOptions{Reuse: true, Uncommitted: true})
	for r.StopAt(end); ; {
		recs, err := r.Poll()
		if err != nil {
			return
		}
		for i := range recs {
			x.Add(recs[i].Key, recs[i].Offset)
		}
		x.Reach(r.Offset())
		if len(recs) == 0 {
			return
		}
	}
}

func (s *Saved) unload() {
	if s.index != nil {
		s.index.Close()
		s.index = nil
	}
}

// Close closes the files. It comes after the view's.
func (s *Saved) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unload()
}
