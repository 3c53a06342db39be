package soak

import (
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/server"
)

func listenOnLoopback() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

func (w *worker) serve() { w.ok(server.Serve(w.ctx, w.store, w.listener, server.Options{})) }

// newClient returns one that is never closed, since that would wait for a server that has stopped.
func (w *worker) newClient(opts ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(append(opts,
		kgo.SeedBrokers(w.listener.Addr().String()),
		kgo.WithContext(w.ctx),
		kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	)...))
}

// produceOverNetwork is idempotent, as the client is by default. It retries in a full store.
func (w *worker) produceOverNetwork() {
	client := w.newClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(pick(w.rng, kgo.NoCompression(), kgo.SnappyCompression(), kgo.ZstdCompression())),
	)
	for w.rest(pace) {
		// The client may divide the records among batches, so each is an operation of its own.
		items := w.newItems(anyPart(w.rng))
		answered := make(chan struct{}, len(items))
		for _, it := range items {
			op := w.begin(request{Kind: networkProduce, Items: []item{it}})
			client.Produce(w.ctx, it.kafkaRecord(), func(rec *kgo.Record, err error) {
				if !w.stopping.Load() {
					w.end(op, []int64{rec.Offset}, err)
				}
				answered <- struct{}{}
			})
		}
		for range items {
			select {
			case <-answered:
			case <-w.ctx.Done():
				return
			}
		}
	}
}

func (it item) kafkaRecord() *kgo.Record {
	rec := it.record()
	return &kgo.Record{
		Topic: it.Part.topic(), Partition: int32(parts[it.Part].id),
		Key: rec.Key, Value: rec.Value, Headers: []kgo.RecordHeader{kgo.RecordHeader(rec.Headers[0])},
	}
}

func (w *worker) consumeOverNetwork() {
	client := w.newClient(
		kgo.ConsumerGroup(overNetwork.String()),
		kgo.ConsumeTopics(groups[overNetwork].topics...),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(pick(w.rng, kgo.ReadCommitted(), kgo.ReadUncommitted())),
		kgo.FetchMaxWait(100*time.Millisecond),
		kgo.HeartbeatInterval(100*time.Millisecond), // by which it learns that a truncation has removed it
		kgo.DisableAutoCommit(),
		kgo.Balancers(pick(w.rng, kgo.RangeBalancer(), kgo.CooperativeStickyBalancer())),
		kgo.BlockRebalanceOnPoll(), // or else it may commit an old position as a new member
		kgo.KeepControlRecords(),   // or else a marker at the end would never be committed
	)
	for w.rest(pace) {
		var sightings []sighting
		// An error is a truncation or the server's end, and the client deals with both.
		for fetched := range client.PollFetches(w.ctx).RecordsAll() {
			if !fetched.Attrs.IsControl() {
				sightings = append(sightings, identify(partOf(fetched.Topic, int(fetched.Partition)), fromKafka(fetched)))
			}
		}
		w.saw(sightings, overNetwork)
		if client.CommitUncommittedOffsets(w.ctx) == nil && len(sightings) > 0 {
			w.did(networkCommit)
		}
		client.AllowRebalance()
	}
}

func fromKafka(fetched *kgo.Record) log.Record {
	rec := log.Record{Offset: fetched.Offset, Time: fetched.Timestamp, Key: fetched.Key, Value: fetched.Value}
	for _, header := range fetched.Headers {
		rec.Headers = append(rec.Headers, log.Header(header))
	}
	return rec
}
