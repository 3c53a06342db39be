package consumer

import (
	"context"
	"errors"

	"github.com/furrow/furrow/log"
)

// A transaction moves this much, so that a store with little room still takes some.
const (
	redriveLetters = 256
	redriveBytes   = 256 << 10
)

// redrivePass moves the letters of one partition.
type redrivePass struct {
	*redrive
	partition *log.Partition
	claim     *log.Claim // nil in a dry run
	end       int64

	pending []letterMove
	bytes   int64 // of pending
}

type letterMove struct {
	record log.Record
	to     *log.Partition
	span   log.OffsetRange // the letter, and the offsets without a record before it
}

func (s *redrivePass) run(ctx context.Context, done log.Progress) error {
	reader := s.partition.NewReader(done.Offset, log.ReadOptions{})
	first, finished := done.Offset, done.Finished
	for reader.Offset() < s.end {
		from := reader.Offset()
		recs, err := reader.Poll()
		if gone, ok := errors.AsType[*log.RangeError](err); ok && gone.Offset < gone.Start {
			reader.SetOffset(gone.Start) // retention has taken those
			err = nil
		}
		for _, rec := range recs {
			for len(finished) > 0 && finished[0].Next <= rec.Offset {
				finished = finished[1:]
			}
			span := log.OffsetRange{First: first, Next: rec.Offset + 1}
			first = span.Next
			if rec.Offset >= s.end || len(finished) > 0 && finished[0].First <= rec.Offset {
				continue
			}
			if err := s.consider(ctx, newLetter(s.partition, rec), span); err != nil {
				return err
			}
		}
		if err != nil {
			return errors.Join(err, s.commit())
		}
		if reader.Offset() == from {
			break // the end has been truncated
		}
	}
	return s.commit()
}

func (s *redrivePass) consider(ctx context.Context, l Letter, span log.OffsetRange) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.Choose != nil && !s.Choose(l) {
		return nil
	}
	to, err := l.destination(s.dead, s.To)
	if errors.Is(err, log.ErrClosed) {
		return err
	} else if err != nil {
		s.skip(l, err)
		return nil
	}
	rec := detach(l.revived()) // or a few chosen letters could each hold a whole read
	s.pending = append(s.pending, letterMove{rec, to, span})
	s.bytes += batchBytes(rec)
	if len(s.pending) < redriveLetters && s.bytes < redriveBytes {
		return nil
	}
	return s.commit()
}

// commit moves the pending letters. No limit on appends applies, as none did to the letters.
func (s *redrivePass) commit() error {
	if len(s.pending) > 0 && !s.DryRun {
		err := s.dead.Store().Update(func(tx *log.Tx) error {
			for _, m := range s.pending {
				if err := tx.AppendUnlimited(m.to, m.record); err != nil {
					return err
				}
				if err := tx.Consume(s.claim, m.span); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	s.moved += len(s.pending)
	s.pending, s.bytes = nil, 0
	return nil
}
