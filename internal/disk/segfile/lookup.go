package segfile

import (
	"errors"
	"sort"

	"github.com/furrow/furrow/index"
	"github.com/furrow/furrow/segment"
)

// entry is an entry of the offset index, with its offset made absolute.
type entry struct{ last, position int64 }

func (x *indexes) entryAt(i int) entry {
	last, position := index.Offsets(x.offsets.at(i)).At(0)
	return entry{x.base + last, position}
}

func (x *indexes) rank(offset int64) int {
	return x.offsets.rank(func(entries []byte) int { return index.Offsets(entries).Below(offset - x.base) })
}

// lookup runs search on the offset index. If the files turn out to be wrong it
// reports false, and the caller falls back on a scan.
func (s *Segment) lookup(search func(*indexes)) (bool, error) {
	s.indexMu.Lock()
	defer s.unlockIndex()
	x, err := s.indexed()
	if err != nil {
		return false, err
	}
	return s.dropIfStale(x.offsets.search(func() { search(x) }))
}

// dropIfStale takes the error of a search, and reports whether its result is valid.
// It has stale indexes rebuilt at their next use, unless they are being appended
// to. The caller holds indexMu.
func (s *Segment) dropIfStale(err error) (bool, error) {
	if !errors.Is(err, errStale) {
		return err == nil, err
	}
	s.index.release()
	if !s.index.attached {
		s.index = nil
	}
	return false, nil
}

// Seek points scan at a batch no later than the one that holds offset, and
// close to it. It reads no more of the file than that takes.
func (s *Segment) Seek(scan *segment.Scanner, offset int64) error {
	span, err := s.Span()
	if err != nil {
		return err
	}
	scan.Reset(s, span)
	if offset <= s.Base && s.dir.ReadOnly {
		return nil // indexes built for this could not be kept
	}
	defer func(size int) { scan.ReadSize = size }(scan.ReadSize)

	// The batch is after the floor entry's, and not after the ceiling entry's.
	for back := 0; ; back = 2*back + 1 {
		var floor entry
		ceiling, beyond := entry{position: span.End}, span.End
		ok, err := s.lookup(func(x *indexes) {
			n, all := x.rank(offset), x.offsets.len()
			if n > back {
				floor = x.entryAt(n - back - 1)
			}
			if n < all {
				ceiling = x.entryAt(n)
			}
			if n+1 < all {
				beyond = x.entryAt(n + 1).position
			}
		})
		if err != nil {
			return err
		}
		if !ok {
			floor, ceiling = entry{}, entry{position: span.End}
		}
		// Far apart, the floor's batch is large, and then most likely the
		// ceiling's comes right after it and is the one.
		stride := ceiling.position - floor.position
		if back == 0 && ceiling.position < span.End && stride > s.dir.IndexInterval.Load()*3/2 {
			const maxGuessBytes = 16 << 10
			reach := beyond - ceiling.position
			if reach > maxGuessBytes {
				reach = 0 // the header first, since it may be a marker's
			}
			ok, err := s.enter(scan, span, ceiling, reach)
			if err != nil || ok && scan.Offset <= offset {
				return err
			}
		}
		if floor.position != 0 && floor.last >= offset {
			continue // the entries are out of order, and this one would skip records
		}
		// If the batches in between are alike, the one wanted is this far along.
		if last := max(floor.last, s.Base); ceiling.last > last && offset > last {
			stride = stride * min(offset-last, ceiling.last-last) / (ceiling.last - last)
		}
		ok, err = s.enter(scan, span, floor, stride)
		if err != nil {
			return err
		}
		if ok {
			return scan.SkipBelow(offset)
		}
		// The entry and the batch disagree. An earlier pair may not.
	}
}

// enter points scan at an entry's batch, if that is where the entry says, and
// reads about reach bytes from there. The zero entry is the segment's start.
func (s *Segment) enter(scan *segment.Scanner, span segment.Span, e entry, reach int64) (bool, error) {
	const slack, maxReach = 512, 1 << 20 // slack is for a small batch at the far end
	scan.ReadSize = int(min(max(reach, 0), maxReach)) + slack
	if e.position == 0 {
		scan.Reset(s, span)
		return true, nil
	}
	if e.position < 0 || e.position >= span.End {
		return false, nil
	}
	span.Position = e.position
	scan.Reset(s, span)
	b, err := scan.Peek()
	if err != nil {
		return false, err
	}
	if b.Plausible() && b.NextOffset()-1 == e.last && b.BaseOffset() >= s.Base {
		scan.Offset = b.BaseOffset()
		return true, nil
	}
	return false, nil
}

