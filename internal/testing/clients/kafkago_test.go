package clients

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"

	"github.com/furrow/furrow/log"
)

type kafkaGo struct{}

func (kafkaGo) idempotent() bool { return false }

func (kafkaGo) mechanism(e endpoint) sasl.Mechanism {
	if e.tls == nil {
		return nil
	}
	return plain.Mechanism{Username: e.user, Password: e.password}
}

func (c kafkaGo) produce(ctx context.Context, e endpoint, topic string, codec log.Codec, records iter.Seq2[string, string]) error {
	transport := &kafka.Transport{TLS: e.tls, SASL: c.mechanism(e)}
	defer transport.CloseIdleConnections()
	failures := make(chan error, 1)
	writer := &kafka.Writer{
		Addr: kafka.TCP(e.address), Transport: transport, Topic: topic, Balancer: kafka.Murmur2Balancer{},
		Compression: kafka.Compression(codec), RequiredAcks: kafka.RequireAll, BatchTimeout: backoff,
		MaxAttempts: int(patience / backoff), WriteBackoffMin: backoff, WriteBackoffMax: backoff,
		Async: true,
		Completion: func(_ []kafka.Message, err error) {
			if err != nil {
				select {
				case failures <- err:
				default:
				}
			}
		},
	}
	var err error
	for key, value := range records {
		if err = writer.WriteMessages(ctx, kafka.Message{Key: []byte(key), Value: []byte(value)}); err != nil {
			break
		}
	}
	err = errors.Join(err, writer.Close())
	close(failures)
	return errors.Join(err, <-failures)
}

func (c kafkaGo) consume(ctx context.Context, e endpoint, topic, group string, handle func(record)) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{e.address}, Dialer: &kafka.Dialer{TLS: e.tls, SASLMechanism: c.mechanism(e)}, Topic: topic, GroupID: group,
		CommitInterval: heartbeat, HeartbeatInterval: heartbeat, SessionTimeout: session, MaxWait: time.Second,
		JoinGroupBackoff: backoff, ReadBackoffMin: backoff, ReadBackoffMax: backoff, MaxAttempts: int(patience / backoff),
	})
	for {
		m, err := reader.FetchMessage(ctx)
		if err == nil {
			handle(record{m.Partition, m.Offset, string(m.Key), string(m.Value)})
			err = reader.CommitMessages(context.WithoutCancel(ctx), m)
		}
		if err != nil {
			return errors.Join(unlessCanceled(err), reader.Close())
		}
	}
}
