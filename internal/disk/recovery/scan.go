package recovery

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// scanned is how far a segment's batches go.
type scanned struct {
	unsynced  int64                // the position from which they may not be on disk
	end, next int64                // the position and offset after the last of them
	size      int64                // of the file
	damage    *logerr.CorruptError // what is at end, unless the file ends there
	garbled   bool                 // and is no padding
	seen      BatchSummary
}

// scan reads a segment from span's position to its first bad batch, passing
// over damage below the offset trusted.
func (s Source) scan(seg Segment, span segment.Span, trusted int64) (found scanned, err error) {
	err = vfs.With(s.FS, s.path(seg), vfs.Read, func(f vfs.File) error {
		span.End, err = f.Size()
		if err != nil {
			return err
		}
		found, err = scanFile(f, span, trusted)
		return err
	})
	if errors.Is(err, logerr.ErrFormat) {
		err = fmt.Errorf("%s: %w", s.path(seg), err)
	}
	if found.damage != nil {
		found.damage.File = s.path(seg)
	}
	return found, err
}

func scanFile(file io.ReaderAt, span segment.Span, trusted int64) (scanned, error) {
	found := scanned{unsynced: span.Position, size: span.End}
	scan := segment.Scanner{ReadSize: 4 << 10} // most often there is nothing but padding
	for scan.Reset(file, span); ; scan.ReadSize = min(2*scan.ReadSize, 256<<10) {
		found.end, found.next = scan.Position, scan.Offset
		if scan.Offset <= trusted && trusted > 0 {
			found.unsynced = scan.Position
		}
		b, err := scan.Next()
		if err == nil {
			found.seen.Observe(b)
			continue
		}
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		damage, ok := errors.AsType[*logerr.CorruptError](err)
		if !ok {
			return found, err
		}
		if scan.Offset >= trusted {
			header, _ := scan.Peek() // it has just been read
			found.damage, found.garbled = damage, len(bytes.Trim(header[:min(len(header), batch.HeaderSize)], "\x00")) > 0
			return found, nil
		}
		if err := scan.SkipDamage(damage); err != nil {
			return found, err
		}
		if scan.Position == scan.End {
			// Nothing after it is intact. The bytes stay, and the log goes on
			// at the offset that was recorded.
			found.end, found.unsynced = scan.End, scan.End
			return found, nil
		}
	}
}

// Extend reads on from the end of a log that a live writer is appending to, and
// returns the span advanced past the batches that are complete.
func Extend(file io.ReaderAt, span segment.Span) (segment.Span, BatchSummary, error) {
	found, err := scanFile(file, span, 0)
	span.Position, span.Offset = found.end, found.next
	return span, found.seen, err
}

// refuseLegacy looks at the oldest batch, since a log that Kafka upgraded keeps
// its older formats at the start.
func (s Source) refuseLegacy(segments []Segment) error {
	for _, seg := range segments {
		var empty bool
		err := vfs.With(s.FS, s.path(seg), vfs.Read, func(f vfs.File) error {
			size, err := f.Size()
			empty = size == 0
			if err != nil || empty {
				return err
			}
			scan := segment.Scanner{ReadSize: 4 << 10}
			scan.Reset(f, segment.Span{End: size, Offset: seg.Base})
			if _, err := scan.Next(); err != nil && !errors.Is(err, logerr.ErrCorrupt) {
				return fmt.Errorf("%s: %w", s.path(seg), err)
			}
			return nil
		})
		if err != nil || !empty {
			return err
		}
	}
	return nil
}

func (s Source) lastNonZero(seg Segment, from, to int64) (end int64, err error) {
	err = vfs.With(s.FS, s.path(seg), vfs.Read, func(f vfs.File) error {
		end, err = LastNonZero(f, from, to)
		return err
	})
	return end, err
}

// LastNonZero returns the position after the last byte in a range that is not
// zero, or from if they all are.
func LastNonZero(file io.ReaderAt, from, to int64) (int64, error) {
	buffer := make([]byte, min(to-from, 256<<10))
	for to > from {
		piece := buffer[:min(to-from, int64(len(buffer)))]
		to -= int64(len(piece))
		n, err := file.ReadAt(piece, to)
		if err != nil && !errors.Is(err, io.EOF) { // a live writer may trim its padding
			return 0, err
		}
		piece = piece[:n]
		if bytes.Count(piece, []byte{0}) < n {
			return to + int64(len(bytes.TrimRight(piece, "\x00"))), nil
		}
	}
	return from, nil
}
