package partition

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// outcome is what a reader does with a batch of a transaction.
type outcome int

const (
	shown  outcome = iota
	hidden         // a marker, or aborted data
	open           // no marker yet, so the reader waits here
)

// ending is what a reader has found out about a producer's transaction.
type ending struct {
	outcome outcome
	offset  int64 // of the marker; while open, how far the search has got
}

// outcomes holds the transactions that a reader is in the middle of, by
// producer id. Each costs one look ahead to its marker.
type outcomes map[int64]ending

func (o outcomes) waiting() bool {
	for _, e := range o {
		if e.outcome == open {
			return true
		}
	}
	return false
}

func (r *Reader) outcomeOf(b batch.Batch) (outcome, error) {
	producer := b.ProducerID()
	if b.IsControl() {
		delete(r.outcomes, producer)
		return hidden, nil
	}
	if r.opts.Uncommitted {
		return shown, nil
	}
	known, ok := r.outcomes[producer]
	if ok && known.outcome != open && known.offset > b.BaseOffset() {
		return known.outcome, nil
	}
	found, err := r.p.findEnding(producer, max(known.offset, b.NextOffset()))
	if damage, ok := errors.AsType[*logerr.CorruptError](err); ok {
		// Only this batch is lost by it. The reader meets the rest in its turn.
		return open, r.malformed(b, fmt.Errorf("%w at offset %d may hide the end of the batch's transaction", logerr.ErrCorrupt, damage.First))
	} else if err != nil {
		return open, err
	}
	if r.outcomes == nil {
		r.outcomes = outcomes{}
	}
	r.outcomes[producer] = found
	return found.outcome, nil
}

// findEnding looks for a producer's next marker from an offset on.
func (p *Partition) findEnding(producer, from int64) (ending, error) {
	c := cursor{p: p, offset: from, belowStart: true}
	c.scan.ReadSize = 64 << 10
	for end := p.end.Load(); ; c.offset = c.scan.Offset {
		b, err := c.next(end, false)
		if b == nil {
			return ending{open, c.offset}, err
		}
		if !b.IsControl() || b.ProducerID() != producer {
			continue
		}
		var decoder batch.Decoder
		var marker batch.Record
		if err = decoder.Reset(b); err == nil && decoder.More() {
			err = decoder.Next(&marker)
		}
		if err != nil {
			return ending{}, c.malformed(b, err)
		}
		const abort, commit = 0, 1 // the key is a version and a type, 16 bits each
		if len(marker.Key) >= 4 {
			switch binary.BigEndian.Uint16(marker.Key[2:]) {
			case abort:
				return ending{hidden, b.BaseOffset()}, nil
			case commit:
				return ending{shown, b.BaseOffset()}, nil
			}
		}
	}
}
