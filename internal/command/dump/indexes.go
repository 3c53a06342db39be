package dump

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/furrow/furrow/index"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// indexEntry is an entry of any of a segment's three indexes.
type indexEntry interface {
	entry

	// rising returns the offset that it is about and a second figure. Within a
	// file, neither may be negative or fall.
	rising() (offset, other int64)
}

func (e offsetEntry) rising() (offset, other int64) { return e.Offset, e.Position }
func (e timeEntry) rising() (offset, other int64)   { return e.Offset, e.Timestamp }
func (e abortEntry) rising() (offset, other int64)  { return e.Marker, e.Stable }

func entryFormat(f file) (size int, parse func([]byte) indexEntry) {
	switch f.kind {
	case segment.Index:
		return index.OffsetEntrySize, func(data []byte) indexEntry {
			offset, position := index.Offsets(data).At(0)
			return offsetEntry{head{"index"}, f.base + offset, position}
		}
	case segment.TimeIndex:
		return index.TimeEntrySize, func(data []byte) indexEntry {
			timestamp, offset := index.Times(data).At(0)
			return timeEntry{head{"timeindex"}, timestamp, f.base + offset}
		}
	}
	return binary.Size(sidefile.Abort{}), func(data []byte) indexEntry {
		var a sidefile.Abort
		_, _ = binary.Decode(data, binary.BigEndian, &a) // it is long enough
		return abortEntry{head{"txnindex"}, a.Producer, a.First, a.Marker, a.Stable}
	}
}

// index lists an index. It has no checksum, so only entries that are incomplete or
// out of order show as damage.
func (d *Dumper) index(ctx context.Context, f file, src *io.SectionReader) error {
	size, parse := entryFormat(f)
	in, data := bufio.NewReader(src), make([]byte, size)
	lastOffset, lastOther := f.base, int64(0)
	padded := true // may be, until zeros turn out to have something after them
	for position := int64(0); ; position += int64(size) {
		if err := errors.Join(ctx.Err(), d.out.err); err != nil {
			return err
		}
		n, err := io.ReadFull(in, data)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if !isZero(data[:n]) {
			padded = true
		} else if padded {
			if padded, err = zerosFrom(src, position); err != nil {
				return err
			} else if padded {
				d.out.print(padding(f.path, position, src.Size()))
				return nil
			}
		}
		bad := logerr.CorruptError{Position: position, Length: int64(n), First: lastOffset, Next: lastOffset}
		if n < size {
			bad.Reason = "the file ends before the entry does"
			d.damage(f.path, &bad)
			return nil
		}
		e := parse(data)
		offset, other := e.rising()
		if offset >= d.opts.From {
			d.out.print(e)
		}
		if offset < max(lastOffset, f.base) || other < max(lastOther, 0) {
			bad.Reason = "the entry is out of order with the one before it"
			d.damage(f.path, &bad)
		}
		lastOffset, lastOther = offset, other
	}
}

func isZero(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
}
