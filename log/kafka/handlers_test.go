package kafka_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
)

func TestWaitsOutliveARun(t *testing.T) {
	t.Parallel()
	const wait = time.Second
	for name, c := range map[string]struct {
		err     error
		attempt int
	}{
		"snooze":      {consumer.Snooze(wait), 1},
		"retry after": {consumer.RetryAfter(errors.New("busy"), wait), 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{})
			r.publish(2, 1)
			m, asked := r.join(), make(chan time.Time, 100)
			opts := consumer.Options{Order: consumer.Unordered, Retry: consumer.Retry{Attempts: 100}}
			run := r.consume(m, opts, func(_ context.Context, m consumer.Message) error {
				if m.Offset > 0 {
					return nil
				}
				asked <- time.Now()
				return c.err
			})
			began := receive(t, asked)
			run.take(1)
			run.stop(t)

			run = r.consume(m, opts, nil)
			got := receive(t, run.finished)
			if got.Offset != 0 || time.Since(began) < wait || len(asked) == 0 && got.Attempt != c.attempt {
				t.Errorf("offset %d came after %v, as attempt %d", got.Offset, time.Since(began), got.Attempt)
			}
			r.wantCommit(0, 2)
			run.stop(t)
		})
	}
}

func TestTimeoutMakesADeadLetter(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(1, 1)
	dead, err := r.store.EnsureTopic("dead", log.Config{})
	check(t, err)
	c := r.consume(r.join(), consumer.Options{Timeout: time.Millisecond, DeadLetter: dead}, func(ctx context.Context, _ consumer.Message) error {
		<-ctx.Done()
		return ctx.Err()
	})
	r.wantCommit(0, 1)
	c.stop(t)
	if _, end := dead.Partitions()[0].Bounds(); end != 1 {
		t.Fatalf("%d dead letters", end)
	}
}

func TestDrainedWorkIsCommitted(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(2, 1)
	running := make(chan struct{}, 2)
	wanted, want := context.WithCancel(t.Context())
	defer want()
	c := r.consume(watched{r.join(), want}, consumer.Options{Drain: time.Hour}, func(ctx context.Context, _ consumer.Message) error {
		running <- struct{}{}
		<-wanted.Done()
		time.Sleep(3500 * time.Millisecond) // longer than a stop waits for a silent cluster
		return ctx.Err()
	})
	receive(t, running)
	c.stop(t)
	r.wantCommit(0, 1)
}

func TestWeightsShareTheWorkerAmongTheClustersTopics(t *testing.T) {
	r := newRig(t, log.Config{}, kfake.NumBrokers(1), kfake.SeedTopics(1, "light"))
	r.publish(200, 1)
	opts := r.options()
	opts.Group, opts.Rename = "light", map[string]string{"t": "light"}
	check(t, kafka.Forward(patience(t), r.store, opts))
	m, err := kafka.Join(kafka.JoinOptions{Group: "g", Topics: []string{"t", "light"}, Client: r.client, Logger: r.logger()})
	check(t, err)
	var monitor consumer.Monitor
	bothFetched := func() bool {
		stats := monitor.Stats()
		return len(stats) == 2 && stats[0].Fetched == 200 && stats[1].Fetched == 200
	}
	c := r.consume(m, consumer.Options{Weights: map[string]int{"t": 10}, Monitor: &monitor}, func(ctx context.Context, _ consumer.Message) error {
		for fetched := false; !fetched && ctx.Err() == nil; fetched = bothFetched() {
			time.Sleep(time.Millisecond) // the work, and a monitor has no event
		}
		return nil
	})
	seen := map[string]int{}
	for seen["t"] < 200 {
		seen[receive(t, c.finished).Topic]++
	}
	c.stop(t)
	// Without weights it would be none or all.
	if seen["light"] == 0 || seen["light"] == 200 {
		t.Fatalf("%d records of the light topic went among 200 of the heavy one", seen["light"])
	}
}

func TestCountingCrashesIsRefused(t *testing.T) {
	r := newRig(t, log.Config{})
	c := r.consume(r.join(), consumer.Options{Retry: consumer.Retry{Attempts: 2, CountCrashes: true}}, nil)
	wantError(t, receive(t, c.done), log.ErrInvalid, "CountCrashes")
}
