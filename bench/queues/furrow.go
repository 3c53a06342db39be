package main

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

type furrowQueue struct {
	jobs   *log.Topic
	member *consumer.Member
	stop   func() error
}

func openFurrow(ctx context.Context, dir string, handle func(string)) (queue, error) {
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		return nil, err
	}
	jobs, err := store.EnsureTopic("jobs", log.Config{RetainUntilConsumed: true})
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	member, err := consumer.Join(store, "workers", "jobs")
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	opts := consumer.Options{Workers: 16, Order: consumer.Unordered, Retry: consumer.Retry{Attempts: 5}}
	stop := start(ctx, func(ctx context.Context) error {
		return consumer.Run(ctx, member, opts, func(_ context.Context, m consumer.Message) error {
			handle(string(m.Value))
			return nil
		})
	})
	return &furrowQueue{jobs, member, stop}, nil
}

func (q *furrowQueue) enqueue(_ context.Context, job string) error {
	_, err := q.jobs.Append(log.Record{Value: []byte(job)})
	return err
}

func (q *furrowQueue) finish(context.Context) (left int64, err error) {
	if err := q.stop(); err != nil { // Run commits before it returns
		return 0, err
	}
	group, err := q.jobs.Store().Group("workers")
	if err != nil {
		return 0, err
	}
	lags, err := group.Lag()
	if err != nil {
		return 0, err
	}
	return lags[0].Records, nil
}

func (q *furrowQueue) close() error {
	return errors.Join(q.stop(), q.member.Close(), q.jobs.Store().Close())
}

// start runs work in the background. stop ends its context and returns its error, as often as it is called.
func start(ctx context.Context, work func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	var worker errgroup.Group
	worker.Go(func() error { return work(ctx) })
	return func() error {
		cancel()
		return worker.Wait()
	}
}
