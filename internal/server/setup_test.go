package server_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/server"
	"github.com/furrow/furrow/segment/batch"
)

var (
	be    = binary.BigEndian
	quiet = slog.New(slog.DiscardHandler)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, got int16, want *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		t.Fatalf("got %v, want %v", kerr.ErrorForCode(got), want)
	}
}

func wantEqual[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	for len(got) > 20 && len(want) > 20 && got[0] == want[0] { // to keep the message short
		got, want = got[1:], want[1:]
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}

func openStore(t testing.TB, dir string, opts log.Options) *log.Store {
	t.Helper()
	opts.Logger = quiet
	s, err := log.Open(dir, opts)
	noError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// newTopic returns the first partition of a topic "t" in a new store.
func newTopic(t testing.TB, cfg log.Config) (*log.Store, *log.Partition) {
	t.Helper()
	s := openStore(t, t.TempDir(), log.Options{})
	return s, must(s.CreateTopic("t", cfg)).Partitions()[0]
}

// serve returns the address of a server, and a function that stops it and returns what Serve has.
func serve(t testing.TB, s *log.Store, opts server.Options) (address string, stop func() error) {
	t.Helper()
	return serveOn(t, s, must(net.Listen("tcp", "127.0.0.1:0")), opts)
}

func serveOn(t testing.TB, s *log.Store, l net.Listener, opts server.Options) (address string, stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- server.Serve(ctx, s, l, opts) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { _ = stop() })
	return l.Addr().String(), stop
}

// client sends requests just as they are given.
type client struct {
	net.Conn
	t              testing.TB
	sent, received int32
}

func dial(t testing.TB, address string) *client {
	t.Helper()
	return newClient(t, must(net.Dial("tcp", address)))
}

func newClient(t testing.TB, socket net.Conn) *client {
	t.Cleanup(func() { _ = socket.Close() })
	noError(t, socket.SetDeadline(time.Now().Add(2*time.Minute)))
	return &client{Conn: socket, t: t}
}

// connect starts a server for the one client that it returns.
func connect(t testing.TB, s *log.Store, opts server.Options) *client {
	t.Helper()
	address, _ := serve(t, s, opts)
	return dial(t, address)
}

func (c *client) frame(req kmsg.Request) []byte {
	c.sent++
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, c.sent)
}

func (c *client) send(req kmsg.Request) {
	c.t.Helper()
	_, err := c.Write(c.frame(req))
	noError(c.t, err)
}

// receiveBytes returns the next response, without its header.
func (c *client) receiveBytes(req kmsg.Request) ([]byte, error) {
	var size int32
	if err := binary.Read(c, be, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(c, frame); err != nil {
		return nil, err
	}
	id := int32(be.Uint32(frame))
	if id <= c.received || id > c.sent {
		return nil, fmt.Errorf("response %d follows %d", id, c.received)
	}
	c.received = id
	if req.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		return frame[5:], nil
	}
	return frame[4:], nil
}

func (c *client) receive(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	body, err := c.receiveBytes(req)
	noError(c.t, err)
	resp := req.ResponseKind()
	noError(c.t, resp.ReadFrom(body))
	return resp
}

func (c *client) do(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.send(req)
	return c.receive(req)
}

// wantClosed waits for the server to end the connection without another byte.
func (c *client) wantClosed() {
	c.t.Helper()
	n, err := c.Read(make([]byte, 1))
	if timeout, ok := err.(net.Error); n > 0 || ok && timeout.Timeout() { //nolint:errorlint // it comes straight from the socket
		c.t.Fatalf("the connection is open: read %d bytes, %v", n, err)
	}
}

func (c *client) wantServed() {
	c.t.Helper()
	wantCode(c.t, c.do(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ErrorCode, nil)
}

func (c *client) newProducer() int64 {
	return c.do(&kmsg.InitProducerIDRequest{}).(*kmsg.InitProducerIDResponse).ProducerID
}

// produceRequest has a batch for each of the first partitions.
func produceRequest(topic string, batches ...batch.Batch) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: topic}}}
	for i, b := range batches {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return req
}

func firstResult(resp kmsg.Response) kmsg.ProduceResponseTopicPartition {
	return resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

func (c *client) wantStored(b batch.Batch, offset int64) {
	c.t.Helper()
	result := firstResult(c.do(produceRequest("t", b)))
	wantCode(c.t, result.ErrorCode, nil)
	if result.BaseOffset != offset {
		c.t.Fatalf("stored at %d, want %d", result.BaseOffset, offset)
	}
}

func (c *client) wantRefused(b batch.Batch, want *kerr.Error) {
	c.t.Helper()
	wantCode(c.t, firstResult(c.do(produceRequest("t", b))).ErrorCode, want)
}

// fetchRequest asks for the first partitions of "t", from those offsets, and does not wait.
func fetchRequest(version int16, maxBytes int32, offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes, req.Topics = version, 1, maxBytes, []kmsg.FetchRequestTopic{{Topic: "t"}}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, maxBytes
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func fetched(resp kmsg.Response) []kmsg.FetchResponseTopicPartition {
	return resp.(*kmsg.FetchResponse).Topics[0].Partitions
}

// split checks the batches of a response, and returns them.
func split(t testing.TB, data batch.Batch) (batches []batch.Batch) {
	t.Helper()
	for ; len(data) > 0; data = data[data.Size():] {
		noError(t, data[:data.Size()].Check())
		batches = append(batches, data[:data.Size()])
	}
	return batches
}

func decode(t testing.TB, b batch.Batch) (recs []log.Record) {
	t.Helper()
	var d batch.Decoder
	noError(t, d.Reset(b))
	for d.More() {
		var rec log.Record
		noError(t, d.Next(&rec))
		recs = append(recs, rec)
	}
	return recs
}

func records(values ...string) (recs []log.Record) {
	for _, v := range values {
		recs = append(recs, log.Record{Key: []byte(v), Value: []byte(v)})
	}
	return recs
}

func encode(codec log.Codec, recs ...log.Record) batch.Batch {
	return must(batch.Encoding{Codec: codec, LeaderEpoch: -1}.Append(nil, 0, 1000, recs...))
}

func plain(values ...string) batch.Batch { return encode(log.Uncompressed, records(values...)...) }

func from(p batch.Producer, b batch.Batch) batch.Batch {
	b.SetProducer(p)
	return b
}

// forge changes a batch, and gives it the right length and checksum again.
func forge(b batch.Batch, change func(batch.Batch) batch.Batch) batch.Batch {
	b = change(b)
	be.PutUint32(b[8:], uint32(len(b)-12))
	be.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func stored(t testing.TB, p *log.Partition) (values []string) {
	t.Helper()
	for rec, err := range p.Records(log.Oldest) {
		noError(t, err)
		values = append(values, string(rec.Value))
	}
	return values
}
