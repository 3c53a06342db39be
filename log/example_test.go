package log_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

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

func ExampleStore() {
	dir := must(os.MkdirTemp("", "furrow"))
	defer os.RemoveAll(dir)
	store := must(log.Open(dir, log.Options{}))
	defer store.Close()
	must(store.EnsureTopic("orders", log.Config{Partitions: 2, RetainAge: 7 * 24 * time.Hour}))

	// One process writes, and any number may read beside it.
	beside := must(log.Open(dir, log.Options{ReadOnly: true}))
	defer beside.Close()
	for _, topic := range beside.Topics() {
		fmt.Println(topic.Partitions(), topic.Config().RetainAge)
	}
	// Output: [orders-0 orders-1] 168h0m0s
}

func ExampleStore_CreateTopic() {
	store, cleanup := scratchStore()
	defer cleanup()
	must(store.EnsureTopic("orders", log.Config{RetainAge: time.Hour}))

	// Unlike EnsureTopic, it leaves the settings of an existing topic alone.
	for _, name := range []string{"orders", "refunds"} {
		topic := must(store.CreateTopic(name, log.Config{RetainAge: 24 * time.Hour}))
		fmt.Println(name, topic.Config().RetainAge)
	}
	// Output:
	// orders 1h0m0s
	// refunds 24h0m0s
}

func ExampleStore_Update() {
	store, cleanup := scratchStore()
	defer cleanup()
	orders := must(store.EnsureTopic("orders", log.Config{})).Partitions()[0]
	outbox := must(store.EnsureTopic("outbox", log.Config{})).Partitions()[0]

	// Both attempts are for offset 0, so the second stores nothing in either topic.
	for _, order := range []string{"2 spades", "1 rake"} {
		fmt.Println(store.Update(func(tx *log.Tx) error {
			return errors.Join(
				tx.Append(outbox, log.Record{Value: []byte("ship " + order)}),
				tx.AppendAt(orders, 0, log.Record{Value: []byte(order)}),
			)
		}))
	}
	for rec, err := range outbox.Records(log.Oldest) {
		fmt.Printf("%s %v\n", rec.Value, err)
	}
	// Output:
	// <nil>
	// orders-0: conflict: the next offset is 2, not 0
	// ship 2 spades <nil>
}

func ExampleTx_Positions() {
	store, cleanup := scratchStore()
	defer cleanup()
	orders := must(store.EnsureTopic("orders", log.Config{})).Partitions()[0]
	outbox := must(store.EnsureTopic("outbox", log.Config{})).Partitions()[0]
	must(orders.Append(make([]log.Record, 10)...))

	// Offsets are given at the commit, so keep the Tx and ask afterwards.
	var committed *log.Tx
	must(0, store.Update(func(tx *log.Tx) error {
		committed = tx
		return errors.Join(
			tx.Append(orders, log.Record{Value: []byte("1 rake")}),
			tx.Append(outbox, log.Record{Value: []byte("ship 1 rake")}),
		)
	}))
	at := committed.Positions()
	fmt.Println("order at", at[0].Offset, "and message at", at[1].Offset)
	// Output: order at 10 and message at 0
}

func ExamplePartition_AppendOnce() {
	store, cleanup := scratchStore()
	defer cleanup()
	p := must(store.EnsureTopic("readings", log.Config{})).Partitions()[0]

	const sensor = 7
	for _, sequence := range []int64{0, 1, 1, 5} {
		fmt.Println(p.AppendOnce(sensor, sequence, log.Record{Value: []byte("21.5")}))
	}
	// Output:
	// 0 <nil>
	// 1 <nil>
	// 1 <nil>
	// -1 readings-0: conflict: producer 7 sent sequence 5 where 2 is due: the records between are missing
}

func ExamplePartition_Latest() {
	store, cleanup := scratchStore()
	defer cleanup()
	prices := must(store.EnsureTopic("prices", log.Config{Compact: true, KeyIndex: true}))
	spade := []byte("spade")
	must(prices.Append(log.Record{Key: spade, Value: []byte("12")}, log.Record{Key: spade, Value: []byte("14")}))

	fmt.Printf("%s\n", must(prices.PartitionFor(spade).Latest(spade)).Value)
	// Output: 14
}

func ExampleGroup() {
	store, cleanup := scratchStore()
	defer cleanup()
	p := must(store.EnsureTopic("orders", log.Config{})).Partitions()[0]
	must(p.Append(make([]log.Record, 10)...))

	billing := must(store.Group("billing"))
	must(0, billing.Reset(p, 4))
	for _, lag := range must(billing.Lag()) {
		fmt.Println(lag.Topic, lag.Partition, "is behind by", lag.Records)
	}
	// Output: orders 0 is behind by 6
}

func ExampleGroup_Pause() {
	store, cleanup := scratchStore()
	defer cleanup()
	p := must(store.EnsureTopic("orders", log.Config{})).Partitions()[0]
	billing := must(store.Group("billing"))
	must(0, billing.Reset(p, 0)) // stores the group, as its first commit would

	must(0, billing.Pause()) // its consumers begin no more records, also after a restart
	fmt.Println("paused:", must(billing.Paused()))
	must(0, billing.Resume())
	fmt.Println("paused:", must(billing.Paused()))
	// Output:
	// paused: true
	// paused: false
}

func ExampleClaim() {
	store, cleanup := scratchStore()
	defer cleanup()
	p := must(store.EnsureTopic("orders", log.Config{})).Partitions()[0]
	must(p.Append(make([]log.Record, 10)...))

	claim := must(must(store.Group("billing")).Claim(p))[0]
	defer claim.Release()
	for _, done := range []log.OffsetRange{{First: 5, Next: 8}, {First: 0, Next: 5}} {
		must(0, claim.Commit(log.Progress{Finished: []log.OffsetRange{done}}))
		fmt.Println(claim.Progress().Offset, claim.Progress().Finished)
	}
	// Output:
	// 0 [{5 8}]
	// 8 []
}

func ExampleOpenWhenFree() {
	dir := must(os.MkdirTemp("", "furrow"))
	defer os.RemoveAll(dir)
	owner := must(log.Open(dir, log.Options{}))
	fmt.Println("owner at epoch", owner.Epoch())
	go func() { must(0, owner.Close()) }()

	standby := must(log.OpenWhenFree(context.Background(), dir, log.Options{}))
	defer standby.Close()
	fmt.Println("standby at epoch", standby.Epoch())
	// Output:
	// owner at epoch 0
	// standby at epoch 1
}
