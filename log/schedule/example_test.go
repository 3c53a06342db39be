package schedule_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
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

func Example() {
	store, cleanup := scratchStore()
	defer cleanup()
	mail := must(store.EnsureTopic("mail", log.Config{}))

	scheduler := must(schedule.Open(store, schedule.Options{}))
	err := scheduler.Add(
		schedule.Entry{At: time.Now().Add(10 * time.Millisecond), Topic: "mail", Record: log.Record{Value: []byte("welcome")}},
		schedule.Entry{ID: "remind-ada", At: time.Now().Add(time.Hour), Topic: "mail", Record: log.Record{Value: []byte("reminder")}},
		schedule.Entry{ID: "new-year", Cron: "0 0 1 1 *", Topic: "mail", Record: log.Record{Value: []byte("greetings")}},
	)
	if err != nil {
		panic(err)
	}
	fmt.Println("cancel:", scheduler.Cancel("remind-ada"))

	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- scheduler.Run(ctx) }()
	arrived := must(mail.Partitions()[0].NewReader(log.Oldest, log.ReadOptions{}).Fetch(ctx))
	fmt.Printf("arrived: %s\n", arrived[0].Value)
	stop()
	fmt.Println("run:", <-stopped)

	for entry, err := range scheduler.Pending() {
		fmt.Println("pending:", must(entry, err).ID)
	}
	// Output:
	// cancel: <nil>
	// arrived: welcome
	// run: <nil>
	// pending: new-year
}

func ExampleEntry_cron() {
	store, cleanup := scratchStore()
	defer cleanup()
	must(store.EnsureTopic("jobs", log.Config{}))
	scheduler := must(schedule.Open(store, schedule.Options{}))

	// With an ID, a program can add the entry at every start, and it is there once.
	for range 2 {
		must(0, scheduler.Add(schedule.Entry{
			ID:     "nightly-report",
			Cron:   "30 2 * * *",
			Missed: schedule.SkipLate,
			Topic:  "jobs",
			Record: log.Record{Value: []byte("report")},
		}))
	}
	for entry, err := range scheduler.Pending() {
		fmt.Println(entry.ID, entry.At.UTC().Format("15:04"), err)
	}
	// Output: nightly-report 02:30 <nil>
}

// The order and its reminder are stored together or not at all.
func ExampleScheduler_AddTx() {
	store, cleanup := scratchStore()
	defer cleanup()
	orders := must(store.EnsureTopic("orders", log.Config{})).Partitions()[0]
	must(store.EnsureTopic("mail", log.Config{}))
	scheduler := must(schedule.Open(store, schedule.Options{}))

	must(0, store.Update(func(tx *log.Tx) error {
		if err := tx.Append(orders, log.Record{Value: []byte("order 17 placed")}); err != nil {
			return err
		}
		return scheduler.AddTx(tx, schedule.Entry{
			ID:     "unpaid-17",
			At:     time.Now().Add(24 * time.Hour),
			Topic:  "mail",
			Record: log.Record{Value: []byte("please pay")},
		})
	}))
	for entry, err := range scheduler.Pending() {
		fmt.Printf("%s %s %v\n", entry.ID, entry.Record.Value, err)
	}
	// Output: unpaid-17 please pay <nil>
}
