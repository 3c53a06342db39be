package segfile

import (
	"errors"
	"io"
	"math"

	"github.com/furrow/furrow/index"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// flushEvery is how many entries gather in the heap before they are written.
const flushEvery = 512

// indexes is a segment's two indexes and how far they reach. Segment.indexMu
// guards it, except that the builder is the appender's once it has attached.
type indexes struct {
	offsets, times table
	builder        index.Builder

	size, next int64 // the position and offset indexed so far, until attached
	arrival    int64
	damaged    bool
	compacted  bool
	attached   bool

	saved sidefile.Seal // what the files are known to say
	// inMemory keeps the files untouched: they are not ours, or they are the
	// evidence that data is missing.
	inMemory bool
}

func (x *indexes) release() {
	if x != nil {
		x.offsets.release()
		x.times.release()
	}
}

func (x *indexes) inHeap() bool { return len(x.offsets.pending) > 0 }

func (s *Segment) emptyIndexes() *indexes {
	return &indexes{
		offsets:  table{dir: s.dir, base: s.Base, suffix: segment.Index, width: index.OffsetEntrySize},
		times:    table{dir: s.dir, base: s.Base, suffix: segment.TimeIndex, width: index.TimeEntrySize},
		builder:  index.NewBuilder(s.dir.IndexInterval.Load()),
		next:     s.Base,
		inMemory: s.dir.ReadOnly || !s.installed(),
	}
}

// indexed returns indexes that cover the whole segment. The caller holds indexMu.
func (s *Segment) indexed() (*indexes, error) {
	// Mappings exist only while the pool counts the segment as open.
	if err := s.withFile(func(vfs.File) error { return nil }); err != nil {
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
	s.save(x, x.seal(s.Base))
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
			due := s.observe(x, position, b)
			if due {
				s.addEntry(x, position, b)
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

// observe counts the batch at position, and reports whether it is due an index entry.
func (s *Segment) observe(x *indexes, position int64, b batch.Batch) bool {
	last := b.NextOffset() - 1 - s.Base
	if last > math.MaxInt32 || position > math.MaxInt32 { // no writer makes such a segment
		x.damaged = true
		return false
	}
	return x.builder.Observe(position, last, b.MaxTimestamp())
}

func (s *Segment) addEntry(x *indexes, position int64, b batch.Batch) {
	x.offsets.pending = x.builder.AppendOffset(x.offsets.pending, position, b.NextOffset()-1-s.Base)
	x.times.pending = x.builder.AppendTime(x.times.pending)
	if !x.inMemory && len(x.offsets.pending)%(flushEvery*index.OffsetEntrySize) == 0 {
		_ = x.flush() // the entries stay pending, and save reports a lasting failure
	}
}

// finish adds the entry with which a closed time index ends.
func (x *indexes) finish() { x.times.pending = x.builder.AppendTime(x.times.pending) }

func (x *indexes) flush() error { return errors.Join(x.offsets.flush(), x.times.flush()) }

func (x *indexes) seal(base int64) sidefile.Seal {
	return sidefile.Seal{
		Base: base, Next: x.next, Size: x.size, Arrival: x.arrival, Builder: x.builder,
		Offsets: x.offsets.entries(), Times: x.times.entries(), Damaged: x.damaged, Compacted: x.compacted,
	}
}

// save writes the indexes and their seal. They can be derived again, so a
// failure is only logged.
func (s *Segment) save(x *indexes, seal sidefile.Seal) {
	x.saved.Builder.Interval = seal.Builder.Interval // a new setting alone is no reason to write
	if x.inMemory || seal == x.saved {
		return
	}
	err := x.flush()
	if err == nil {
		x.offsets.pending, x.times.pending = nil, nil
		err = vfs.With(s.dir.FS, s.dir.File(s.Base, sidefile.SealSuffix), vfs.Create, func(f vfs.File) error {
			return vfs.WriteTail(f, seal.Marshal(), 0)
		})
	}
	if err != nil {
		s.dir.Logger.Warn("cannot save a segment's indexes; they will be rebuilt", "segment", s.Path(), "error", err)
		return
	}
	x.saved = seal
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
