package logtest_test

import (
	"errors"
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
func ExampleDisk_PowerCut() {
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

func ExampleDisk_Fill() {
	disk := logtest.NewDisk()
	defer disk.Close()
	store := must(disk.Open(log.Options{}))
	photos := must(store.EnsureTopic("photos", log.Config{}))
	photo := log.Record{Value: make([]byte, 500_000)}

	undo := disk.Fill()
	_, err := photos.Append(photo)
	fmt.Println("full:", errors.Is(err, log.ErrFull))
	undo()
	fmt.Println(photos.Append(photo))
	// Output:
	// full: true
	// [{0 0}] <nil>
}
