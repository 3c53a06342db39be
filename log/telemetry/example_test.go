package telemetry_test

import (
	"context"
	"fmt"
	"os"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/telemetry"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A trace goes on from the request that appends a record to the handler that gets it.
func Example() {
	dir := must(os.MkdirTemp("", "furrow"))
	defer os.RemoveAll(dir)
	store := must(log.Open(dir, log.Options{}))
	defer store.Close()
	orders := must(store.EnsureTopic("orders", log.Config{}))

	tracing := sdktrace.NewTracerProvider()
	tel := must(telemetry.New(telemetry.Options{TracerProvider: tracing}))
	stopMetrics := must(tel.ObserveStore(store)) // they go to the global MeterProvider
	defer func() { must(0, stopMetrics()) }()

	request, checkout := tracing.Tracer("shop").Start(context.Background(), "checkout")
	must(tel.Append(request, orders, log.Record{Value: []byte("1 rake")}))
	checkout.End()

	member := must(consumer.Join(store, "billing", "orders"))
	defer member.Close()
	ctx, stop := member.UntilCaughtUp(context.Background())
	defer stop()
	bill := tel.Handler("billing", func(ctx context.Context, m consumer.Message) error {
		same := trace.SpanContextFromContext(ctx).TraceID() == checkout.SpanContext().TraceID()
		fmt.Printf("%s, in the checkout's trace: %v\n", m.Value, same)
		return nil
	})
	must(0, consumer.Run(ctx, member, consumer.Options{}, bill))
	// Output: 1 rake, in the checkout's trace: true
}
