// Package audit checks all of a partition, and repairs one that is damaged.
package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// Findings is what an inspection of one partition found.
type Findings struct {
	Records, Bytes int64 // that are intact
	Segments       int
	Damage         []*logerr.CorruptError
	Notes          []string // of what the next writable open, or use, sets right

	// Holes are in the unsynced tail, with intact batches after them. A power cut
	// leaves such, so they are no damage, and the torn tail starts at the first.
	// Repair keeps the batches, and so makes gaps of the holes.
	Holes []*logerr.CorruptError

	plan      *recovery.Plan
	segments  []finding
	strays    []recovery.Segment    // named for offsets that the log already has
	beyond    recovery.BatchSummary // past the end that recovery would give the log
	markers   []marker              // in the place of those that are lost
	gapsBelow int64
	end       int64 // the offset after the last that is intact or known to be lost
}

// finding is what is wrong with one segment.
type finding struct {
	base     int64
	size     int64
	missing  bool
	unsynced bool                   // it reaches past the recovery point
	damage   []*logerr.CorruptError // holes and unfinished tails too
	bad      []extent               // the bytes that are not intact batches, in order
	markers  []marker               // that a repair adds
}

// isReplaced reports whether a repair writes the segment anew.
func (f finding) isReplaced() bool { return f.missing || len(f.bad)+len(f.markers) > 0 }

type extent struct {
	from, to int64
	padding  bool // zeros that cost no record
}

// Inspect reads and decodes every batch of a planned partition, those that
// recovery would set aside included. It tells progress of the bytes that it gets
// through, and changes nothing.
func Inspect(ctx context.Context, plan *recovery.Plan, dir *segfile.Dir, progress func(bytes int64)) (*Findings, error) {
	return inspect(ctx, plan, dir, progress, func(*segfile.Segment) bool { return true })
}

// inspect is Inspect for the segments that are wanted.
func inspect(ctx context.Context, plan *recovery.Plan, dir *segfile.Dir, progress func(int64), wanted func(*segfile.Segment) bool) (*Findings, error) {
	in := inspection{Findings: &Findings{plan: plan, end: plan.End.Offset}, dir: dir, progress: progress}
	in.txns.open, in.remains = map[int64][]piece{}, map[int64][]byte{}
	if plan.State == nil && plan.Source.Kafka == nil {
		in.note("the state file is missing or garbled, so a loss at either end of the log would not show")
	}
	in.gapsBelow = plan.GapsBelow
	if plan.Source.Kafka != nil && plan.GapsBelow == plan.End.Offset {
		in.gapsBelow = math.MaxInt64 // the plan allows for Kafka's gaps only as far as its own end
	}
	dir.GapsBelow.Store(in.gapsBelow)
	beyond := slices.IndexFunc(plan.AfterBreak, func(s recovery.Segment) bool { return s.Base >= plan.End.Offset })
	if beyond < 0 {
		beyond = len(plan.AfterBreak)
	}
	in.strays = plan.AfterBreak[:beyond]
	for _, stray := range in.strays {
		in.note(fmt.Sprintf("%s is named for offsets that the log has, and the next writable open sets it aside",
			dir.File(stray.Base, stray.Suffix)))
	}
	all := slices.Concat(plan.Segments[plan.SegmentsBeforeStart():], plan.AfterBreak[beyond:])
	for i, planned := range all {
		seg := dir.Segment(planned.Base, planned.Suffix)
		switch {
		case i+1 < len(all):
			seg.SetRolled(all[i+1].Base)
		case plan.LastSegmentShort:
			seg.SetRolled(plan.End.Offset)
		default:
			seg.SetRolled(0)
		}
		var err error
		if wanted(seg) {
			err = in.segment(ctx, seg)
		}
		seg.Close()
		if err != nil {
			return nil, fmt.Errorf("%v: %w", plan.Source, err)
		}
	}
	if in.staleIndexes > 0 {
		in.note(fmt.Sprintf("the indexes of %d segments are missing or wrong, and will be rebuilt at their first use", in.staleIndexes))
	}
	in.classify()
	return in.Findings, in.findMarkers()
}

type inspection struct {
	*Findings
	dir          *segfile.Dir
	progress     func(int64)
	scan         segment.Scanner
	decoder      batch.Decoder
	intact       int64 // the offset after the last intact batch
	staleIndexes int
	txns         transactions
	remains      map[int64][]byte // see evidence
}

func (in *inspection) note(text string) {
	in.Notes = append(in.Notes, fmt.Sprintf("%v: %s", in.plan.Source, text))
}

// isUnsynced reports whether seg reaches past the recovery point.
func isUnsynced(seg *segfile.Segment, plan *recovery.Plan) bool {
	return seg.Limit() == 0 || seg.Limit() > plan.Durable
}

func (in *inspection) segment(ctx context.Context, seg *segfile.Segment) error {
	f := finding{base: seg.Base, unsynced: isUnsynced(seg, in.plan)}
	err := in.read(ctx, seg, &f)
	if damage, ok := errors.AsType[*logerr.CorruptError](err); ok {
		err = nil
		if damage.Next > damage.First { // a missing segment that held nothing is no loss
			f.damage = append(f.damage, damage)
		}
	}
	in.segments, in.Segments = append(in.segments, f), in.Segments+1
	if err != nil || len(f.damage) > 0 || f.size == 0 || in.plan.Source.Kafka != nil {
		return err
	}
	sound, err := seg.IndexesSound(f.unsynced)
	if !sound {
		in.staleIndexes++
	}
	return err
}

