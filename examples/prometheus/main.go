// Command prometheus appends and consumes a record every second, and serves the
// store's and the consumer's metrics to Prometheus.
//
//	go run . -dir ./data
//	curl localhost:9464/metrics
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/sync/errgroup"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/telemetry"
)

const group = "billing"

func main() {
	dir := flag.String("dir", "data", "the store's directory")
	address := flag.String("listen", "localhost:9464", "where to serve /metrics")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *address)
	if err == nil {
		err = run(ctx, *dir, listener, func(_ context.Context, m consumer.Message) error {
			_, err := fmt.Printf("billed order %d\n", m.Offset)
			return err
		})
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// run works until ctx ends.
func run(ctx context.Context, dir string, listener net.Listener, bill func(context.Context, consumer.Message) error) (err error) {
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	orders, err := store.EnsureTopic("orders", log.Config{Partitions: 4})
	if err != nil {
		return err
	}
	member, err := consumer.Join(store, group, orders.Name())
	if err != nil {
		return err
	}
	var monitor consumer.Monitor
	tel, metrics, err := observe(store, &monitor)
	if err != nil {
		return err
	}

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return serve(ctx, listener, metrics) })
	tasks.Go(func() error { return placeOrders(ctx, tel, orders) })
	tasks.Go(func() error {
		return consumer.Run(ctx, member, consumer.Options{Monitor: &monitor}, tel.Handler(group, bill))
	})
	return tasks.Wait()
}

// observe returns a Telemetry, and a handler that serves its metrics.
func observe(store *log.Store, monitor *consumer.Monitor) (*telemetry.Telemetry, http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	tel, err := telemetry.New(telemetry.Options{MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter))})
	if err != nil {
		return nil, nil, err
	}
	// Both are observed for as long as the provider lives, so neither needs stopping.
	_, storeErr := tel.ObserveStore(store)
	_, consumerErr := tel.ObserveConsumer(group, monitor)
	return tel, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), errors.Join(storeErr, consumerErr)
}

func serve(ctx context.Context, listener net.Listener, metrics http.Handler) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // a scrape that is cut off is repeated
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func placeOrders(ctx context.Context, tel *telemetry.Telemetry, orders *log.Topic) error {
	for {
		if _, err := tel.Append(ctx, orders, log.Record{Value: []byte("one spade")}); err != nil {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil
		}
	}
}
