package log

import (
	"fmt"

	"github.com/furrow/furrow/internal/base/wire"

	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/segment/batch"
)

// outgoing is a record on its way through Send.
type outgoing struct {
	rec  Record
	done func(Position, error)

	to         *Partition
	payload    int // see payloadBytes
	size       int // the most that it adds to an encoded batch
	batchLimit int
}

// weight is what the record counts for in the buffer.
func (o *outgoing) weight() int { return o.size + recordWeight + headerWeight*len(o.rec.Headers) }

// prepare routes a record, and refuses one that an append would refuse.
func (p *Producer) prepare(out *outgoing) (err error) {
	s := p.topic.inner.Layout()
	settings := s.Config.WithDefaults()
	if settings.Compact && out.rec.Key == nil {
		return fmt.Errorf("%w: the record has no key, and the topic is compacted", ErrInvalid)
	}
	out.size, err = encodedBound(&out.rec, settings.MaxAppendBytes)
	if err != nil {
		return err
	}
	out.payload = payloadBytes(&out.rec)

	// A batch is never split over segments, so a larger one would defeat retention.
	limit := min(int64(p.opts.BatchBytes), int64(settings.MaxAppendBytes), settings.SegmentBytes)
	if maxBytes := p.topic.store.options.MaxBytes; maxBytes > 0 {
		limit = min(limit, maxBytes/16)
	}
	out.batchLimit = int(limit)
	out.to, err = p.route(s, &out.rec)
	return err
}

func (p *Producer) route(s *store.Layout, rec *Record) (*Partition, error) {
	n := s.Count()
	switch {
	case n == 0 && (p.opts.Partitioner != nil || rec.Key != nil):
		return nil, fmt.Errorf("%w: cannot route, because only some of the topic's partitions are here; "+
			"give EnsureTopic their count", ErrInvalid)
	case p.opts.Partitioner == nil:
		return p.topic.store.partition(s.Partitions[p.topic.route(s, rec.Key)]), nil
	}
	id := p.opts.Partitioner(*rec, n)
	if id < 0 || id >= n {
		return nil, fmt.Errorf("%w: the partitioner chose partition %d, and the topic has 0 to %d", ErrInvalid, id, n-1)
	}
	return p.topic.store.partition(s.Partitions[id]), nil
}

// encodedBound validates rec, and returns the most that it can add to a batch.
func encodedBound(rec *Record, maxAppendBytes int) (int, error) {
	size, err := wire.FirstRecordSize(rec.Time, rec.Key, rec.Value, rec.Headers)
	if err != nil {
		return 0, err
	}
	if alone := batch.HeaderSize + size; alone > int64(maxAppendBytes) {
		return 0, wire.SizeError(0, 1, alone, int64(maxAppendBytes))
	}
	return int(size) + wire.MaxGrowth, nil
}
