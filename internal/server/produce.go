package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// initProducerID gives out random ids, which need no state to stay apart from those of an earlier
// run, and which other clients cannot guess. As in Kafka, a producer that has an id gets a new one.
func initProducerID(_ context.Context, _ *access.Client, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	if req.TransactionalID != nil {
		return &kmsg.InitProducerIDResponse{ErrorCode: errNoTransactions.Code, ProducerID: -1, ProducerEpoch: -1}
	}
	return &kmsg.InitProducerIDResponse{ProducerID: txn.FirstRemoteID + rand.Int64N(math.MaxInt64-txn.FirstRemoteID)}
}

// produced is a Produce whose batches have been written or refused.
type produced struct {
	resp       kmsg.ProduceResponse
	acks       int16
	unsynced   []unsynced
	quotaUntil time.Time
}

// unsynced is an append that must wait for the disk.
type unsynced struct {
	partition.Started
	result *kmsg.ProduceResponseTopicPartition
}

// resultBytes is about the memory that a topic or a partition takes in a Produce or a Fetch.
const resultBytes = 256

// readProduce reads a Produce, and writes its batches from the buffer that they have come in.
func (c *conn) readProduce(ctx context.Context, size int, memory *claim) (*request, error) {
	frame := getBuffer(size)
	defer putBuffer(frame)
	r, body, err := c.readFrame(*frame, memory)
	if err != nil {
		return nil, err
	}
	req := r.body.(*kmsg.ProduceRequest)
	entries, ok := parseProduce(req, body)
	if !ok {
		return nil, fmt.Errorf("%w, or names over %d topics and partitions", r.malformed(), maxPartitions)
	}
	results := entries * resultBytes
	for i := range req.Topics {
		results += len(req.Topics[i].Topic)
	}
	r.keep(bufferBytes(size) + results)
	r.produced = &produced{acks: req.Acks}
	r.produced.resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i := range req.Topics {
		c.produceTopic(ctx, r, &req.Topics[i], &r.produced.resp.Topics[i])
	}
	req.Topics, req.TransactionID = nil, nil
	r.keep(results)
	return r, nil
}

// parseProduce is req.ReadFrom, which would give a request this large far more memory than its
// size. It returns how many topics and partitions there are.
func parseProduce(req *kmsg.ProduceRequest, body []byte) (entries int, ok bool) {
	in := fieldReader{Reader: kbin.Reader{Src: body}, flexible: req.IsFlexible()}
	if req.Version >= 3 {
		req.TransactionID = in.nullableString()
	}
	req.Acks, req.TimeoutMillis = in.Int16(), in.Int32()
	entries = in.arrayLen()
	if entries > maxPartitions {
		return 0, false
	}
	req.Topics = make([]kmsg.ProduceRequestTopic, entries)
	for i := range req.Topics {
		topic := &req.Topics[i]
		topic.Topic = in.string()
		count := in.arrayLen()
		entries += count
		if entries > maxPartitions {
			return 0, false
		}
		topic.Partitions = make([]kmsg.ProduceRequestTopicPartition, count)
		for j := range topic.Partitions {
			topic.Partitions[j].Partition, topic.Partitions[j].Records = in.Int32(), in.nullableBytes()
			in.skipTags()
		}
		in.skipTags()
	}
	in.skipTags()
	return entries, in.Ok()
}

