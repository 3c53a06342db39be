package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// storeWithOrders opens a store that cleanup closes and deletes.
func storeWithOrders(values ...string) (store *log.Store, cleanup func()) {
	dir := must(os.MkdirTemp("", "furrow"))
	store = must(log.Open(dir, log.Options{}))
	orders := must(store.EnsureTopic("orders", log.Config{}))
	for _, v := range values {
		must(orders.Append(log.Record{Key: []byte("ada"), Value: []byte(v)}))
	}
	return store, func() { must(0, errors.Join(store.Close(), os.RemoveAll(dir))) }
}

func ExampleRun() {
	store, cleanup := storeWithOrders("placed", "paid", "shipped")
	defer cleanup()
	member := must(consumer.Join(store, "billing", "orders"))
	defer member.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	opts := consumer.Options{Workers: 8, Order: consumer.ByKey}
	err := consumer.Run(ctx, member, opts, func(_ context.Context, m consumer.Message) error {
		fmt.Printf("%d %s %s\n", m.Offset, m.Key, m.Value)
		if string(m.Value) == "shipped" {
			stop()
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// 0 ada placed
	// 1 ada paid
	// 2 ada shipped
	// <nil>
}

func ExampleRunBatches() {
	store, cleanup := storeWithOrders("placed", "paid", "packed", "shipped")
	defer cleanup()
	member := must(consumer.Join(store, "archive", "orders"))
	defer member.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	opts := consumer.Options{Batch: consumer.BatchLimits{Records: 2, Wait: time.Minute}}
	must(0, consumer.RunBatches(ctx, member, opts, func(_ context.Context, batch consumer.Batch) error {
		fmt.Printf("%s and %s\n", batch[0].Value, batch[1].Value)
		if batch[1].Offset == 3 {
			stop()
		}
		return nil
	}))
	// Output:
	// placed and paid
	// packed and shipped
}

func ExampleMember_Fetch() {
	store, cleanup := storeWithOrders("placed", "paid")
	defer cleanup()
	member := must(consumer.Join(store, "billing", "orders"))
	defer member.Close()

	for handled := 0; handled < 2; {
		for _, m := range must(member.Fetch(context.Background())) {
			fmt.Printf("%s\n", m.Value)
			handled++
		}
		must(0, member.Commit())
	}
	// Output:
	// placed
	// paid
}

func ExampleRetry() {
	store, cleanup := storeWithOrders("garbled", "paid")
	defer cleanup()
	member := must(consumer.Join(store, "billing", "orders"))
	defer member.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	opts := consumer.Options{
		Retry:      consumer.Retry{Attempts: 5, Delay: time.Millisecond},
		DeadLetter: must(store.EnsureTopic("orders.dead", log.Config{})),
		OnFailure:  func(err *consumer.HandlerError) { fmt.Println(err) },
	}
	must(0, consumer.Run(ctx, member, opts, func(_ context.Context, m consumer.Message) error {
		switch {
		case string(m.Value) == "garbled":
			return consumer.Permanent(errors.New("not an order"))
		case m.Attempt < 3:
			return errors.New("the bank is busy")
		}
		stop()
		return nil
	}))
	letter := must(opts.DeadLetter.Partitions()[0].Get(0))
	fmt.Printf("%s %s\n", letter.Value, letter.Headers[4])
	// Output:
	// orders-0, offset 0, attempt 1: not an order
	// orders-0, offset 1, attempt 1: the bank is busy
	// orders-0, offset 1, attempt 2: the bank is busy
	// garbled {furrow.error not an order}
}

// The append and the commit happen together or not at all, so that no crash
// repeats or loses an invoice.
func ExampleMessage_Commit() {
	store, cleanup := storeWithOrders("placed", "paid")
	defer cleanup()
	invoices := must(store.EnsureTopic("invoices", log.Config{}))
	member := must(consumer.Join(store, "billing", "orders"))
	defer member.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	must(0, consumer.Run(ctx, member, consumer.Options{}, func(_ context.Context, m consumer.Message) error {
		if m.Offset == 1 {
			defer stop()
		}
		return store.Update(func(tx *log.Tx) error {
			invoice := log.Record{Key: m.Key, Value: bytes.ToUpper(m.Value)}
			if err := tx.Append(invoices.PartitionFor(m.Key), invoice); err != nil {
				return err
			}
			return m.Commit(tx)
		})
	}))
	for rec, err := range invoices.Partitions()[0].Records(log.Oldest) {
		fmt.Printf("%s\n", must(rec, err).Value)
	}
	// Output:
	// PLACED
	// PAID
}

func ExampleRetryAfter() {
	store, cleanup := storeWithOrders("paid")
	defer cleanup()
	member := must(consumer.Join(store, "billing", "orders"))
	defer member.Close()

	ctx, stop := member.UntilCaughtUp(context.Background())
	defer stop()
	opts := consumer.Options{Retry: consumer.Retry{Attempts: 3, Delay: time.Hour}}
	must(0, consumer.Run(ctx, member, opts, func(_ context.Context, m consumer.Message) error {
		fmt.Println("attempt", m.Attempt)
		if m.Attempt == 1 { // the bank says when to come back, so the hour does not apply
			return consumer.RetryAfter(errors.New("too many requests"), time.Millisecond)
		}
		return nil
	}))
	// Output:
	// attempt 1
	// attempt 2
}

func ExampleSnooze() {
	store, cleanup := storeWithOrders("packed")
	defer cleanup()
	member := must(consumer.Join(store, "shipping", "orders"))
	defer member.Close()

	ctx, stop := member.UntilCaughtUp(context.Background())
	defer stop()
	vanIsHere := false
	must(0, consumer.Run(ctx, member, consumer.Options{}, func(_ context.Context, m consumer.Message) error {
		if !vanIsHere {
			fmt.Println("no van yet, attempt", m.Attempt)
			vanIsHere = true
			return consumer.Snooze(time.Millisecond)
		}
		fmt.Println("shipped, attempt", m.Attempt)
		return nil
	}))
	// Output:
	// no van yet, attempt 1
	// shipped, attempt 1
}

func ExampleRedrive() {
	store, cleanup := storeWithOrders("paid")
	defer cleanup()
	dead := must(store.EnsureTopic("orders.dead", log.Config{}))
	bill := func(bankErr error) {
		member := must(consumer.Join(store, "billing", "orders"))
		defer member.Close()
		ctx, stop := member.UntilCaughtUp(context.Background())
		defer stop()
		must(0, consumer.Run(ctx, member, consumer.Options{DeadLetter: dead}, func(_ context.Context, m consumer.Message) error {
			fmt.Printf("%d %s %v\n", m.Offset, m.Value, bankErr)
			return bankErr
		}))
	}

	bill(errors.New("the bank is down"))
	fmt.Println("moved", must(consumer.Redrive(context.Background(), dead, consumer.RedriveOptions{})))
	bill(nil)
	// Output:
	// 0 paid the bank is down
	// moved 1
	// 1 paid <nil>
}

func ExampleMonitor() {
	store, cleanup := storeWithOrders("placed", "paid", "shipped")
	defer cleanup()
	member := must(consumer.Join(store, "billing", "orders"))
	defer member.Close()

	ctx, stop := member.UntilCaughtUp(context.Background())
	defer stop()
	var monitor consumer.Monitor // any goroutine may ask it, also while Run is running
	must(0, consumer.Run(ctx, member, consumer.Options{Monitor: &monitor}, func(context.Context, consumer.Message) error {
		return nil
	}))
	for _, totals := range monitor.Totals() {
		fmt.Println(totals.Topic, "handled", totals.Handled, "failed", totals.Failed)
	}
	// Output: orders handled 3 failed 0
}
