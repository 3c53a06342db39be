package kafka_test

import (
	"context"
	"fmt"
	stdlog "log"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
)

func ExampleForward() {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "shop.orders")) // stands in for Kafka
	defer cluster.Close()
	dir, err := os.MkdirTemp("", "furrow")
	if err != nil {
		stdlog.Fatal(err)
	}
	defer os.RemoveAll(dir)
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		stdlog.Fatal(err)
	}
	defer store.Close()
	orders, err := store.EnsureTopic("orders", log.Config{})
	if err != nil {
		stdlog.Fatal(err)
	}
	if _, err := orders.Append(log.Record{Value: []byte("tea")}, log.Record{Value: []byte("rice")}); err != nil {
		stdlog.Fatal(err)
	}

	err = kafka.Forward(context.Background(), store, kafka.ForwardOptions{
		Group:         "to-kafka",
		Topics:        []string{"orders"},
		Rename:        map[string]string{"orders": "shop.orders"},
		Client:        []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...)},
		UntilCaughtUp: true,
		Progress:      func(f kafka.Forwarded) { fmt.Printf("%s-%d: %d of %d\n", f.Topic, f.Partition, f.Offset, f.End) },
	})
	if err != nil {
		stdlog.Fatal(err)
	}
	// Output:
	// orders-0: 0 of 2
	// orders-0: 2 of 2
}

func ExampleJoin() {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "orders")) // stands in for Kafka
	defer cluster.Close()
	brokers := kgo.SeedBrokers(cluster.ListenAddrs()...)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	producer, err := kgo.NewClient(brokers)
	if err != nil {
		stdlog.Fatal(err)
	}
	defer producer.Close()
	if err := producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("tea")}).FirstErr(); err != nil {
		stdlog.Fatal(err)
	}

	member, err := kafka.Join(kafka.JoinOptions{Group: "billing", Topics: []string{"orders"}, Client: []kgo.Opt{brokers}})
	if err != nil {
		stdlog.Fatal(err)
	}
	defer member.Close()
	err = consumer.Run(ctx, member, consumer.Options{Workers: 16, Order: consumer.ByKey}, func(_ context.Context, m consumer.Message) error {
		fmt.Printf("%s-%d, offset %d: %s\n", m.Topic, m.Partition, m.Offset, m.Value)
		stop()
		return nil
	})
	if err != nil {
		stdlog.Fatal(err)
	}
	// Output: orders-0, offset 0: tea
}
