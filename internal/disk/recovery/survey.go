package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// Survey plans a partition's recovery. It reads the log from the recovery
// point on and nothing else, and changes nothing.
func Survey(source Source) (*Plan, error) {
	return retryWhileLive(source, func() (*Plan, error) { return surveyOnce(source) })
}

// retryWhileLive repeats a survey while a live writer renames or removes the files
// that it has just listed.
func retryWhileLive(source Source, survey func() (*Plan, error)) (*Plan, error) {
	const maxTries = 50
	for try := 1; ; try++ {
		plan, err := survey()
		if !source.Live || !errors.Is(err, fs.ErrNotExist) || try == maxTries {
			return plan, err
		}
	}
}

func surveyOnce(source Source) (*Plan, error) {
	p, err := newPlan(source)
	if err != nil {
		return nil, err
	}
	return p, p.survey()
}

// newPlan returns a plan that knows only the state.
func newPlan(source Source) (*Plan, error) {
	// The state comes before the listing, so that beside a live writer the
	// listing holds all that the state speaks of.
	file, err := sidefile.ReadState(source.FS, source.Path)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", source, err)
	}
	p := &Plan{Source: source, StateFile: file}
	switch state, ok := file.State(); {
	case !ok || state.Identity != source.ID:
	case source.Kafka != nil:
		p.found = &state
	default:
		p.State = &state
	}
	return p, nil
}

// Resurvey is Survey for a reader that has checked the log as far as seen says.
func Resurvey(source Source, seen sidefile.State) (*Plan, error) {
	return retryWhileLive(source, func() (*Plan, error) {
		p := &Plan{Source: source, State: &seen}
		return p, p.survey()
	})
}

// ErrGone is a partition whose directory is missing or empty.
var ErrGone = fmt.Errorf("%w: the partition is gone", logerr.ErrCorrupt)

func (p *Plan) survey() error {
	err := p.read()
	if errors.Is(err, fs.ErrNotExist) {
		if there, statErr := vfs.Exists(p.Source.FS, p.Source.Path); statErr == nil && !there {
			err = fmt.Errorf("%w: there is no directory %s; restore it, or repair the store to start the partition afresh", ErrGone, p.Source.Path)
		}
	}
	if err != nil {
		return fmt.Errorf("%v: %w", p.Source, err)
	}
	return nil
}

// listSegments finds the segments, and what the journal adds to them. It returns all
// numbered files.
func (p *Plan) listSegments() ([]file, error) {
	files, err := p.list()
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		if f.isLog() {
			p.Segments = append(p.Segments, Segment{f.base, f.suffix})
		}
	}
	return files, p.planReplay()
}

func (p *Plan) read() error {
	source := p.Source
	files, err := p.listSegments()
	if err != nil {
		return err
	}
	if err := p.readBrokersEpochs(); err != nil {
		return err
	}
	switch {
	case p.State != nil:
		err = p.fromState(*p.State)
	case len(p.Segments) > 0 && source.Kafka != nil:
		err = p.fromKafka(source.Kafka.RecoveryPoint)
	case len(p.Segments) > 0:
		err = p.fromNewest()
	case source.Kafka != nil:
		p.Start = max(source.Start, source.Kafka.RecoveryPoint)
		p.beginAt(p.Start)
	case source.New:
		p.beginAt(0)
	default:
		err = fmt.Errorf("%w: %s holds neither a segment nor a state file", ErrGone, source.Path)
	}
	if err != nil {
		return err
	}
	p.limitReplay()
	p.findObsolete(files)
	if err := p.summarize(files); err != nil {
		return err
	}
	p.noteBroker()
	return nil
}

// find returns the index of the first segment whose base is at least offset.
func (p *Plan) find(offset int64) (i int, exact bool) {
	return slices.BinarySearchFunc(p.Segments, offset, func(s Segment, offset int64) int { return cmp.Compare(s.Base, offset) })
}

// expect puts a segment in the list whether or not its file is there.
func (p *Plan) expect(base int64) int {
	i, exact := p.find(base)
	if !exact {
		p.Segments = slices.Insert(p.Segments, i, Segment{base, segment.Log})
	}
	return i
}

// beginAt ends the log with a new, empty segment.
func (p *Plan) beginAt(offset int64) {
	p.expect(offset)
	p.End, p.Durable, p.create = sidefile.Point{Offset: offset, Segment: offset}, offset, true
}

func (p *Plan) fromState(state sidefile.State) error {
	point := state.Recovery
	p.Start, p.GapsBelow, p.Durable = state.Start, state.GapsBelow, point.Offset
	if p.Source.Kafka != nil && len(p.Segments) > 0 {
		// A broker deletes old segments without updating the state file, perhaps even
		// the one that holds the recovery point.
		p.Start = max(p.Start, p.Segments[0].Base)
		if p.Segments[0].Base > point.Segment {
			point = sidefile.Point{Offset: p.Segments[0].Base, Segment: p.Segments[0].Base}
		}
	}
	if len(p.Segments) == 0 || p.Segments[0].Base > p.Start {
		p.expect(min(p.Start, point.Segment))
	}
	if after, _ := p.find(point.Segment + 1); after > 0 {
		compacted, err := p.isCompacted(p.Segments[after-1], p.Segments[after:])
		if err != nil {
			return err
		}
		if compacted {
			point = sidefile.Point{Offset: p.Segments[after].Base, Segment: p.Segments[after].Base}
			p.skipCompacted(p.Segments[after-1], point.Offset)
		}
	}
	i := p.expect(point.Segment)
	info, err := p.Source.FS.Stat(p.Source.path(p.Segments[i]))
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return err
	}
	if !missing && info.Size >= point.Position {
		return p.scanFrom(i, segment.Span{Position: point.Position, Offset: point.Offset, GapsBelow: p.GapsBelow}, 0)
	}

	// Data is gone from before the point. That is no reason to set aside what was
	// written after it.
	if later, _ := p.find(max(point.Offset, point.Segment+1)); later < len(p.Segments) {
		return p.scanFrom(later, segment.Span{Offset: p.Segments[later].Base, GapsBelow: p.GapsBelow}, 0)
	}
	p.End, p.LastSegmentShort, p.create = point, point.Position > 0, point.Position == 0
	return nil
}

