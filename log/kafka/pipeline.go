package kafka

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

const (
	// inFlight is how many of a producer's batches a broker remembers, and so how many
	// can be sent again without being stored twice.
	inFlight = 5

	// oldAge is half of a broker's default producer.id.expiration.ms. It counts from the
	// latest record time in the producer's last batch, whenever that arrived. The broker
	// works that time out from the records, so the batch's header cannot claim a later one.
	oldAge = 12 * time.Hour
)

// pipeline is a lane's batches that the cluster has not acknowledged. They do not
// go through franz-go's producer, which reports a failed record only after it has
// become free to send the next.
//
// A broker that knows an idempotent producer refuses every batch behind a missing one,
// but takes any from a producer that it does not know, or has forgotten. So a batch
// goes alone unless the one before it has just been acknowledged, and is not old.
type pipeline struct {
	batches  []*pendingBatch
	warm     bool
	to       route
	located  bool            // to is thought to hold
	producer *batch.Producer // with the first batch's sequence; nil until it is needed
	pause    backoff
}

// pendingBatch is one batch on its way.
type pendingBatch struct {
	recs    []log.Record
	encoded batch.Batch
	full    bool
	corrupt int        // how often the broker has called it so
	answer  chan error // nil unless it is in flight
}

// await returns the answer to a batch that is in flight.
func (p *pendingBatch) await() error {
	defer func() { p.answer = nil }()
	return <-p.answer
}

// isOld reports whether a broker that has stored p may forget its producer at any moment.
func (p *pendingBatch) isOld() bool {
	since := time.Now().Add(-oldAge).UnixMilli()
	return !slices.ContainsFunc(p.recs, func(r log.Record) bool { return timestampOf(r) > since })
}

// deliver sends what may be sent, and deals with the answer to the first batch.
func (l *lane) deliver() error {
	first := l.batches[0]
	if err := l.connect(); err != nil {
		return l.about(first, err)
	}
	if l.isHeld() { // connecting can take as long as an outage
		return nil
	}
	producer := *l.producer
	for _, p := range l.batches {
		if p.answer == nil {
			l.send(p, producer)
		}
		// An answer that is in may be a failure, behind which nothing is to go.
		if !l.warm || p.isOld() || len(p.answer) > 0 {
			break
		}
		producer.Sequence = after(producer.Sequence, p)
	}
	if err := first.await(); err != nil {
		l.recall()
		return l.handleFailure(err)
	}
	l.acknowledge()
	return nil
}

// handleFailure prepares the next attempt at the first batch, or returns why there is none.
func (l *lane) handleFailure(err error) error {
	first := l.batches[0]
	if errors.Is(err, kerr.CorruptMessage) {
		first.corrupt++
	}
	switch {
	case l.sending.Err() != nil, errors.Is(err, l.ctx.Err()):
		return nil
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		return l.split(err)
	case first.blamesRecord(err):
		return l.isolate(err)
	case errors.Is(err, kerr.OutOfOrderSequenceNumber), errors.Is(err, kerr.UnknownProducerID),
		errors.Is(err, kerr.InvalidProducerEpoch), errors.Is(err, kerr.InvalidProducerIDMapping):
		l.retryLogger.warnOf("kafka: the broker has lost track of what it acknowledged, and may have lost records", l.about(first, err))
		l.producer = nil
	case isPermanent(err):
		return l.about(first, err)
	case first.isOld():
		l.retryLogger.warnOf("kafka: a request failed and will be tried again, which can store old or untimed records twice", l.about(first, err))
	default:
		l.retryLogger.warn(l.about(first, err))
	}
	l.located = false
	return l.pause.wait(l.ctx)
}

// connect finds the partition's leader and a producer id, unless the lane has them.
func (l *lane) connect() error {
	if !l.located {
		to, err := l.locate(l.ctx, l.remote())
		if err != nil {
			return err
		}
		if to.topicID.replaces(l.to.topicID) {
			l.retryLogger.warnOf("kafka: a topic was deleted and created again, and lacks what was forwarded before",
				fmt.Errorf("%s goes on from offset %d of %s-%d", l.remote(), l.acked.Offset, l.topic.Name(), l.partition.ID()))
			l.producer = nil
		}
		l.to, l.located = to, true
	}
	if l.producer != nil {
		return nil
	}
	producer, err := l.producers.take(l.ctx, l.cluster, l.remote())
	if err == nil {
		l.producer = &producer
	}
	return err
}

func (l *lane) remote() topicPartition {
	return topicPartition{l.topic.remote, int32(l.partition.ID())}
}

func (l *lane) send(p *pendingBatch, producer batch.Producer) {
	p.answer = make(chan error, 1)
	p.encoded.SetProducer(producer)
	l.dispatcher.submit(&shipment{from: &l.pipeline, at: l.remote(), route: l.to, encoded: p.encoded, full: p.full, answer: p.answer})
}

// acknowledge takes the first batch out of the pipeline.
func (l *lane) acknowledge() {
	p := l.batches[0]
	l.batches = slices.Delete(l.batches, 0, 1)
	l.producer.Sequence = after(l.producer.Sequence, p)
	l.warm, l.pause = !p.isOld(), backoff{}
	l.acked.Records += int64(len(p.recs))
	l.acked.Bytes += int64(len(p.encoded))
	l.advance(p.recs[len(p.recs)-1].Offset + 1)
}

// after returns the sequence that follows a batch's.
func after(sequence int32, p *pendingBatch) int32 {
	return (sequence + int32(len(p.recs))) & math.MaxInt32
}

// settle waits until nothing is in flight, and acknowledges what has arrived.
func (l *lane) settle() {
	for len(l.batches) > 0 && l.batches[0].answer != nil && l.batches[0].await() == nil {
		l.acknowledge()
	}
	l.recall()
}

// recall waits until nothing is in flight. All batches are then to be sent again,
// and the broker knows by their sequences those that it has.
func (l *lane) recall() {
	for _, p := range l.batches {
		if p.answer != nil {
			_ = p.await()
		}
	}
	l.warm = false
}

// about adds a batch's place to an error.
func (l *lane) about(p *pendingBatch, err error) error {
	offsets := fmt.Sprintf("offset %d", p.recs[0].Offset)
	if n := len(p.recs); n > 1 {
		offsets = fmt.Sprintf("offsets %d to %d", p.recs[0].Offset, p.recs[n-1].Offset)
	}
	return fmt.Errorf("%s-%d, %s: %w", l.topic.Name(), l.partition.ID(), offsets, err)
}
