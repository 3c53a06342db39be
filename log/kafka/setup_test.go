package kafka_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/kafka"
)

// The tests mostly wait for timers, so more of them can run at once than there are cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patience ends only if the test is stuck.
func patience(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-patience(t).Done():
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

// rig is a store and a cluster on loopback, each with the topic "t".
type rig struct {
	*testing.T
	dir      string // the store's
	store    *log.Store
	topic    *log.Topic
	cluster  *kfake.Cluster
	client   []kgo.Opt
	warnings warnings
}

func newRig(t *testing.T, cfg log.Config, opts ...kfake.Opt) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir(), warnings: make(warnings, 1000)}
	var err error
	r.store, err = log.Open(r.dir, log.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, r.store.Close()) })
	r.topic, err = r.store.EnsureTopic("t", cfg)
	check(t, err)
	r.start(append([]kfake.Opt{kfake.SeedTopics(int32(len(r.topic.Partitions())), "t")}, opts...)...)
	r.client = []kgo.Opt{kgo.SeedBrokers(r.cluster.ListenAddrs()...)}
	return r
}

func (r *rig) start(opts ...kfake.Opt) {
	cluster, err := kfake.NewCluster(opts...)
	check(r, err)
	r.cluster = cluster
	r.Cleanup(cluster.Close)
}

// restartable makes a rig whose cluster, once closed, can come back with all that it had.
func restartable(t *testing.T, cfg log.Config) (r *rig, restart func()) {
	// The ports stay bound, so that nothing else can come to answer on them.
	ports := map[int]*port{}
	var next int
	opts := []kfake.Opt{kfake.NumBrokers(2), kfake.DataDir(t.TempDir()), kfake.ListenFn(func(string, string) (net.Listener, error) {
		if ports[next] == nil {
			ports[next] = bind(t)
		}
		next++
		return ports[next-1].open(), nil
	})}
	r = newRig(t, cfg, opts...)
	return r, func() {
		next = 0
		r.start(opts...)
	}
}

// port hands its connections to its latest opening, and hangs up once that is closed.
type port struct {
	net.Listener
	latest atomic.Pointer[opening]
}

type opening struct {
	net.Listener
	conns  chan net.Conn
	closed context.Context
	close  context.CancelFunc
}

func bind(t *testing.T) *port {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { check(t, ln.Close()) })
	p := &port{Listener: ln}
	p.open()
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			o := p.latest.Load()
			context.AfterFunc(o.closed, func() { _ = conn.Close() })
			select {
			case o.conns <- conn:
			case <-o.closed.Done():
			}
		}
	}()
	return p
}

func (p *port) open() *opening {
	o := &opening{Listener: p.Listener, conns: make(chan net.Conn)}
	o.closed, o.close = context.WithCancel(context.Background())
	p.latest.Store(o)
	return o
}

func (o *opening) Accept() (net.Conn, error) {
	select {
	case conn := <-o.conns:
		return conn, nil
	case <-o.closed.Done():
		return nil, net.ErrClosed
	}
}

func (o *opening) Close() error {
	o.close()
	return nil
}

// job is a call that runs until it is stopped.
type job struct {
	cancel context.CancelFunc
	done   chan error
}

func (r *rig) background(run func(context.Context) error) job {
	ctx, cancel := context.WithCancel(r.Context())
	j := job{cancel, make(chan error, 1)}
	var running sync.WaitGroup
	running.Go(func() { j.done <- run(ctx) })
	r.Cleanup(running.Wait)
	return j
}

func (j job) stop(t testing.TB) {
	t.Helper()
	j.cancel()
	check(t, receive(t, j.done))
}

func wantError(t testing.TB, err, kind error, mentions ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, m := range mentions {
		if !strings.Contains(err.Error(), m) {
			t.Fatalf("%q does not mention %q", err, m)
		}
	}
}

// warnings takes a logger's lines.
type warnings chan string

func (w warnings) Write(line []byte) (int, error) {
	select {
	case w <- string(line):
	default:
	}
	return len(line), nil
}

func (r *rig) logger() *slog.Logger { return slog.New(slog.NewTextHandler(r.warnings, nil)) }

