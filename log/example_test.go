package log_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/furrow/furrow/log"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// scratchStore opens a store that cleanup closes and deletes.
func scratchStore() (store *log.Store, cleanup func()) {
	dir := must(os.MkdirTemp("", "furrow"))
	store = must(log.Open(dir, log.Options{}))
	return store, func() { must(0, errors.Join(store.Close(), os.RemoveAll(dir))) }
}

func ExampleTopic_Append() {
	store, cleanup := scratchStore()
	defer cleanup()
	orders := must(store.EnsureTopic("orders", log.Config{Partitions: 4}))

	// Records with the same key go to the same partition, in order.
	fmt.Println(must(orders.Append(
		log.Record{Key: []byte("ada"), Value: []byte("placed")},
		log.Record{Key: []byte("grace"), Value: []byte("placed")},
		log.Record{Key: []byte("ada"), Value: []byte("paid")},
	)))
	// Output: [{1 0} {2 0} {1 1}]
}

func ExamplePartition_AppendAt() {
	store, cleanup := scratchStore()
	defer cleanup()
	p := must(store.EnsureTopic("ledger", log.Config{})).Partitions()[0]

	fmt.Println(p.AppendAt(0, log.Record{Value: []byte("mine")}))
	err := p.AppendAt(0, log.Record{Value: []byte("too late")})
	if conflict, ok := errors.AsType[*log.ConflictError](err); ok {
		fmt.Println("try again at", conflict.Next)
	}
	// Output:
	// <nil>
	// try again at 1
}

func ExamplePartition_Follow() {
	store, cleanup := scratchStore()
	defer cleanup()
	p := must(store.EnsureTopic("events", log.Config{})).Partitions()[0]

	go func() { must(p.Append(log.Record{Value: []byte("hello")})) }()
	for rec, err := range p.Follow(context.Background(), log.Oldest) {
		fmt.Printf("%d %s %v\n", rec.Offset, rec.Value, err)
		break
	}
	// Output: 0 hello <nil>
}

func ExampleReader() {
	store, cleanup := scratchStore()
	defer cleanup()
	p := must(store.EnsureTopic("metrics", log.Config{Sync: log.SyncPeriodic})).Partitions()[0]
	for range 1000 {
		must(p.Append(log.Record{Value: []byte("12345")}))
	}

	// With Reuse, a scan allocates nothing, and records last until the next call.
	total := 0
	r := p.NewReader(log.Oldest, log.ReadOptions{Reuse: true})
	for recs := must(r.Poll()); len(recs) > 0; recs = must(r.Poll()) {
		for _, rec := range recs {
			total += len(rec.Value)
		}
	}
	fmt.Println(total, "bytes; next offset", r.Offset())
	// Output: 5000 bytes; next offset 1000
}
