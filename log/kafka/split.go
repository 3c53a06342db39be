package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// maxCorrupt is how often a batch is called corrupt before that is put down to a record
// and not to the network. It is how brokers before Kafka 2.4 refuse one.
const maxCorrupt = 3

// blamesRecord reports whether one record can be why a batch has failed with err.
func (p *pendingBatch) blamesRecord(err error) bool {
	return errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp) ||
		errors.Is(err, kerr.PolicyViolation) || p.corrupt >= maxCorrupt
}

// isolate undoes the batches, of which the first has a record that the broker refuses, so
// that those before it go without it. It is an error once that record has been sent alone.
func (l *lane) isolate(refusal error) error {
	first := l.batches[0]
	recs := first.recs
	if len(recs) == 1 {
		return l.about(first, fmt.Errorf("the cluster refuses the record: %w", refusal))
	}
	if named, ok := errors.AsType[recordError](refusal); ok && named.index >= 0 && named.index < len(recs) {
		offset := recs[named.index].Offset
		l.boundaries = append(l.boundaries, offset, offset+1)
	} else {
		l.boundaries = append(l.boundaries, recs[len(recs)/2].Offset, recs[len(recs)-1].Offset+1)
	}
	slices.Sort(l.boundaries)
	l.unbatch()
	return nil
}

// split undoes the batches, of which the first was too large, for smaller ones.
func (l *lane) split(refusal error) error {
	first := l.batches[0]
	limit := l.messageLimit(l.ctx, l.topic.remote)
	if limit >= len(first.encoded) {
		limit = 0 // it is not what stands in the way
	}
	if len(first.recs) == 1 {
		over := "the cluster's limit"
		if limit > 0 {
			over += fmt.Sprintf(" of %d", limit)
		}
		return l.about(first, fmt.Errorf("%w: the record takes %d bytes, over %s: %w", log.ErrTooLarge, len(first.encoded), over, refusal))
	}
	size := batch.HeaderSize
	for _, r := range first.recs {
		size += sizeOf(r)
	}
	if limit >= size {
		limit = 0 // compression has made it larger
	}
	l.batchBytes = cmp.Or(limit, size/2)
	l.unbatch()
	return nil
}

// unbatch puts the records of all batches back among the unsent.
func (l *lane) unbatch() {
	for _, p := range slices.Backward(l.batches) {
		l.unsent = slices.Concat(p.recs, l.unsent)
	}
	// A sequence that has been used must not come to stand for other records.
	l.batches, l.producer, l.pause = nil, nil, backoff{}
}
