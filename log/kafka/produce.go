package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// produceTimeoutMillis is how long a broker waits for its replicas.
const produceTimeoutMillis = 10_000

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

// recordError is the refusal of a batch, for which the broker blames a record.
type recordError struct {
	error
	index int // in the batch, as the broker has it
}

func (e recordError) Unwrap() error { return e.error }

// produce sends shipments for different partitions in one request, and returns the
// outcome of each.
func produce(ctx context.Context, to *kgo.Broker, shipments []*shipment, writing func()) []error {
	answer, err := to.Request(ctx, orderedRequest{produceRequest(shipments), writing})
	outcomes := slices.Repeat([]error{cmp.Or(err, errStrayAnswer)}, len(shipments))
	resp, ok := answer.(*kmsg.ProduceResponse)
	if err != nil || !ok {
		return outcomes
	}
	names, places := map[topicID]string{}, map[topicPartition]int{}
	for i, s := range shipments {
		names[s.route.topicID], places[s.at] = s.at.topic, i
	}
	for _, t := range resp.Topics {
		topic := cmp.Or(t.Topic, names[t.TopicID]) // later versions have only the id
		for _, p := range t.Partitions {
			if i, ok := places[topicPartition{topic, p.Partition}]; ok {
				outcomes[i] = outcome(p)
			}
		}
	}
	return outcomes
}

func produceRequest(shipments []*shipment) *kmsg.ProduceRequest {
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, produceTimeoutMillis
	for _, s := range shipments {
		i := slices.IndexFunc(req.Topics, func(t kmsg.ProduceRequestTopic) bool {
			return t.Topic == s.at.topic && t.TopicID == s.route.topicID
		})
		if i < 0 {
			i = len(req.Topics)
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: s.at.topic, TopicID: s.route.topicID})
		}
		t := &req.Topics[i]
		t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: s.at.id, Records: s.encoded})
	}
	return req
}

func outcome(p kmsg.ProduceResponseTopicPartition) error {
	err := kerr.ErrorForCode(p.ErrorCode)
	if err == nil || errors.Is(err, kerr.DuplicateSequenceNumber) {
		return nil
	}
	if len(p.ErrorRecords) == 0 {
		return withMessage(err, p.ErrorMessage)
	}
	first := slices.MinFunc(p.ErrorRecords, func(a, b kmsg.ProduceResponseTopicPartitionErrorRecord) int {
		return cmp.Compare(a.RelativeOffset, b.RelativeOffset)
	})
	return recordError{withMessage(err, cmp.Or(first.ErrorMessage, p.ErrorMessage)), int(first.RelativeOffset)}
}

func withMessage(err error, message *string) error {
	if message == nil || *message == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, *message)
}
