package kafka_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
	"github.com/furrow/furrow/log/server"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// served is a second store, in the place of a rig's cluster.
type served struct {
	*testing.T
	dir   string
	port  *port
	store *log.Store
	topic *log.Topic
	stop  func()
}

func (r *rig) serve() *served {
	s := &served{T: r.T, dir: r.TempDir(), port: bind(r.T)}
	s.start(r.topic.Config())
	r.Cleanup(func() { s.stop() })
	r.client = []kgo.Opt{kgo.SeedBrokers(s.port.Addr().String())}
	return s
}

func (s *served) start(cfg log.Config) {
	store, err := log.Open(s.dir, log.Options{})
	check(s, err)
	s.store = store
	s.topic, err = store.EnsureTopic("t", cfg)
	check(s, err)
	ctx, cancel := context.WithCancel(context.Background())
	done, l := make(chan error), s.port.open()
	go func() { done <- server.Serve(ctx, store, l, server.Options{}) }()
	s.stop = func() {
		cancel()
		check(s, <-done)
		check(s, store.Close())
	}
}

func (s *served) restart() {
	cfg := s.topic.Config()
	s.stop()
	s.start(cfg)
}

func (s *served) stored(partition int) []log.Record {
	return (&rig{T: s.T, topic: s.topic}).stored(partition)
}

func TestForwardToAServedStoreThatRestarts(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 3})
	s := r.serve()
	_, err := r.topic.Partitions()[0].Append(oddRecords()...)
	check(t, err)
	for range 4 {
		r.fill(50, 10_000)
	}
	opts, progress := r.options(), make(chan kafka.Forwarded, 1000)
	opts.UntilCaughtUp, opts.Progress = false, func(f kafka.Forwarded) { progress <- f }
	j := r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, opts) })
	for f := receive(t, progress); f.Records == 0; {
		f = receive(t, progress)
	}
	s.restart()
	r.fill(10, 10)
	for caughtUp := 0; caughtUp < 3; {
		f := receive(t, progress)
		if _, end := r.topic.Partitions()[f.Partition].Bounds(); f.Offset == end {
			caughtUp++
		}
	}
	j.stop(t)
	for id := range 3 {
		same(t, s.stored(id), r.stored(id))
	}
}

func TestRunOnAServedStoreThatRestarts(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 2})
	s := r.serve()
	r.publish(20, 100)
	m := r.join()
	c := r.consume(m, consumer.Options{}, nil)
	same(t, c.take(40)[1], r.stored(1))
	c.stop(t)

	// The commits outlast a restart, and so does a Run.
	s.restart()
	r.publish(1, 1)
	c = r.consume(m, consumer.Options{}, nil)
	same(t, c.take(2)[1], r.stored(1)[20:])
	s.restart()
	r.awaitWarning("a partition was lost")
	r.publish(1, 1)
	for got := receive(t, c.finished); got.Partition != 1 || got.Offset != 21; {
		got = receive(t, c.finished)
	}
	c.stop(t)
	g, err := s.store.Group("g")
	check(t, err)
	if progress, err := g.Progress(s.topic.Partitions()[1]); progress.Offset != 22 {
		t.Fatalf("the group has %+v, %v", progress, err)
	}
}

// The server stores batches as clients have made them, but for the leader epoch.
func TestAServedBrokersPartitionKeepsItsEpoch(t *testing.T) {
	r := newRig(t, log.Config{})
	s := &served{T: t, dir: t.TempDir(), port: bind(t)}
	first, err := batch.Encoding{LeaderEpoch: 4}.Append(nil, 0, 1000, log.Record{Value: []byte("the broker's")})
	check(t, err)
	segmentFile := "t-0/" + segment.Name(0, segment.Log)
	check(t, os.CopyFS(s.dir, fstest.MapFS{
		segmentFile:                        {Data: first},
		"t-0/leader-epoch-checkpoint":      {Data: []byte("0\n1\n4 0\n")},
		"recovery-point-offset-checkpoint": {Data: []byte("0\n1\nt 0 1\n")},
	}))
	s.start(log.Config{})
	defer func() { s.stop() }()
	r.client = []kgo.Opt{kgo.SeedBrokers(s.port.Addr().String())}
	r.publish(1, 1)
	c := r.consume(r.join(), consumer.Options{}, nil)
	c.take(2)
	c.stop(t)
	s.restart()
	r.publish(1, 1)
	c = r.consume(r.join(), consumer.Options{}, nil)
	same(t, c.take(1)[0], r.stored(0)[1:])
	c.stop(t)

	data, err := os.ReadFile(filepath.Join(s.dir, segmentFile))
	check(t, err)
	for offset := range 3 {
		b := batch.Batch(data)
		if b.BaseOffset() != int64(offset) || b.LeaderEpoch() != 4 {
			t.Fatalf("batch %d has offset %d and epoch %d", offset, b.BaseOffset(), b.LeaderEpoch())
		}
		data = data[b.Size():]
	}
}
