package segment

import (
	"bytes"
	"encoding/binary"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Where a batch keeps its magic byte and its checksum, which covers the rest.
const (
	atMagic   = 16
	atCRC     = 17
	atCovered = 21
)

// maxEmbeddedBytes is the length beyond which a run of batches is taken to be
// the log's own, without following it to its end.
const maxEmbeddedBytes = 16 << 20

// SkipDamage moves from the damage that [Scanner.Next] has just reported to
// the next intact batch, and fills in the damage's Length and Next. If there is
// none it moves to the end of the span, and Next is the span's Limit, if known.
//
// A record's value may itself hold batches, so an intact batch is not enough:
// the run that it starts must also fit the bytes and offsets around it.
func (s *Scanner) SkipDamage(damage *logerr.CorruptError) error {
	search := Scanner{Span: s.Span, ReadSize: 64 << 10, window: window{file: s.file}}
	search.marks = newMarks(s.file, s.Span)
	found, err := search.nextRun()
	if err != nil {
		return err
	}
	if found == (run{}) {
		found = run{start: s.End, base: max(s.Limit, s.Offset)}
	}
	damage.Length, damage.Next = found.start-s.Position, found.base
	s.Position, s.Offset = found.start, found.base
	return nil
}

// run is a series of intact batches that follow on.
type run struct {
	start, end int64
	base, next int64
}

// nextRun finds where the log goes on after the bad batch at s.Position.
func (s *Scanner) nextRun() (run, error) {
	from, claimed, err := s.badExtent()
	if err != nil {
		return run{}, err
	}
	var doubtful run // ends in more damage, so only what follows can confirm it
	for {
		r, err := s.findRun(from)
		if err != nil || r == (run{}) {
			return doubtful, err
		}
		from = r.end
		embedded, err := s.isEmbedded(r, claimed)
		switch {
		case err != nil:
			return run{}, err
		case embedded:
		case doubtful != (run{}) && r.base >= doubtful.next:
			return doubtful, nil
		case s.isSure(r):
			return r, nil
		default:
			doubtful = r
		}
	}
}

// badExtent returns where to start searching, and where the bad batch claims
// to end, if its header can be read.
func (s *Scanner) badExtent() (from, claimed int64, err error) {
	bad, err := s.Peek()
	if err != nil || !bad.Plausible() {
		return s.Position + 1, 0, err
	}
	claimed = s.Position + bad.Size()
	if bad.BaseOffset() > s.Offset && s.mayFollow(s.Offset, bad) {
		// Either of two overlapping batches may be the one that has moved.
		if overlaps, err := s.overlapsNext(s.Position, bad); err != nil || overlaps {
			return claimed + 1, 0, err
		}
	}
	return s.Position + 1, claimed, nil
}

func (s *Scanner) isSure(r run) bool { return r.end == s.End || r.end-r.start > maxEmbeddedBytes }

// isEmbedded reports whether r looks like part of a record's value.
func (s *Scanner) isEmbedded(r run, claimed int64) (bool, error) {
	if s.isSure(r) {
		return false, nil
	}
	if r.end < claimed {
		// It lies inside the bad batch, unless that one's length is the damage.
		endsHere, err := s.checksumHolds(s.Position, r.start)
		return !endsHere, err
	}
	// A value has its length in front.
	prefix := binary.AppendVarint(nil, r.end-r.start)
	if r.start == claimed || r.start-s.Position < batch.HeaderSize+int64(len(prefix)) {
		return false, nil
	}
	before, err := s.view(r.start-int64(len(prefix)), len(prefix))
	return bytes.HasPrefix(before, prefix), err
}

// findRun returns the first run at or after from whose offsets are possible.
func (s *Scanner) findRun(from int64) (run, error) {
	for {
		rest, err := s.view(from, batch.HeaderSize)
		if err != nil || len(rest) < batch.HeaderSize {
			return run{}, err
		}
		places := len(rest) - batch.HeaderSize + 1
		skip := bytes.IndexByte(rest[atMagic:][:places], 2)
		if skip < 0 {
			from += int64(places)
			continue
		}
		from += int64(skip)
		b := batch.Batch(rest[skip:])
		if b.Plausible() && b.BaseOffset() >= s.Offset && b.NextOffset() <= s.limit() && b.Size() <= s.End-from {
			r := run{start: from, end: from + b.Size(), base: b.BaseOffset(), next: b.NextOffset()}
			if intact, err := s.checksumHolds(r.start, r.end); err != nil {
				return run{}, err
			} else if intact {
				return s.follow(r)
			}
		}
		from++
	}
}

// follow extends r by the intact batches that come after it.
func (s *Scanner) follow(r run) (run, error) {
	for !s.isSure(r) {
		header, err := s.view(r.end, batch.HeaderSize)
		b := batch.Batch(header)
		if err != nil || !b.Plausible() || !s.mayFollow(r.next, b) || b.Size() > s.End-r.end {
			return r, err
		}
		end, next := r.end+b.Size(), b.NextOffset()
		if intact, err := s.checksumHolds(r.end, end); err != nil || !intact {
			return r, err
		}
		r.end, r.next = end, next
	}
	return r, nil
}