func (c *conn) produceTopic(ctx context.Context, r *request, sent *kmsg.ProduceRequestTopic, results *kmsg.ProduceResponseTopic) {
	topic, code := r.client.Topic(sent.Topic, access.Write)
	switch req := r.body.(*kmsg.ProduceRequest); {
	case req.Acks < -1 || req.Acks > 1:
		code = kerr.InvalidRequiredAcks.Code
	case req.TransactionID != nil:
		code = errNoTransactions.Code
	}
	results.Topic, results.Partitions = sent.Topic, make([]kmsg.ProduceResponseTopicPartition, len(sent.Partitions))
	var records, bytes int
	for i, to := range sent.Partitions {
		result, b := &results.Partitions[i], batch.Batch(to.Records)
		result.Default()
		result.Partition, result.BaseOffset, result.ErrorCode = to.Partition, -1, code
		where := destination{sent.Topic, to.Partition}
		if code == 0 {
			c.setError(result, c.produceBatch(ctx, r.produced, topic, b, result))
		}
		c.refused.note(where, b, result.ErrorCode != 0)
		if result.ErrorCode == 0 {
			records, bytes = records+b.Count(), bytes+len(b)
		}
	}
	if records == 0 {
		return
	}
	if wait := c.quotaOf(r.client, access.Write, sent.Topic).Count(records, bytes); wait > max(time.Until(r.produced.quotaUntil), 0) {
		r.produced.quotaUntil = time.Now().Add(wait)
	}
}

// produceBatch checks b and writes it, without waiting for the disk.
func (c *conn) produceBatch(ctx context.Context, all *produced, topic *log.Topic, b batch.Batch, result *kmsg.ProduceResponseTopicPartition) error {
	public, err := topic.Partition(int(result.Partition))
	if err != nil {
		return err
	}
	p := store.PartitionBehind(public)
	w, err := p.Engine.Writable()
	if err != nil {
		return err
	}
	if err := c.checkBatch(ctx, b, w.Settings()); err != nil {
		return err
	}
	if c.refused.holdsBack(destination{p.Topic, result.Partition}, b) {
		return access.Refuse(kerr.OutOfOrderSequenceNumber, "an earlier batch of the producer has been refused")
	}
	var started partition.Started
	first, err := p.AppendWith(func(w *partition.Writable) (first int64, err error) {
		first, started, err = w.StartAppend(b)
		return first, err
	})
	if err != nil {
		return err
	}
	result.BaseOffset, result.LogStartOffset = first, p.Engine.Start()
	if !started.IsDone() {
		all.unsynced = append(all.unsynced, unsynced{started, result})
	}
	return nil
}

// setError tells the client why its batch is refused, but nothing of the store's files.
func (s *server) setError(result *kmsg.ProduceResponseTopicPartition, err error) {
	if err == nil {
		return
	}
	result.BaseOffset = -1
	refused, isRefusal := errors.AsType[access.RefusalError](err)
	switch {
	case isRefusal:
	case errors.Is(err, txn.ErrStaleEpoch):
		refused = access.Refuse(kerr.InvalidProducerEpoch, "%v", txn.ErrStaleEpoch)
	case errors.Is(err, txn.ErrOutOfOrder):
		refused = access.Refuse(kerr.OutOfOrderSequenceNumber, "%v", txn.ErrOutOfOrder)
	case errors.Is(err, log.ErrReadOnly):
		refused = access.Refuse(kerr.PolicyViolation, "the store is read-only")
	case store.NeverFits(err):
		refused = access.Refuse(kerr.MessageTooLarge, "the batch is too large for the store's MaxBytes")
	default:
		result.ErrorCode = s.code(err)
		return
	}
	result.ErrorCode, result.ErrorMessage = refused.Kafka.Code, &refused.Reason
}

// finishProduce waits for the disk, and acknowledges.
func (c *conn) finishProduce(ctx context.Context, r *request) error {
	all := r.produced
	if len(all.unsynced) > 0 {
		for i, err := range parallel.Each(all.unsynced, unsynced.Wait) {
			c.setError(all.unsynced[i].result, err)
		}
	}
	if all.acks == 0 {
		return all.firstError() // as in Kafka, the end of the connection is all that can tell the client
	}
	sleep(ctx, min(time.Until(all.quotaUntil), maxDelay))
	all.resp.Version = r.version
	return c.send(r, &all.resp)
}

func (p *produced) firstError() error {
	for _, topic := range p.resp.Topics {
		for i := range topic.Partitions {
			if err := kerr.ErrorForCode(topic.Partitions[i].ErrorCode); err != nil {
				return fmt.Errorf("a batch for %.249q, sent with acks=0, is refused: %w", topic.Topic, err)
			}
		}
	}
	return nil
}
