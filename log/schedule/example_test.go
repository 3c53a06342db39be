package schedule_test

import (
	"context"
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

func Example() {
	dir := must(os.MkdirTemp("", "schedule"))
	defer os.RemoveAll(dir)
	store := must(log.Open(dir, log.Options{}))
	defer store.Close()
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
