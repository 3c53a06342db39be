package clients

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/furrow/furrow/log"
)

type franzGo struct{}

func (franzGo) idempotent() bool { return true }

func (franzGo) connect(e endpoint, opts ...kgo.Opt) (*kgo.Client, error) {
	opts = append(opts, kgo.SeedBrokers(e.address), kgo.MetadataMinAge(backoff), kgo.RetryBackoffFn(func(int) time.Duration { return backoff }))
	if e.tls != nil {
		opts = append(opts, kgo.DialTLSConfig(e.tls), kgo.SASL(plain.Auth{User: e.user, Pass: e.password}.AsMechanism()))
	}
	return kgo.NewClient(opts...)
}

func (c franzGo) produce(ctx context.Context, e endpoint, topic string, codec log.Codec, records iter.Seq2[string, string]) error {
	compression := map[log.Codec]kgo.CompressionCodec{
		log.Gzip: kgo.GzipCompression(), log.Snappy: kgo.SnappyCompression(), log.LZ4: kgo.Lz4Compression(), log.Zstd: kgo.ZstdCompression(),
	}
	// Without the last, it takes a relay with nothing behind it for a server that wants TLS.
	cl, err := c.connect(e, kgo.ProducerBatchCompression(compression[codec]), kgo.AlwaysRetryEOF())
	if err != nil {
		return err
	}
	defer cl.Close()
	if err := cl.Ping(ctx); err != nil {
		return err
	}
	var acks kgo.FirstErrPromise
	for key, value := range records {
		cl.Produce(ctx, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}, acks.Promise())
	}
	return acks.Err()
}

func (c franzGo) consume(ctx context.Context, e endpoint, topic, group string, handle func(record)) error {
	cl, err := c.connect(e, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.AutoCommitMarks(), kgo.AlwaysRetryEOF(),
		kgo.AutoCommitInterval(heartbeat), kgo.HeartbeatInterval(heartbeat), kgo.SessionTimeout(session), kgo.FetchMaxWait(heartbeat))
	if err != nil {
		return err
	}
	defer cl.Close()
	for ctx.Err() == nil {
		fetches := cl.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			handle(record{int(r.Partition), r.Offset, string(r.Key), string(r.Value)})
			cl.MarkCommitRecords(r)
		}
		for _, failed := range fetches.Errors() {
			if _, rejoins := errors.AsType[*kgo.ErrGroupSession](failed.Err); !rejoins && ctx.Err() == nil {
				return failed.Err
			}
		}
	}
	return nil
}
