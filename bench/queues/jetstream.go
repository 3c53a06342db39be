package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

type jetQueue struct {
	srv    *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
}

func openJetStream(ctx context.Context, dir string, handle func(string)) (queue, error) {
	srv, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, SyncAlways: true, NoLog: true, NoSigs: true})
	if err != nil {
		return nil, err
	}
	srv.Start()
	q := &jetQueue{srv: srv}
	if err := q.consume(ctx, handle); err != nil {
		return nil, errors.Join(err, q.close())
	}
	return q, nil
}

func (q *jetQueue) consume(ctx context.Context, handle func(string)) (err error) {
	if !q.srv.ReadyForConnections(time.Minute) {
		return errors.New("the server did not start")
	}
	q.conn, err = nats.Connect("", nats.InProcessServer(q.srv))
	if err != nil {
		return err
	}
	q.js, err = jetstream.New(q.conn)
	if err != nil {
		return err
	}
	q.stream, err = q.js.CreateStream(ctx, jetstream.StreamConfig{Name: "jobs", Storage: jetstream.FileStorage, Retention: jetstream.WorkQueuePolicy})
	if err != nil {
		return err
	}
	workers, err := q.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "workers", AckPolicy: jetstream.AckExplicitPolicy, AckWait: time.Hour, MaxAckPending: -1})
	if err != nil {
		return err
	}
	_, err = workers.Consume(func(m jetstream.Msg) {
		handle(string(m.Data()))
		_ = m.Ack() // not waited for; one that is lost keeps finish from returning
	}, jetstream.PullMaxMessages(4096))
	return err
}

func (q *jetQueue) enqueue(ctx context.Context, job string) error {
	_, err := q.js.Publish(ctx, "jobs", []byte(job))
	return err
}

// finish waits for the stream to be empty: an acknowledgement removes its message, with a sync.
func (q *jetQueue) finish(ctx context.Context) (left int64, err error) {
	return 0, poll(ctx, func() (bool, error) {
		info, err := q.stream.Info(ctx)
		return err == nil && info.State.Msgs == 0, err
	})
}

func (q *jetQueue) close() error {
	if q.conn != nil {
		q.conn.Close()
	}
	q.srv.Shutdown()
	q.srv.WaitForShutdown()
	return nil
}
