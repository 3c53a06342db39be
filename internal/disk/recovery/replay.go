package recovery

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// dueForReplay returns the part of an entry that a log with that state may lack. All else
// is on disk, or has since been truncated, rewritten or deleted: each of those saves the
// state first, with the recovery point beyond what it changes.
func dueForReplay(e journal.Entry, state sidefile.State) (journal.Entry, bool) {
	point := state.Recovery
	if e.Truncations != state.Truncations || e.Segment < point.Segment {
		return e, false
	}
	if e.Segment == point.Segment && e.Position < point.Position {
		skipped := min(point.Position, e.End()) - e.Position
		e.Position, e.Bytes = e.Position+skipped, e.Bytes[skipped:]
	}
	return e, len(e.Bytes) > 0
}

// planReplay has the rest of the survey see the segments as the journal says they were.
func (p *Plan) planReplay() error {
	entries := p.Source.Journal
	p.Source.Journal = nil // a later survey of this source finds them in its FS
	bySegment := map[int64][]journal.Entry{}
	for _, e := range entries {
		due := true
		if p.State != nil {
			e, due = dueForReplay(e, *p.State)
		}
		if due {
			bySegment[e.Segment] = append(bySegment[e.Segment], e)
		}
	}
	patches := map[string]*patch{}
	for i, seg := range p.Segments {
		entries := bySegment[seg.Base]
		delete(bySegment, seg.Base)
		if len(entries) == 0 || seg.Suffix != segment.Log {
			continue
		}
		compacted, err := p.isCompacted(seg, p.Segments[i+1:])
		if err != nil {
			return err
		}
		if compacted {
			continue
		}
		lacking, err := findLacking(p.Source.FS, p.Source.path(seg), entries)
		if err != nil {
			return err
		}
		if p.State == nil {
			p.Unreplayed = p.Unreplayed || len(lacking.entries) > 0
			continue
		}
		p.journaled = append(p.journaled, seg)
		if len(lacking.entries) > 0 {
			patches[p.Source.path(seg)] = lacking
		}
	}
	// Without a state, retention may account for a segment that is gone.
	p.Unreplayed = p.Unreplayed || p.State != nil && len(bySegment) > 0
	if len(patches) == 0 {
		return nil
	}
	if overtaken, err := p.isOvertaken(); overtaken || err != nil {
		return err
	}
	p.overlay = &overlay{p.Source.FS, patches}
	p.Source.FS = p.overlay
	return nil
}

// isOvertaken reports whether a writer has saved the state since a reader read it. That one
// has replayed the journal, and may have put other files in the segments' places.
func (p *Plan) isOvertaken() (bool, error) {
	if !p.Source.Live {
		return false, nil
	}
	file, err := sidefile.ReadState(p.Source.FS, p.Source.Path)
	if err != nil {
		return false, err
	}
	state, ok := file.State()
	return ok && state != *p.State, nil
}

// findLacking returns those of the entries whose bytes the file does not have.
func findLacking(fsys vfs.FS, path string, entries []journal.Entry) (*patch, error) {
	id, _, err := fsys.Identify(path)
	if err != nil {
		return nil, err
	}
	lacking := &patch{file: id}
	return lacking, vfs.With(fsys, path, vfs.Read, func(f vfs.File) error {
		var stored []byte
		for _, e := range entries {
			stored = slices.Grow(stored[:0], len(e.Bytes))[:len(e.Bytes)]
			n, err := f.ReadAt(stored, e.Position)
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			if !bytes.Equal(stored[:n], e.Bytes) {
				e.Bytes = bytes.Clone(e.Bytes) // or it would keep the whole journal in memory
				lacking.entries = append(lacking.entries, e)
			}
		}
		return nil
	})
}

// limitReplay keeps readers from being shown bytes beyond the log's end, in whose place a
// writer will put others.
func (p *Plan) limitReplay() {
	if p.overlay == nil || !p.Source.Live {
		return
	}
	for _, seg := range p.AfterBreak {
		delete(p.overlay.patches, p.Source.path(seg))
	}
	if last := p.overlay.patches[p.Source.path(Segment{p.End.Segment, segment.Log})]; last != nil {
		last.truncate(p.End.Position)
	}
}

// WithReplay returns fsys with the segments as they will be after [Plan.Replay].
func (p *Plan) WithReplay(fsys vfs.FS) vfs.FS {
	if p.overlay == nil {
		return fsys
	}
	return &overlay{fsys, p.overlay.patches}
}

// Replay writes what the segments lack of the journal through fsys, and does not sync it.
// It is the first step of Apply.
func (p *Plan) Replay(fsys vfs.FS) error {
	if p.overlay == nil {
		return nil
	}
	for _, seg := range p.journaled {
		if lacking := p.overlay.patches[p.Source.path(seg)]; lacking != nil {
			if err := vfs.With(fsys, p.Source.path(seg), vfs.Write, lacking.writeTo); err != nil {
				return err
			}
		}
	}
	p.Source.FS, p.overlay = p.overlay.FS, nil
	return nil
}

func (p *patch) writeTo(f vfs.File) error {
	for _, e := range p.entries {
		if err := space.WriteLog(f, space.Essential, e.Bytes, e.Position); err != nil {
			return err
		}
	}
	return nil
}

// ReplayOnly makes all that the journal holds of a partition durable in its segments, and
// changes nothing else. It reports [Plan.Unreplayed].
func ReplayOnly(source Source) (unreplayed bool, err error) {
	if len(source.Journal) == 0 {
		return false, nil
	}
	p, err := newPlan(source)
	if err == nil {
		_, err = p.listSegments()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	if err == nil {
		err = p.Replay(source.FS)
	}
	if err != nil {
		return false, err
	}
	for _, seg := range p.journaled {
		info, err := source.FS.Stat(p.Source.path(seg))
		if err != nil {
			return false, err
		}
		var from int64
		if point := p.State.Recovery; seg.Base == point.Segment {
			from = point.Position
		}
		if err := Rewrite(source.FS, p.Source.path(seg), from, info.Size); err != nil {
			return false, err
		}
	}
	return p.Unreplayed, nil
}
