package segment

import (
	"errors"
	"io"
	"math"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Span is the part of a .log file that a [Scanner] has still to read, and what
// is known about the offsets in it. A batch's checksum does not cover its base
// offset, so these are what the base offset is checked against.
type Span struct {
	Position int64 // where the next batch starts
	End      int64 // where the last one ends

	// Offset is the offset due at Position: at first, the segment's base.
	Offset int64

	// Limit is the next segment's base offset. Zero means that none is known.
	Limit int64

	// GapsBelow allows offsets below it to be absent, as compaction leaves
	// them. With zero, each batch must start where the one before it ended.
	GapsBelow int64
}

// Scanner reads the batches of a .log file in order and checks each one. The
// zero Scanner is ready for [Scanner.Reset]. It is not safe for concurrent use.
type Scanner struct {
	// Span advances with each batch. Raise its End to follow a growing file.
	Span

	// ReadSize is how many bytes to read at a time. Zero means 256 KiB.
	ReadSize int

	// Keep makes every batch the caller's to keep. Otherwise a batch is valid
	// until the Scanner next reads from the file; see [Scanner.Buffered].
	Keep bool

	window
	marks *marks // only while it searches past damage
}

// Reset starts on a span of file, keeping the Scanner's settings and buffer.
func (s *Scanner) Reset(file io.ReaderAt, span Span) {
	s.Span, s.file, s.bytes = span, file, s.bytes[:0]
}

// Next returns the next batch, or io.EOF at the end of the span.
//
// At damage it returns a *logerr.CorruptError and stays there until
// [Scanner.SkipDamage]. A message in an old format gives ErrFormat.
func (s *Scanner) Next() (batch.Batch, error) {
	b := s.buffered()
	if b == nil {
		var err error
		if b, err = s.load(); err != nil {
			return nil, err
		}
	}
	if err := b.Check(); err != nil {
		return nil, s.refuse(err)
	}
	next := b.NextOffset()
	if b.BaseOffset() != s.Offset || next > s.limit() {
		if err := s.checkGap(b); err != nil {
			return nil, err
		}
	}
	s.Position, s.Offset = s.Position+int64(len(b)), next
	return b, nil
}

// Buffered reports whether [Scanner.Next] can return a batch without reading,
// which leaves the earlier batches valid.
func (s *Scanner) Buffered() bool { return s.buffered() != nil }

// Peek returns the unchecked bytes at the Scanner's position: at least a header,
// unless the span ends first.
func (s *Scanner) Peek() (batch.Batch, error) { return s.view(s.Position, batch.HeaderSize) }

// SkipBelow passes over batches that end at or before offset, by their headers
// alone. It stops early where it would have to read a second time or where the
// headers do not follow on, so [Scanner.Next] may still return such batches.
func (s *Scanner) SkipBelow(offset int64) error {
	if s.Offset >= offset || s.End-s.Position < batch.HeaderSize {
		return nil
	}
	b, err := s.Peek()
	if err != nil || !b.Plausible() || b.BaseOffset() != s.Offset {
		return err
	}
	for {
		size, next := b.Size(), b.NextOffset()
		if next > offset || size > int64(len(b)) {
			return nil
		}
		b = b[size:]
		if !b.Plausible() || b.BaseOffset() != next {
			return nil
		}
		s.Position, s.Offset = s.Position+size, next
	}
}

// buffered returns the next batch, unchecked, if all of it is in the buffer.
func (s *Scanner) buffered() batch.Batch {
	b := batch.Batch(s.from(s.Position))
	if len(b) < batch.HeaderSize {
		return nil
	}
	size := b.Size()
	if size < batch.HeaderSize || size > int64(len(b)) {
		return nil
	}
	return b[:size:size]
}

// load reads the next batch and returns it unchecked.
func (s *Scanner) load() (batch.Batch, error) {
	const (
		lengthEnd = 12
		smallest  = 26 // an empty message of magic 0, which must get as far as Check

		// A longer batch proves its length by its checksum, read in pieces,
		// before it is given memory.
		maxUnverifiedBytes = 32 << 20
	)
	if s.Position >= s.End {
		return nil, io.EOF
	}
	b, err := s.Peek()
	if err != nil {
		return nil, err
	}
	if len(b) < lengthEnd {
		return nil, s.damage("the file ends before the batch does")
	}
	size := b.Size()
	switch {
	case size < smallest:
		return nil, s.damage("the batch's length is wrong")
	case size > s.End-s.Position:
		return nil, s.damage("the file ends before the batch does")
	case size > maxUnverifiedBytes:
		if intact, err := s.checksumHolds(s.Position, s.Position+size); err != nil {
			return nil, err
		} else if !intact {
			return nil, s.damage("the batch's checksum does not match")
		}
	}
	if b, err = s.view(s.Position, int(size)); err != nil {
		return nil, err
	}
	if int64(len(b)) < size {
		return nil, s.damage("the file ends before the batch does")
	}
	return b[:size:size], nil
}

// view returns the bytes from pos on: at least need of them, unless the span or
// the file ends first.
func (s *Scanner) view(pos int64, need int) ([]byte, error) {
	if have := s.from(pos); len(have) >= need {
		return have, nil
	}
	want := int64(s.ReadSize)
	if want <= 0 {
		want = 256 << 10
	}
	if n := int64(need); n > batch.HeaderSize {
		// Batches tend to be alike. Ending on a multiple of this one's size
		// leaves only a header to carry over to the next read.
		want = max(want/n, 1)*n + batch.HeaderSize
	}
	want = min(max(want, int64(need)), s.End-pos, math.MaxInt32)
	return s.read(pos, int(max(want, 0)), s.Keep)
}

func (s *Scanner) limit() int64 {
	if s.Limit == 0 {
		return math.MaxInt64
	}
	return s.Limit
}

// mayFollow reports whether b can be the batch after one that ended at due.
func (s *Scanner) mayFollow(due int64, b batch.Batch) bool {
	base, next := b.BaseOffset(), b.NextOffset()
	return next <= s.limit() && (base == due || base > due && base <= s.GapsBelow)
}

// checkGap decides on an intact batch that does not start at the offset due.
func (s *Scanner) checkGap(b batch.Batch) error {
	if !s.mayFollow(s.Offset, b) {
		return s.damage("the batch's offsets do not follow on")
	}
	overlaps, err := s.overlapsNext(s.Position, b)
	if overlaps {
		return s.damage("the batch's offsets overlap the next batch's")
	}
	return err
}

// overlapsNext reports whether the batch after b, which is at pos, starts
// among or before b's offsets. It leaves the buffer alone.
func (s *Scanner) overlapsNext(pos int64, b batch.Batch) (bool, error) {
	pos += b.Size()
	if s.End-pos < batch.HeaderSize {
		return false, nil
	}
	after := batch.Batch(s.from(pos))
	if len(after) < batch.HeaderSize {
		aside := window{file: s.file}
		var err error
		if after, err = aside.read(pos, batch.HeaderSize, false); err != nil {
			return false, err
		}
	}
	return after.Plausible() && after.BaseOffset() < b.NextOffset(), nil
}

func (s *Scanner) refuse(err error) error {
	if errors.Is(err, logerr.ErrCorrupt) {
		return s.damage(err.Error())
	}
	return err
}

func (s *Scanner) damage(reason string) error {
	return &logerr.CorruptError{Position: s.Position, First: s.Offset, Next: s.Offset, Reason: reason}
}

// window is a buffer over part of a file.
type window struct {
	file  io.ReaderAt
	at    int64 // the position of bytes[0]
	bytes []byte
}

// from returns what the buffer holds from pos on.
func (w *window) from(pos int64) []byte {
	if skip := pos - w.at; uint64(skip) <= uint64(len(w.bytes)) {
		return w.bytes[skip:]
	}
	return nil
}

// read makes the buffer the n bytes at pos, or as many as the file has.
func (w *window) read(pos int64, n int, fresh bool) ([]byte, error) {
	const maxIdleBytes = 4 << 20 // one huge batch does not set the size for good
	buffer := w.bytes
	if fresh || cap(buffer) < n || cap(buffer) > max(2*n, maxIdleBytes) {
		buffer = make([]byte, n)
	}
	buffer = buffer[:n]
	have := copy(buffer, w.from(pos))
	got, err := w.file.ReadAt(buffer[have:], pos+int64(have))
	w.at, w.bytes = pos, buffer[:have+got]
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return w.bytes, nil
}
