package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

type riverArgs struct{ Job string }

func (riverArgs) Kind() string { return "job" }

type riverQueue struct {
	db     *sql.DB
	client *river.Client[*sql.Tx]
}

func openRiver(ctx context.Context, dir string, handle func(string)) (queue, error) {
	db, err := openSQLite(dir)
	if err != nil {
		return nil, err
	}
	client, err := startRiver(ctx, riversqlite.New(db), handle)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &riverQueue{db, client}, nil
}

func startRiver(ctx context.Context, driver *riversqlite.Driver, handle func(string)) (*river.Client[*sql.Tx], error) {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		handle(job.Args.Job)
		return nil
	}))
	// A fetch takes a job for each free worker in one commit, so many workers are cheapest.
	client, err := river.NewClient(driver, &river.Config{
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
		Workers:           workers,
		FetchCooldown:     20 * time.Millisecond,
		FetchPollInterval: 20 * time.Millisecond,
		PollOnly:          true,
		Logger:            logger,
	})
	if err != nil {
		return nil, err
	}
	return client, client.Start(ctx)
}

func (q *riverQueue) enqueue(ctx context.Context, job string) error {
	_, err := q.client.Insert(context.WithoutCancel(ctx), riverArgs{job}, nil)
	return err
}

func (q *riverQueue) finish(ctx context.Context) (left int64, err error) {
	if err := q.client.Stop(ctx); err != nil { // which stores the last completions at once
		return 0, err
	}
	err = q.db.QueryRowContext(ctx, `select count(*) from river_job where state != 'completed'`).Scan(&left)
	return left, err
}

func (q *riverQueue) close() error {
	return errors.Join(q.client.Stop(context.Background()), q.db.Close())
}
