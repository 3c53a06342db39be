package clients

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/IBM/sarama"

	"github.com/furrow/furrow/log"
)

type saramaClient struct{}

func (saramaClient) idempotent() bool { return true }

func (saramaClient) config(e endpoint) *sarama.Config {
	cfg := sarama.NewConfig()
	cfg.Metadata.Retry.Backoff = backoff
	if e.tls != nil {
		cfg.Net.TLS.Enable, cfg.Net.TLS.Config = true, e.tls
		cfg.Net.SASL.Enable, cfg.Net.SASL.User, cfg.Net.SASL.Password = true, e.user, e.password
	}
	return cfg
}

func (c saramaClient) produce(_ context.Context, e endpoint, topic string, codec log.Codec, records iter.Seq2[string, string]) error {
	cfg := c.config(e)
	cfg.Producer.Idempotent, cfg.Producer.RequiredAcks, cfg.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	cfg.Producer.Retry.Max, cfg.Producer.Retry.Backoff = int(patience/backoff), backoff
	if e.tls == nil {
		cfg.Metadata.Retry.Max = cfg.Producer.Retry.Max // outlast an outage, but not a refused login
	}
	cfg.Producer.Compression = sarama.CompressionCodec(codec)
	producer, err := sarama.NewAsyncProducer([]string{e.address}, cfg)
	if err != nil {
		return err
	}
	go func() {
		defer producer.AsyncClose()
		for key, value := range records {
			producer.Input() <- &sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value)}
		}
	}()
	for failure := range producer.Errors() {
		if err == nil {
			err = failure
		}
	}
	return err
}

func (c saramaClient) consume(ctx context.Context, e endpoint, topic, group string, handle func(record)) error {
	cfg := c.config(e)
	cfg.Consumer.Offsets.Initial, cfg.Consumer.Offsets.AutoCommit.Interval = sarama.OffsetOldest, heartbeat
	cfg.Consumer.Group.Heartbeat.Interval, cfg.Consumer.Group.Session.Timeout = heartbeat, session
	cfg.Consumer.Retry.Backoff, cfg.Consumer.Group.Rebalance.Retry.Backoff = backoff, backoff
	member, err := sarama.NewConsumerGroup([]string{e.address}, group, cfg)
	if err != nil {
		return err
	}
	for ctx.Err() == nil { // each session ends with a rebalance or an outage
		err = member.Consume(ctx, []string{topic}, saramaHandler(handle))
		time.Sleep(backoff)
	}
	return errors.Join(unlessCanceled(err), member.Close())
}

type saramaHandler func(record)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handle saramaHandler) ConsumeClaim(s sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		handle(record{int(m.Partition), m.Offset, string(m.Key), string(m.Value)})
		s.MarkMessage(m, "")
	}
	return nil
}
