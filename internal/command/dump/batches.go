package dump

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// The parts of a batch's header that only a listing has a use for.
const (
	atCRC          = 17
	atFlags        = 22
	flagAppendTime = 0x08
)

// batches lists a log, and returns the offset that is due after it, or unknown.
func (d *Dumper) batches(ctx context.Context, f file, src *io.SectionReader) (int64, error) {
	var scan segment.Scanner
	var decoder batch.Decoder
	scan.Reset(src, segment.Span{End: src.Size(), Offset: f.base, GapsBelow: math.MaxInt64})
	for due, reread := f.due, int64(-1); ; {
		if err := errors.Join(ctx.Err(), d.out.err); err != nil {
			return unknown, err
		}
		span, position := scan.Span, scan.Position
		b, err := scan.Next()
		if bad, ok := errors.AsType[*logerr.CorruptError](err); ok {
			if zeros, err := zerosFrom(src, position); err != nil {
				return unknown, err
			} else if zeros {
				d.out.print(padding(f.path, position, src.Size()))
				return due, nil
			}
			if err := scan.SkipDamage(bad); err != nil {
				return unknown, err
			}
			switch beyondEnd, followed := f.known.beyondEnd(f.base, position), scan.Position < scan.End; {
			case beyondEnd && followed && reread != position:
				// A live writer may have finished this batch, and the next, since it was read.
				scan.Reset(src, span)
				reread = position
				continue
			case beyondEnd && !followed && f.known.isLast(f.base):
				d.out.print(note{head{"unfinished"}, f.path, position, bad.Length, "an append that is under way, or that a crash interrupted"})
			default:
				d.damage(f.path, bad)
			}
			due = unknown
			continue
		}
		if errors.Is(err, io.EOF) {
			return due, nil
		} else if err != nil {
			return unknown, fmt.Errorf("byte %d of %s: %w", position, f.path, err)
		}

		if due != unknown && due < b.BaseOffset() {
			d.absent(f.path, position, due, b.BaseOffset(), f.known)
		}
		due = b.NextOffset()
		if due <= d.opts.From {
			continue
		}
		entry := describe(b, position)
		if d.opts.Records && !b.IsControl() {
			entry.Records, err = decode(&decoder, b, f.known.partition)
		}
		d.out.print(entry)
		if err != nil {
			d.damage(f.path, &logerr.CorruptError{Position: position, Length: b.Size(), First: b.BaseOffset(), Next: due, Reason: err.Error()})
		}
	}
}

func describe(b batch.Batch, position int64) batchEntry {
	producer := b.Producer()
	e := batchEntry{
		head: head{"batch"}, Position: position, Bytes: b.Size(), First: b.BaseOffset(), Next: b.NextOffset(), Count: b.Count(),
		Compression: b.Codec().String(), MaxTimestamp: b.MaxTimestamp(), AppendTime: b[atFlags]&flagAppendTime != 0,
		Epoch: b.LeaderEpoch(), CRC: binary.BigEndian.Uint32(b[atCRC:]),
		Producer: producer.ID, ProducerEpoch: producer.Epoch, Sequence: producer.Sequence,
		Transactional: b.IsTransactional(), Control: b.IsControl(),
	}
	if marker, ok := b.Marker(); ok {
		e.Marker = map[batch.Marker]string{batch.Abort: "abort", batch.Commit: "commit"}[marker]
	}
	if horizon, ok := b.DeleteHorizon(); ok {
		e.DeleteHorizon = &horizon
	}
	return e
}

// decode returns the records up to the first that is malformed. They are valid
// until the decoder's next use.
func decode(decoder *batch.Decoder, b batch.Batch, partition int) ([]record, error) {
	records := []record{}
	decoder.Recycle()
	err := decoder.Reset(b)
	for err == nil && decoder.More() {
		rec := record{partition: partition}
		if err = decoder.Next(&rec.Record); err == nil {
			records = append(records, rec)
		}
	}
	return records, err
}
