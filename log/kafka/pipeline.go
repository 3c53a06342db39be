package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// inFlight is how many of a producer's batches a broker remembers, and so how many
// can be sent again without being stored twice.
const inFlight = 5

// pipeline is a lane's batches that the cluster has not acknowledged. They do not
// go through franz-go's producer, which reports a failed record only after it has
// become free to send the next.
//
// Each lane is an idempotent producer of its own. A broker that knows a producer
// refuses every batch behind a missing one, but takes any from a producer that it
// does not know, or has forgotten. So a batch goes alone unless the one before it
// has just been acknowledged.
type pipeline struct {
	batches  []*pendingBatch
	warm     bool
	to       route           // without a leader until it is looked up
	producer *batch.Producer // with the first batch's sequence; nil until it is needed
	pause    backoff
}

// pendingBatch is one batch on its way.
type pendingBatch struct {
	recs    []log.Record
	encoded batch.Batch
	answer  chan error // nil unless it is in flight
}

// await returns the answer to a batch that is in flight.
func (p *pendingBatch) await() error {
	defer func() { p.answer = nil }()
	return <-p.answer
}

// deliver sends what may be sent, and deals with the answer to the first batch.
func (l *lane) deliver() (err error) {
	first := l.batches[0]
	if err := l.connect(); err != nil {
		return l.about(first, err)
	}
	producer := *l.producer
	for _, p := range l.batches {
		if p.answer == nil {
			l.send(p, producer)
		}
		// An answer that is in may be a failure to connect, which each send would wait for.
		if !l.warm || len(p.answer) > 0 {
			break
		}
		producer.Sequence = after(producer.Sequence, p)
	}
	if err = first.await(); err == nil {
		l.acknowledge()
		return nil
	}
	l.recall()
	switch {
	case l.sending.Err() != nil:
		return nil
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		return l.split(err)
	case errors.Is(err, kerr.OutOfOrderSequenceNumber), errors.Is(err, kerr.UnknownProducerID),
		errors.Is(err, kerr.InvalidProducerEpoch), errors.Is(err, kerr.InvalidProducerIDMapping):
		l.retryLogger.logger.Warn("kafka: the broker has lost track of what it acknowledged, and may have lost records", "error", l.about(first, err))
		l.producer = nil
	case isPermanent(err):
		return l.about(first, err)
	default:
		l.retryLogger.warn(l.about(first, err))
	}
	l.to = route{}
	return l.pause.wait(l.ctx)
}

func (l *lane) connect() (err error) {
	if l.to.leader == nil {
		l.to, err = l.locate(l.ctx, l.topic.remote, l.partition.ID())
		if err != nil {
			return err
		}
	}
	if l.producer != nil {
		return nil
	}
	return l.retry(l.ctx, func() error {
		resp, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(l.ctx, l.client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return fmt.Errorf("asking for a producer id: %w", err)
		}
		l.producer = &batch.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
		return nil
	})
}

// orderedRequest tells when the client has begun to write it. A request that is
// made after that goes behind it on the connection.
type orderedRequest struct {
	*kmsg.ProduceRequest
	writing func()
}

func (r orderedRequest) AppendTo(dst []byte) []byte {
	defer r.writing()
	return r.ProduceRequest.AppendTo(dst)
}

// send returns once p has its place on the connection, or has failed.
func (l *lane) send(p *pendingBatch, producer batch.Producer) {
	answer, written := make(chan error, 1), make(chan struct{})
	p.answer = answer
	// A broker hangs up on a request that is far too large, which would pass for an outage.
	if maxBytes, _ := l.client.OptValue(kgo.BrokerMaxWriteBytes).(int32); len(p.encoded) > int(maxBytes)-512 {
		answer <- fmt.Errorf("%w (kgo.BrokerMaxWriteBytes is %d)", kerr.MessageTooLarge, maxBytes)
		return
	}
	p.encoded.SetProducer(producer)
	req := orderedRequest{kmsg.NewPtrProduceRequest(), sync.OnceFunc(func() { close(written) })}
	req.Acks, req.TimeoutMillis = -1, int32((10 * time.Second).Milliseconds())
	req.Topics = []kmsg.ProduceRequestTopic{{
		Topic: l.topic.remote, TopicID: l.to.topicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: int32(l.partition.ID()), Records: p.encoded}},
	}}
	leader := l.to.leader
	l.running.Go(func() {
		defer req.writing()
		answer <- outcome(leader.Request(l.sending, req))
	})
	<-written
}

func outcome(answer kmsg.Response, err error) error {
	if err != nil {
		return err
	}
	resp, ok := answer.(*kmsg.ProduceResponse)
	if !ok || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return errStrayAnswer
	}
	p := resp.Topics[0].Partitions[0]
	if err = kerr.ErrorForCode(p.ErrorCode); err == nil || errors.Is(err, kerr.DuplicateSequenceNumber) {
		return nil
	}
	if p.ErrorMessage != nil && *p.ErrorMessage != "" {
		return fmt.Errorf("%w (%s)", err, *p.ErrorMessage)
	}
	return err
}

// acknowledge takes the first batch out of the pipeline.
func (l *lane) acknowledge() {
	p := l.batches[0]
	l.batches = slices.Delete(l.batches, 0, 1)
	l.producer.Sequence = after(l.producer.Sequence, p)
	l.warm, l.pause = true, backoff{}
	l.acked.Records += int64(len(p.recs))
	l.acked.Bytes += int64(len(p.encoded))
	l.advance(p.recs[len(p.recs)-1].Offset + 1)
}

// after returns the sequence that follows a batch's.
func after(sequence int32, p *pendingBatch) int32 {
	return (sequence + int32(len(p.recs))) & math.MaxInt32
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
	for _, p := range slices.Backward(l.batches) {
		l.unsent = slices.Concat(p.recs, l.unsent)
	}
	// A sequence that has been used must not come to stand for other records.
	l.batches, l.producer = nil, nil
	return nil
}

// about adds a batch's place to an error.
func (l *lane) about(p *pendingBatch, err error) error {
	offsets := fmt.Sprintf("offset %d", p.recs[0].Offset)
	if n := len(p.recs); n > 1 {
		offsets = fmt.Sprintf("offsets %d to %d", p.recs[0].Offset, p.recs[n-1].Offset)
	}
	return fmt.Errorf("%s-%d, %s: %w", l.topic.Name(), l.partition.ID(), offsets, err)
}
