package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

type jetLog struct {
	srv    *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
}

func openJetStream(dir string, o options) (journal, error) {
	srv := must(server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, SyncAlways: o.durable, NoLog: true, NoSigs: true}))
	srv.Start()
	if !srv.ReadyForConnections(time.Minute) {
		return nil, errors.New("JetStream did not start")
	}
	conn := must(nats.Connect("", nats.InProcessServer(srv)))
	js := must(jetstream.New(conn))
	// AsyncPersistMode is left off: its acknowledgements do not survive kill -9.
	stream, err := js.CreateStream(context.Background(), jetstream.StreamConfig{Name: "b", Storage: jetstream.FileStorage, AllowDirect: true})
	return &jetLog{srv, conn, js, stream}, err
}

func (j *jetLog) append(values [][]byte) error {
	// A lone message has nothing to pipeline, and is spared the future.
	if len(values) == 1 {
		_, err := j.js.Publish(context.Background(), "b", values[0])
		return err
	}
	acks := make([]jetstream.PubAckFuture, len(values))
	for i, v := range values {
		acks[i] = must(j.js.PublishAsync("b", v))
	}
	for _, a := range acks {
		select {
		case <-a.Ok():
		case err := <-a.Err():
			return err
		}
	}
	return nil
}
func (j *jetLog) sync() error  { return nil }
func (j *jetLog) close() error { j.conn.Close(); j.srv.Shutdown(); j.srv.WaitForShutdown(); return nil }
func (j *jetLog) get(i int) ([]byte, error) {
	m, err := j.stream.GetMsg(context.Background(), uint64(i+1))
	if err != nil {
		return nil, err
	}
	return m.Data, nil
}
func (j *jetLog) scan(visit func([]byte)) error {
	ctx := context.Background()
	messages := must(must(j.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})).Messages(jetstream.PullMaxMessages(4096)))
	defer messages.Stop()
	for range must(j.stream.Info(ctx)).State.Msgs {
		visit(must(messages.Next()).Data())
	}
	return nil
}
