package app

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/kafka"
)

func forward(ctx context.Context, store *log.Store, f cli.Forwarding) error {
	return kafka.Forward(ctx, store, kafka.ForwardOptions{
		Client: clientOptions(f.Cluster), Group: f.Group, Topics: f.Topics, Rename: f.Rename, Compression: f.Compression,
		UntilCaughtUp: true, Logger: f.Logger, OnMissed: f.OnMissed,
		Progress: func(p kafka.Forwarded) {
			f.Progress(cli.Forwarded{Topic: p.Topic, Partition: p.Partition, Offset: p.Offset, End: p.End, Records: p.Records, Bytes: p.Bytes})
		},
	})
}

func clientOptions(c cli.Cluster) []kgo.Opt {
	opts := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID("furrow")}
	if c.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(c.TLS))
	}
	switch auth := (scram.Auth{User: c.User, Pass: c.Password}); c.Mechanism {
	case "plain":
		opts = append(opts, kgo.SASL(plain.Auth{User: c.User, Pass: c.Password}.AsMechanism()))
	case "scram-sha-256":
		opts = append(opts, kgo.SASL(auth.AsSha256Mechanism()))
	case "scram-sha-512":
		opts = append(opts, kgo.SASL(auth.AsSha512Mechanism()))
	}
	return opts
}
