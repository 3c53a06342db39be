package server_test

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
	"github.com/furrow/furrow/log/server"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A Kafka client produces, and the program reads the record from its own store.
func ExampleServe() {
	dir, err := os.MkdirTemp("", "furrow")
	check(err)
	defer os.RemoveAll(dir)
	store, err := log.Open(dir, log.Options{})
	check(err)
	defer store.Close()
	orders, err := store.CreateTopic("orders", log.Config{})
	check(err)

	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, store, l, server.Options{}) }()

	client, err := kgo.NewClient(kgo.SeedBrokers(l.Addr().String()))
	check(err)
	check(client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("two pears")}).FirstErr())
	client.Close()

	rec, err := orders.Partitions()[0].Get(0)
	check(err)
	fmt.Printf("%s\n", rec.Value)

	stop()
	check(<-served)
	// Output: two pears
}

// One user may log in over TLS, use the topics and groups that start with its name, and write a megabyte a second.
func ExampleOptions() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store, err := log.Open("data", log.Options{})
	check(err)
	defer store.Close()

	certificate, err := tls.LoadX509KeyPair("cert.pem", "key.pem")
	check(err)
	l, err := tls.Listen("tcp", ":9093", &tls.Config{Certificates: []tls.Certificate{certificate}})
	check(err)

	secret, writes := os.Getenv("BILLING_PASSWORD"), quota.Bytes(1e6)
	check(server.Serve(ctx, store, l, server.Options{
		Advertise: "log.example.com:9093",
		Authenticate: func(_ context.Context, user, password string) error {
			if user != "billing" || subtle.ConstantTimeCompare([]byte(password), []byte(secret)) != 1 {
				return errors.New("wrong user or password")
			}
			return nil
		},
		Authorize: func(c server.Client, a server.Action) bool {
			return a.Operation != server.Manage && strings.HasPrefix(a.Topic+a.Group, c.User+".")
		},
		Quota: func(_ server.Client, a server.Action) *quota.Quota {
			if a.Operation == server.Write {
				return writes
			}
			return nil
		},
	}))
}
