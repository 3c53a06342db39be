package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/server"
)

// BenchmarkServer has franz-go produce 100-byte records to a SyncPeriodic topic over loopback, and
// fetch them again. It reports how many times faster that is than with kfake, which keeps them in memory.
func BenchmarkServer(b *testing.B) {
	// The client shares a heap with both. Without this, the records that kfake holds would
	// make collections rarer in its turns than in Furrow's.
	ballast := make([]byte, 512<<20)
	defer runtime.KeepAlive(ballast)
	for _, load := range []wireLoad{
		{partitions: 1, codec: "none", compression: kgo.NoCompression()},
		{partitions: 8, codec: "none", compression: kgo.NoCompression()},
		{partitions: 8, codec: "snappy", compression: kgo.SnappyCompression()},
	} {
		b.Run(fmt.Sprintf("partitions=%d/codec=%s", load.partitions, load.codec), func(b *testing.B) {
			cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
			check(b, err)
			defer cluster.Close()
			furrow, fake := broker{address: serveKafka(b)}, broker{address: cluster.ListenAddrs()[0]}
			for _, s := range []broker{furrow, fake} {
				s.round(b, load) // of a copy, to fault the heap in
			}
			for b.Loop() { // the two take turns
				furrow.round(b, load)
				fake.round(b, load)
			}
			b.ReportMetric(float64(b.N)*wireRecords/furrow.producing.Seconds(), "produced/s")
			b.ReportMetric(float64(b.N)*wireRecords/furrow.fetching.Seconds(), "fetched/s")
			b.ReportMetric(fake.producing.Seconds()/furrow.producing.Seconds(), "produce-x-kfake")
			b.ReportMetric(fake.fetching.Seconds()/furrow.fetching.Seconds(), "fetch-x-kfake")
		})
	}
}

const wireRecords = 500_000 // in one round

type wireLoad struct {
	partitions  int32
	codec       string
	compression kgo.CompressionCodec
}

func serveKafka(b *testing.B) (address string) {
	store, err := log.Open(b.TempDir(), log.Options{})
	check(b, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	done := make(chan error, 1)
	go func() {
		done <- server.Serve(b.Context(), store, listener, server.Options{TopicDefaults: log.Config{Sync: log.SyncPeriodic}})
	}()
	b.Cleanup(func() { check(b, errors.Join(<-done, store.Close())) })
	return listener.Addr().String()
}

// broker adds up the time that a server has taken.
type broker struct {
	address             string
	producing, fetching time.Duration
}

// round fills a new topic, reads it and deletes it.
func (s *broker) round(b *testing.B, load wireLoad) {
	const topic = "bench"
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.address), kgo.ProducerBatchCompression(load.compression))
	check(b, err)
	defer client.Close()
	create := kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: load.partitions, ReplicationFactor: 1}}}
	created, err := create.RequestWith(ctx, client)
	check(b, err)
	check(b, kerr.ErrorForCode(created.Topics[0].ErrorCode))
	values := records(1000, 100)
	check(b, client.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr()) // connects
	warm(b, wireRecords*110)

	runtime.GC()
	start := time.Now()
	var acks kgo.FirstErrPromise
	for i := range wireRecords - 1 {
		client.Produce(ctx, &kgo.Record{Topic: topic, Value: values[i%len(values)].Value}, acks.Promise())
	}
	check(b, client.Flush(ctx))
	s.producing += time.Since(start)
	check(b, acks.Err())

	runtime.GC()
	start = time.Now()
	reader, err := kgo.NewClient(kgo.SeedBrokers(s.address), kgo.ConsumeTopics(topic))
	check(b, err)
	defer reader.Close()
	for fetched := 0; fetched < wireRecords; {
		fetches := reader.PollFetches(ctx)
		check(b, fetches.Err())
		fetched += fetches.NumRecords()
	}
	s.fetching += time.Since(start)

	remove := kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, TopicNames: []string{topic}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new(topic)}}}
	removed, err := remove.RequestWith(ctx, client)
	check(b, err)
	check(b, kerr.ErrorForCode(removed.Topics[0].ErrorCode))
}
