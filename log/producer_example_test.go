package log_test

import (
	"context"
	"fmt"
	"time"

	"github.com/furrow/furrow/log"
)

func ExampleProducer() {
	store, cleanup := scratchStore()
	defer cleanup()
	orders := must(store.EnsureTopic("orders", log.Config{Partitions: 4}))
	ctx := context.Background()

	producer := must(orders.NewProducer(log.ProducerOptions{Linger: 5 * time.Millisecond}))
	for _, event := range []string{"placed", "paid", "shipped"} {
		rec := log.Record{Key: []byte("ada"), Value: []byte(event)}
		if err := producer.Send(ctx, rec, func(at log.Position, err error) { fmt.Println(event, at, err) }); err != nil {
			fmt.Println("not sent:", err)
		}
	}
	// Close reports any failure, with or without the callback.
	if err := producer.Close(ctx); err != nil {
		fmt.Println(err)
	}
	// Output:
	// placed {1 0} <nil>
	// paid {1 1} <nil>
	// shipped {1 2} <nil>
}