// Before returns the start of a stretch of the segment that ends at offset and
// is about size bytes long, or one batch if that is longer.
func (s *Segment) Before(offset, size int64) (int64, error) {
	start := s.Base
	ok, err := s.lookup(func(x *indexes) {
		n := x.rank(offset - 1)
		if n == 0 {
			return
		}
		near := x.entryAt(n - 1)
		start = near.last + 1
		for n--; n > 0; n-- {
			far := x.entryAt(n - 1)
			if near.position-far.position > size {
				return
			}
			start = far.last + 1
		}
		if near.position <= size {
			start = s.Base
		}
	})
	if !ok || start < s.Base || start >= offset {
		start = s.Base
	}
	return start, err
}

// LastBefore returns an offset in the last indexed batch that starts at or
// before position and ends below end, or the segment's base.
func (s *Segment) LastBefore(position, end int64) (int64, error) {
	last := s.Base
	ok, err := s.lookup(func(x *indexes) {
		n := sort.Search(x.rank(end), func(i int) bool { return x.entryAt(i).position > position })
		if n > 0 {
			last = x.entryAt(n - 1).last
		}
	})
	if !ok {
		return s.Base, err
	}
	return last, nil
}

// summary is what a search by time needs in order to pass over a segment
// without opening it.
type summary struct {
	whole        bool // a seal covers all of the segment, and nothing is missing
	maxTimestamp int64
}

// TimeFloor returns an offset before which the segment has no timestamp at or
// after the given one, and near which it has one if it has any.
func (s *Segment) TimeFloor(timestamp int64) (int64, error) {
	span, err := s.Span()
	if err != nil || span.End == 0 {
		return s.Base, err
	}
	s.indexMu.Lock()
	defer s.unlockIndex()
	if span.Limit != 0 && !s.summary.whole {
		seal, ok, err := s.readSeal()
		if err != nil {
			return 0, err
		}
		whole := ok && seal.Size == span.End && seal.Next == span.Limit && !seal.Damaged
		s.summary = summary{whole: whole, maxTimestamp: seal.Builder.MaxTimestamp}
	}
	if s.summary.whole && s.summary.maxTimestamp < timestamp {
		return span.Limit, nil
	}
	x, err := s.indexed()
	if err != nil || x.damaged {
		return s.Base, err
	}
	floor, err := x.searchTime(timestamp)
	ok, err := s.dropIfStale(err)
	if !ok {
		return s.Base, err
	}
	return floor, nil
}

// searchTime relies on time entries being made together with offset entries:
// up to the last offset entry before the first time entry that is late enough,
// the largest timestamp was still too early.
func (x *indexes) searchTime(timestamp int64) (floor int64, err error) {
	// Seek checks an entry against its batch. Here a wrong one would go
	// unnoticed, so files that were closed since their check get another, unless
	// that would hold up the appender. A mapped file that has been shortened
	// reads as zeros up to the end of its page.
	for _, t := range []*table{&x.times, &x.offsets} {
		if !t.checked && !x.attached && t.stored.Count > 0 {
			_, err = t.verify()
		} else if t.stored.Count > 0 {
			err = t.checkLength()
		}
		if err != nil {
			return 0, err
		}
	}
	reached := int64(-1)
	err = x.times.search(func() {
		n := x.times.rank(func(entries []byte) int { return index.Times(entries).Below(timestamp) })
		if n < x.times.len() {
			_, reached = index.Times(x.times.at(n)).At(0)
		}
	})
	if err != nil {
		return 0, err
	}
	floor = x.base
	err = x.offsets.search(func() {
		n := x.offsets.len()
		if reached >= 0 {
			n = x.rank(x.base + reached)
		}
		if n > 0 {
			floor = x.entryAt(n-1).last + 1
		}
	})
	return floor, err
}
