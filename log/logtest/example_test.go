package logtest_test

import (
	"fmt"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/logtest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A power cut takes what has not been synced.
func Example() {
	disk := logtest.NewDisk()
	defer disk.Close()
	open := func() *log.Partition {
		store := must(disk.Open(log.Options{}))
		return must(store.EnsureTopic("events", log.Config{Sync: log.SyncManual})).Partitions()[0]
	}

	events := open()
	must(events.Append(log.Record{Value: []byte("synced")}))
	if err := events.Sync(); err != nil {
		panic(err)
	}
	must(events.Append(log.Record{Value: []byte("not synced")}))
	disk.PowerCut()

	for rec, err := range open().Records(log.Oldest) {
		fmt.Println(string(rec.Value), err)
	}
	// Output: synced <nil>
}
