package recovery

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment"
)

// The suffixes that Kafka's cleaner adds while it replaces segments: the new
// files go from .cleaned to .swap, then the old ones become .deleted, and last
// the new ones lose their suffix.
const (
	CleanedSuffix = ".cleaned"
	SwapSuffix    = ".swap"
	deleted       = ".deleted"
)

// StagedSuffix ends the name of a file that a backup has yet to put in its place.
const StagedSuffix = ".staged"

// IsUnfinishedCopy reports whether a suffix is that of a log file which a rewrite, a
// truncation or a backup has written and not put in its place.
func IsUnfinishedCopy(suffix string) bool {
	return suffix == segment.Log+CleanedSuffix || suffix == segment.Log+StagedSuffix || IsTruncationSuffix(suffix)
}

// Snapshot ends the name of Kafka's record of its producers at an offset.
const Snapshot = ".snapshot"

// Companions are the files that describe a segment and mean nothing without it.
var Companions = []string{segment.Index, segment.TimeIndex, sidefile.TxnIndexSuffix, sidefile.SealSuffix}

// file is a name of the form that segment.Name makes.
type file struct {
	base   int64
	suffix string
}

func (f file) name() string { return segment.Name(f.base, f.suffix) }

func (f file) isLog() bool {
	return f.suffix == segment.Log || f.suffix == segment.Log+SwapSuffix || f.isForTruncation()
}

func (f file) isForTruncation() bool { return IsTruncationSuffix(f.suffix) }

// list returns the numbered files that remain once any swap is finished or
// undone, and puts the stages that do so in the plan.
func (p *Plan) list() ([]file, error) {
	entries, err := p.Source.FS.List(p.Source.Path)
	if err != nil {
		return nil, err
	}
	var files []file
	for _, e := range entries {
		p.hasBrokersFiles = p.hasBrokersFiles || e.Name == sidefile.EpochCheckpoint || e.Name == sidefile.PartitionMetadata
		if base, suffix, ok := segment.ParseName(e.Name); ok && !e.IsDir {
			files = append(files, file{base, suffix})
		}
	}

	if s := p.found; s != nil && s.Start == s.TruncatedTo {
		p.resetUnfinished = slices.Contains(files, file{s.TruncatedTo, TruncationSuffix(s.Truncations)})
	}
	p.renames.planTruncation(&files, p.State)

	// While a group still has a .cleaned file its old segments are untouched,
	// so its .swap files are given up. They go first, or else a crash could
	// make them look complete.
	lowestCleaned := int64(math.MaxInt64)
	for _, f := range files {
		if strings.HasSuffix(f.suffix, CleanedSuffix) {
			lowestCleaned = min(lowestCleaned, f.base)
		}
	}
	p.renames.remove(&files, func(f file) bool { return strings.HasSuffix(f.suffix, SwapSuffix) && f.base >= lowestCleaned })

	from, to, err := p.Source.swapRange(files)
	if err != nil {
		return nil, err
	}
	p.renames.remove(&files, func(f file) bool {
		replaced := f.base >= from && f.base < to && (f.suffix == segment.Log || slices.Contains(Companions, f.suffix))
		outdated := (f.suffix == sidefile.SealSuffix || strings.HasSuffix(f.suffix, sidefile.KeysSuffix)) && p.Source.Kafka != nil
		return replaced || outdated || strings.HasSuffix(f.suffix, CleanedSuffix) || strings.HasSuffix(f.suffix, deleted)
	})

	// Logs come before their companions, which would count as replaced for
	// as long as a .log.swap is there.
	for _, logs := range []bool{true, false} {
		var stage []change
		for _, f := range files {
			if strings.HasSuffix(f.suffix, SwapSuffix) && f.isLog() == logs {
				stage = append(stage, change{f.name(), strings.TrimSuffix(f.name(), SwapSuffix)})
			}
		}
		p.renames.addStage(stage)
	}
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.base, b.base) })
	return files, nil
}

// swapRange returns the offsets that the .log.swap files cover.
func (s Source) swapRange(files []file) (from, to int64, err error) {
	from = math.MaxInt64
	for _, f := range files {
		if f.suffix != segment.Log+SwapSuffix {
			continue
		}
		found, err := s.scan(Segment{f.base, f.suffix}, segment.Span{Offset: f.base, GapsBelow: math.MaxInt64}, 0)
		if err != nil {
			return 0, 0, err
		}
		if found.damage != nil {
			// It was synced before it got this name, and without its end
			// there is no telling which segments it replaces.
			return 0, 0, found.damage
		}
		from, to = min(from, f.base), max(to, found.next, f.base+1)
	}
	return from, to, nil
}

// findObsolete notes the files that describe data beyond the log's end.
func (p *Plan) findObsolete(files []file) {
	torn := len(p.TornTail) > 0
	for _, f := range files {
		switch {
		case (f.base > p.End.Segment || f.base < min(p.Start, p.Segments[0].Base)) && slices.Contains(Companions, f.suffix),
			f.base > p.End.Offset && f.suffix == Snapshot,
			f.base == p.End.Segment && f.suffix == sidefile.SealSuffix && torn:
			p.obsolete = append(p.obsolete, f.name())
		}
	}
}