// read returns damage only if that is the absence of bytes.
func (in *inspection) read(ctx context.Context, seg *segfile.Segment, f *finding) error {
	seg.LearnGaps()
	in.gapsBelow = in.dir.GapsBelow.Load()
	span, err := seg.Span()
	if err != nil {
		f.missing = true
		return err
	}
	f.size = span.End
	scan, reported := &in.scan, int64(0)
	defer func() { in.progress(span.End - reported) }()
	for scan.Reset(seg, span); ; {
		if !scan.Buffered() {
			in.progress(scan.Position - reported)
			reported = scan.Position
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		damage, err := in.batch(seg)
		switch {
		case errors.Is(err, io.EOF):
			in.end = max(in.end, scan.Offset)
			return seg.CheckEnd(scan.Span)
		case err != nil:
			return err
		case damage == nil:
			continue
		}
		if scan.Position == scan.End && span.Limit == 0 {
			damage.Next = max(damage.Next, in.plan.Durable)
		}
		end, err := recovery.LastNonZero(seg, damage.Position, damage.Position+damage.Length)
		if err != nil {
			return err
		}
		in.keepRemains(seg, damage)
		padding := end == damage.Position && damage.Next == damage.First
		f.bad = append(f.bad, extent{damage.Position, damage.Position + damage.Length, padding})
		if !padding && damage.First == span.Limit && span.Limit != 0 {
			in.note(fmt.Sprintf("%s has %d stray bytes after its last batch", seg.Path(), damage.Length))
		} else if !padding {
			f.damage = append(f.damage, seg.Describe(damage))
		}
	}
}

// batch checks the next batch, or moves past the damage that is there instead.
func (in *inspection) batch(seg *segfile.Segment) (*logerr.CorruptError, error) {
	scan := &in.scan
	before := scan.Span
	b, err := scan.Next()
	if damage, ok := errors.AsType[*logerr.CorruptError](err); ok && damage.File == "" {
		if err := scan.SkipDamage(damage); err != nil {
			return nil, err
		}
		// A live writer may have been in the middle of that batch.
		after := scan.Span
		scan.Reset(seg, before)
		b, err = scan.Next()
		if errors.Is(err, logerr.ErrCorrupt) {
			scan.Reset(seg, after)
			return damage, nil
		}
	}
	if err != nil {
		return nil, err
	}

	if b.NextOffset() > in.plan.End.Offset {
		in.beyond.Observe(b)
	}
	in.decoder.Recycle()
	var record batch.Record
	for err = in.decoder.Reset(b); err == nil && in.decoder.More(); {
		err = in.decoder.Next(&record)
	}
	if errors.Is(err, logerr.ErrCorrupt) || errors.Is(err, logerr.ErrTooLarge) {
		in.intact = scan.Offset // recovery keeps it, since its checksum holds
		return &logerr.CorruptError{
			Position: before.Position, Length: b.Size(), First: b.BaseOffset(), Next: b.NextOffset(), Reason: err.Error(),
		}, nil
	}
	in.Bytes, in.intact = in.Bytes+b.Size(), scan.Offset
	in.txns.observe(b, place{seg.Base, before.Position})
	if !b.IsControl() {
		in.Records += int64(b.Count())
	}
	return nil, err
}

// classify sorts what is wrong into damage, holes and unfinished tails. Past the
// recovery point, the disk may have kept any page and lost any other.
func (in *inspection) classify() {
	for _, f := range in.segments {
		for _, d := range f.damage {
			switch {
			case !in.pastPoint(f.base, d):
				in.Damage = append(in.Damage, d)
			case d.First >= in.intact:
				in.note(fmt.Sprintf("%s has an unfinished tail from byte %d on, which the next writable open sets aside", d.File, d.Position))
			case in.plan.State == nil:
				// The recovery point is lost, or is a broker's, which lags by up to
				// a segment. These bytes may well have been on disk.
				d.Reason += "; unless it is repaired first, the next writable open sets aside the log from here on"
				in.Damage = append(in.Damage, d)
			default:
				in.Holes = append(in.Holes, d)
			}
		}
	}
}

// pastPoint reports whether d, found in the segment with that base, is in the part
// of the log that recovery sets aside as a torn tail.
func (in *inspection) pastPoint(base int64, d *logerr.CorruptError) bool {
	end := in.plan.End
	if in.plan.LastSegmentShort || d.First < in.plan.Durable {
		return false
	}
	// A seal from when the segment was idle makes a lost tail look like a missing successor,
	// whose position is 0.
	return base > end.Segment || base == end.Segment && (d.Position >= end.Position || d.First >= end.Offset)
}

// HoleNotes describes the holes, for a report that leaves them as they are.
func (f *Findings) HoleNotes() []string {
	var notes []string
	for _, d := range f.Holes {
		notes = append(notes, fmt.Sprintf("%v: %s has a hole at byte %d, past the recovery point, as a power cut leaves in unsynced data; "+
			"the next writable open sets aside all from offset %d on, unless a repair first keeps the intact batches after the hole",
			f.plan.Source, d.File, d.Position, f.plan.End.Offset))
	}
	return notes
}

// Losses returns all that [Findings.Repair] makes a gap of: the damage, then the holes.
func (f *Findings) Losses() []*logerr.CorruptError { return slices.Concat(f.Damage, f.Holes) }
