package segfile

import (
	"errors"
	"io"

	"github.com/furrow/furrow/index"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

func (s *Segment) emptyIndexes() *indexes {
	return &indexes{
		dir:      s.dir,
		base:     s.Base,
		offsets:  table{dir: s.dir, base: s.Base, suffix: segment.Index, width: index.OffsetEntrySize},
		times:    table{dir: s.dir, base: s.Base, suffix: segment.TimeIndex, width: index.TimeEntrySize},
		builder:  index.NewBuilder(s.dir.IndexInterval.Load()),
		next:     s.Base,
		inMemory: s.dir.ReadOnly || !s.log.installed(),
	}
}

// indexed returns indexes that cover the whole segment. The caller holds indexMu.
func (s *Segment) indexed() (*indexes, error) {
	// Mappings exist only while the pool counts the segment as open.
	if err := s.log.with(func(vfs.File) error { return nil }); err != nil {
		return nil, err
	}

	span, err := s.Span()
	if err != nil {
		return nil, err
	}
	x := s.index
	if x != nil && (x.attached || x.size >= span.End) {
		return x, nil
	}
	if x == nil {
		if x, err = s.fromSeal(span); err != nil {
			return nil, err
		}
	}
	if x, err = s.extend(x, span); err != nil {
		return nil, err
	}
	s.index = x
	if span.Limit != 0 {
		x.finish()
	}
	if span.Limit > x.next {
		x.damaged = x.damaged || span.Limit > span.GapsBelow
		if !x.damaged {
			x.next = span.Limit // the rest was compacted away
		}
	}
	x.save(x.seal())
	return x, nil
}

// Prepare builds a new segment's indexes and seal ahead of their first use, which
// does so if this fails.
func (s *Segment) Prepare() {
	s.indexMu.Lock()
	defer s.unlockIndex()
	_, _ = s.indexed()
}

// fromSeal returns the indexes as far as the seal vouches for them.
func (s *Segment) fromSeal(span segment.Span) (*indexes, error) {
	empty := s.emptyIndexes()
	if s.dir.ReadOnly {
		// What is built now stays in the heap, so bound it.
		const maxEntries = 16 << 10
		empty.builder.Interval = max(empty.builder.Interval, span.End/maxEntries)
	}
	empty.compacted = span.Limit != 0 && span.Limit <= span.GapsBelow
	seal, ok, err := s.readSeal()
	if err != nil || !ok {
		return empty, err
	}
	if span.Limit != 0 && (seal.Size > span.End || seal.Size == span.End && seal.Next < span.Limit) {
		empty.inMemory, empty.damaged = true, true
	}
	// Beside a live writer, a seal may be ahead of what we have seen.
	ahead := s.dir.ReadOnly && span.Limit == 0
	if seal.Size > span.End && !ahead || span.Limit != 0 && seal.Next > span.Limit {
		return empty, nil
	}

	x := *empty
	x.offsets.stored, x.times.stored = seal.Offsets, seal.Times
	x.builder, x.builder.Interval = seal.Builder, empty.builder.Interval
	x.size, x.next, x.arrival, x.damaged = seal.Size, seal.Next, seal.Arrival, x.damaged || seal.Damaged
	x.saved, x.compacted = seal, seal.Compacted
	for _, t := range []*table{&x.offsets, &x.times} {
		exact, err := t.verify()
		if errors.Is(err, errStale) {
			if seal.Size == span.End {
				empty.arrival = seal.Arrival
			}
			return empty, nil
		}
		if err != nil {
			return nil, err
		}
		if !exact {
			x.saved = sidefile.Seal{}
		}
	}
	return &x, nil
}

// extend indexes the batches that x does not cover yet.
func (s *Segment) extend(x *indexes, span segment.Span) (*indexes, error) {
	if x.size >= span.End {
		return x, nil
	}
	resumed := x.size
	var scan segment.Scanner
	span.Position, span.Offset = x.size, x.next
	for scan.Reset(s, span); span.Limit == 0 || scan.Offset < span.Limit; {
		b, err := scan.Next()
		if err == nil {
			position := scan.Position - int64(len(b))
			due := x.observe(position, b)
			if due {
				x.addEntry(position, b)
			}
			x.size, x.next = scan.Position, scan.Offset
			continue
		}
		if errors.Is(err, io.EOF) {
			break
		}
		damage, ok := errors.AsType[*logerr.CorruptError](err)
		if !ok {
			return nil, err
		}
		if resumed > 0 && damage.Position == resumed && s.index == nil {
			// Either the log or the seal is wrong. Starting over shows which.
			return s.extend(s.emptyIndexes(), segment.Span{End: span.End, Limit: span.Limit, GapsBelow: span.GapsBelow})
		}
		if err := scan.SkipDamage(damage); err != nil {
			return nil, err
		}
		x.damaged = true
	}
	x.size, x.next = span.End, scan.Offset
	if known := s.arrival.Load(); known != 0 && span.Limit != 0 {
		x.arrival = known
	} else if x.arrival == 0 || resumed > 0 {
		info, err := s.dir.FS.Stat(s.Path())
		if err != nil {
			return nil, s.missingAsDamage(err)
		}
		x.arrival = info.ModTime.UnixMilli()
	}
	return x, nil
}

// IndexesSound reports whether the seal vouches for the index files as they are.
// A segment that is still growing need not have one.
func (s *Segment) IndexesSound(growing bool) (bool, error) {
	seal, ok, err := s.readSeal()
	if !ok {
		return growing, err
	}
	x := s.emptyIndexes()
	x.offsets.stored, x.times.stored = seal.Offsets, seal.Times
	for _, t := range []*table{&x.offsets, &x.times} {
		if exact, err := t.verify(); errors.Is(err, errStale) || err == nil && !exact && !growing {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return growing || seal.Size == s.size.Load(), nil
}