// fromKafka has a recovery point without a position, so it reads all of the
// segment that holds it.
func (p *Plan) fromKafka(point int64) error {
	if err := p.Source.refuseLegacy(p.Segments); err != nil {
		return err
	}
	i, exact := p.find(point)
	if !exact && i > 0 {
		i--
	}
	if err := p.scanFrom(i, segment.Span{Offset: p.Segments[i].Base, GapsBelow: math.MaxInt64}, point); err != nil {
		return err
	}
	p.Start, p.GapsBelow = max(p.Source.Start, p.earlierStart(), p.Segments[0].Base), p.End.Offset
	p.Durable = max(point, p.Start)
	if p.Durable > p.End.Offset {
		p.beginAt(p.Durable) // what lies between is missing, or before the start
	}
	return nil
}

func (p *Plan) fromNewest() error {
	last := len(p.Segments) - 1
	span := segment.Span{Offset: p.Segments[last].Base}
	if p.Source.HasGaps {
		span.GapsBelow = math.MaxInt64
	}
	p.Durable = span.Offset
	if err := p.scanFrom(last, span, 0); err != nil {
		return err
	}
	p.Start, p.GapsBelow = p.Segments[0].Base, min(span.GapsBelow, p.End.Offset)
	if p.Source.Start <= p.End.Offset {
		p.Start = max(p.Start, p.Source.Start)
	}
	p.Durable = max(p.Durable, p.Start)
	return nil
}

// scanFrom follows the log from a place in segment i to its end, and sets aside
// all that comes after. Damage below the offset trusted is passed over.
func (p *Plan) scanFrom(i int, span segment.Span, trusted int64) error {
	for ; ; i++ {
		seg, later := p.Segments[i], p.Segments[i+1:]
		span.Limit = 0
		if len(later) > 0 && span.GapsBelow > span.Offset {
			span.Limit = later[0].Base
		}
		var found scanned
		compacted, err := p.isCompacted(seg, later)
		if err == nil && !compacted {
			found, err = p.Source.scan(seg, span, trusted)
		}
		if err == nil && found.damage != nil && p.mayBeCompacted(later) && found.next != later[0].Base {
			compacted, err = p.Source.looksCompacted(seg, later[0].Base)
		}
		if err != nil {
			return err
		}
		if compacted {
			p.skipCompacted(seg, later[0].Base)
			span.Position, span.Offset = 0, later[0].Base
			continue
		}
		p.Tail.Add(found.seen)
		p.End = sidefile.Point{Offset: found.next, Segment: seg.Base, Position: found.end}
		if err := p.planTail(seg, found, len(later) == 0); err != nil {
			return err
		}
		if len(later) == 0 {
			p.Broken = found.garbled
			return nil
		}
		// Bad bytes between two segments that follow on have cost no record.
		gap := later[0].Base > found.next && later[0].Base <= span.GapsBelow && found.damage == nil
		if later[0].Base != found.next && !gap {
			p.Segments, p.AfterBreak, p.Broken = slices.Clip(p.Segments[:i+1]), later, true
			return p.planAfterBreak(later)
		}
		span.Position, span.Offset = 0, later[0].Base
	}
}

// planTail plans what becomes of a scanned segment's end.
func (p *Plan) planTail(seg Segment, found scanned, last bool) error {
	if p.Source.Live || found.unsynced == found.size && last {
		return nil
	}
	p.tails = append(p.tails, unsyncedTail{seg.Base, found.unsynced, found.end})
	if found.damage == nil {
		return nil
	}
	end, err := p.Source.lastNonZero(seg, found.end, found.size)
	if end > found.end {
		p.TornTail = append(p.TornTail, TornRange{seg.Base, found.end, end - found.end, found.damage.Reason})
	}
	return err
}

// planAfterBreak plans the removal of the segments after a break.
func (p *Plan) planAfterBreak(later []Segment) error {
	if p.Source.Live {
		return nil
	}
	for _, seg := range later {
		info, err := p.Source.FS.Stat(p.Source.path(seg))
		if err != nil {
			return err
		}
		end, err := p.Source.lastNonZero(seg, 0, info.Size)
		if err != nil {
			return err
		}
		if end == 0 {
			p.obsolete = append(p.obsolete, segment.Name(seg.Base, segment.Log))
		} else {
			p.TornTail = append(p.TornTail, TornRange{seg.Base, 0, end, "the log breaks off before this segment"})
		}
	}
	return nil
}