func (r *rig) awaitWarning(about string) {
	r.Helper()
	for line := ""; !strings.Contains(line, about); {
		line = receive(r, r.warnings)
	}
}

func (r *rig) options() kafka.ForwardOptions {
	return kafka.ForwardOptions{Group: "up", Topics: []string{"t"}, Client: r.client, UntilCaughtUp: true, Logger: r.logger()}
}

func (r *rig) forward() error { return kafka.Forward(patience(r), r.store, r.options()) }

// fill appends n records of a size to each partition, in one append.
func (r *rig) fill(n, size int) {
	for _, p := range r.topic.Partitions() {
		_, end := p.Bounds()
		recs := make([]log.Record, n)
		for i := range recs {
			recs[i] = log.Record{Key: fmt.Appendf(nil, "%d/%d", p.ID(), end+int64(i)), Value: make([]byte, size)}
		}
		_, err := p.Append(recs...)
		check(r, err)
	}
}

func (r *rig) stored(partition int) (recs []log.Record) {
	for rec, err := range r.topic.Partitions()[partition].Records(log.Oldest) {
		check(r, err)
		recs = append(recs, rec)
	}
	return recs
}

// arrived reads all of a partition of the cluster, with franz-go's own consumer.
func (r *rig) arrived(topic string, partition int) (recs []log.Record) {
	r.Helper()
	at := map[string]map[int32]kgo.Offset{topic: {int32(partition): kgo.NewOffset().AtStart()}}
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.ConsumePartitions(at)}, r.client...)...)
	check(r, err)
	defer client.Close()
	for end := r.cluster.PartitionInfo(topic, int32(partition)).HighWatermark; int64(len(recs)) < end; {
		fetches := client.PollFetches(patience(r))
		check(r, fetches.Err())
		for _, got := range fetches.Records() {
			rec := log.Record{Offset: got.Offset, Key: got.Key, Value: got.Value}
			if got.Timestamp.UnixMilli() != -1 {
				rec.Time = got.Timestamp
			}
			for _, h := range got.Headers {
				rec.Headers = append(rec.Headers, log.Header(h))
			}
			recs = append(recs, rec)
		}
	}
	return recs
}

// same compares all but the offsets.
func same(t testing.TB, got, want []log.Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
	for i, w := range want {
		g := got[i]
		sameHeaders := len(g.Headers)+len(w.Headers) == 0 || reflect.DeepEqual(g.Headers, w.Headers)
		if !g.Time.Equal(w.Time) || !reflect.DeepEqual(g.Key, w.Key) || !reflect.DeepEqual(g.Value, w.Value) || !sameHeaders {
			t.Fatalf("record %d is %.300s, want %.300s", i, fmt.Sprintf("%#v", g), fmt.Sprintf("%#v", w))
		}
	}
}

// mirrored checks that the cluster has each record once and in order, and that the group knows.
func (r *rig) mirrored() {
	r.Helper()
	for id, p := range r.topic.Partitions() {
		same(r, r.arrived("t", id), r.stored(id))
		if _, end := p.Bounds(); r.committed(id) != end {
			r.Fatalf("partition %d is committed to %d, want %d", id, r.committed(id), end)
		}
	}
}

func (r *rig) committed(partition int) int64 {
	g, err := r.store.Group("up")
	check(r, err)
	progress, err := g.Progress(r.topic.Partitions()[partition])
	check(r, err)
	return progress.Offset
}

// oddRecords has each kind of field that could be mistaken for another.
func oddRecords() []log.Record {
	return []log.Record{
		{Time: log.NoTime, Key: []byte("first without a time"), Value: []byte("v")},
		{Time: time.UnixMilli(1_700_000_000_123), Key: nil, Value: []byte{}},
		{Time: time.UnixMilli(0), Key: []byte{}, Value: nil},
		{Time: log.NoTime, Key: []byte("k"), Value: []byte("v")},
		{Time: time.UnixMilli(5), Key: []byte("k"), Value: []byte("v"), Headers: []log.Header{
			{Key: "a", Value: []byte("1")}, {Key: "a", Value: nil}, {Key: "b", Value: []byte{}},
		}},
	}
}
