package log_test

import (
	"context"
	"fmt"

	"github.com/furrow/furrow/log"
)

func ExamplePartition_RecordsByKey() {
	store, cleanup := scratchStore()
	defer cleanup()
	accounts := must(store.EnsureTopic("accounts", log.Config{KeyIndex: true}))
	ada, grace := []byte("ada"), []byte("grace")
	must(accounts.Append(
		log.Record{Key: ada, Value: []byte("opened")},
		log.Record{Key: grace, Value: []byte("opened")},
		log.Record{Key: ada, Value: []byte("paid in 20")},
	))

	for rec, err := range accounts.PartitionFor(ada).RecordsByKey(ada, log.Oldest) {
		fmt.Printf("%d %s %v\n", rec.Offset, rec.Value, err)
	}
	// Output:
	// 0 opened <nil>
	// 2 paid in 20 <nil>
}

func ExamplePartition_FollowKey() {
	store, cleanup := scratchStore()
	defer cleanup()
	p := must(store.EnsureTopic("accounts", log.Config{KeyIndex: true})).Partitions()[0]
	ada, grace := []byte("ada"), []byte("grace")

	news := p.FollowKey(context.Background(), ada, log.Newest)
	go func() {
		must(p.Append(log.Record{Key: grace, Value: []byte("opened")}, log.Record{Key: ada, Value: []byte("closed")}))
	}()
	for rec, err := range news {
		fmt.Printf("%d %s %v\n", rec.Offset, rec.Value, err)
		break
	}
	// Output: 1 closed <nil>
}

func ExamplePartition_Erase() {
	store, cleanup := scratchStore()
	defer cleanup()
	visits := must(store.EnsureTopic("visits", log.Config{}))
	ada, grace := []byte("ada"), []byte("grace")
	must(visits.Append(log.Record{Key: ada}, log.Record{Key: grace}, log.Record{Key: ada}))

	p := visits.PartitionFor(ada)
	fmt.Println("erased", must(p.Erase(context.Background(), ada)))
	for rec, err := range p.Records(log.Oldest) {
		fmt.Printf("%d %s %v\n", rec.Offset, rec.Key, err)
	}
	// Output:
	// erased 2
	// 1 grace <nil>
}
