package log_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/furrow/furrow/log"
)

func ExampleRepair() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "furrow"))
	defer func() { must(0, os.RemoveAll(dir)) }()

	store := must(log.Open(dir, log.Options{}))
	orders := must(store.EnsureTopic("orders", log.Config{}))
	for _, value := range []string{"placed", "paid", "shipped"} {
		must(orders.Append(log.Record{Value: []byte(value)}))
	}
	must(0, store.Close())

	// The disk changes a byte.
	file := filepath.Join(dir, "orders-0", "00000000000000000000.log")
	must(0, os.WriteFile(file, bytes.Replace(must(os.ReadFile(file)), []byte("paid"), []byte("pa1d"), 1), 0o600))

	report, err := log.Verify(ctx, dir, log.VerifyOptions{})
	fmt.Println("damaged:", errors.Is(err, log.ErrCorrupt))
	for _, damage := range report.Damage {
		fmt.Println("lost from offset", damage.First, "and readable again at", damage.Next)
	}

	report = must(log.Repair(ctx, dir, log.RepairOptions{}))
	fmt.Println(report.Records, "records kept")
	// Output:
	// damaged: true
	// lost from offset 1 and readable again at 2
	// 2 records kept
}
