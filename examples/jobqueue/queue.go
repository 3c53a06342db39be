package main

import (
	"context"
	"errors"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

const (
	workers      = 4
	attempts     = 4
	segmentBytes = 1 << 20
)

// queue is jobs that wait, and those that were given up. It is safe for concurrent use.
type queue struct {
	store  *log.Store
	jobs   *log.Partition
	dead   *log.Topic
	member *consumer.Member
	group  *log.Group
}

func openQueue(dir string) (_ *queue, err error) {
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, store.Close())
		}
	}()
	// Space comes back a segment at a time, so small ones keep the queue small.
	jobs, err := store.EnsureTopic("jobs", log.Config{RetainUntilConsumed: true, SegmentBytes: segmentBytes})
	if err != nil {
		return nil, err
	}
	dead, err := store.EnsureTopic("dead", log.Config{RetainAge: 30 * 24 * time.Hour})
	if err != nil {
		return nil, err
	}
	group, err := store.Group("workers")
	if err != nil {
		return nil, err
	}
	member, err := consumer.Join(store, group.Name(), jobs.Name())
	if err != nil {
		return nil, err
	}
	return &queue{store, jobs.Partitions()[0], dead, member, group}, nil
}

func (q *queue) Close() error {
	return errors.Join(q.member.Close(), q.store.Close())
}

// add puts all of the jobs on disk, or none.
func (q *queue) add(jobs ...string) error {
	recs := make([]log.Record, len(jobs))
	for i, job := range jobs {
		recs[i].Value = []byte(job)
	}
	_, err := q.jobs.Append(recs...)
	return err
}

// pending counts the jobs that are neither done nor given up.
func (q *queue) pending() (int64, error) {
	lags, err := q.group.Lag()
	if err != nil {
		return 0, err
	}
	return lags[0].Records, nil
}

// handler does a job. A crash can repeat one that it has just done.
type handler func(ctx context.Context, job string, attempt int) error

// drain does jobs until none is left or ctx ends, and returns once their results are
// on disk. A job that fails waits for its next attempt without holding up others.
func (q *queue) drain(ctx context.Context, do handler) error {
	ctx, stop := q.member.UntilCaughtUp(ctx) // a server would leave this out
	defer stop()
	opts := consumer.Options{
		Workers:    workers,
		Order:      consumer.Unordered,
		Retry:      consumer.Retry{Attempts: attempts, Delay: 500 * time.Millisecond},
		DeadLetter: q.dead,
	}
	return consumer.Run(ctx, q.member, opts, func(ctx context.Context, m consumer.Message) error {
		return do(ctx, string(m.Value), m.Attempt)
	})
}

// deadLetter is a job that was given up, with the number of attempts and the last error.
type deadLetter struct{ job, attempts, reason string }

func (q *queue) deadLetters() ([]deadLetter, error) {
	var letters []deadLetter
	for rec, err := range q.dead.Partitions()[0].Records(log.Oldest) {
		if err != nil {
			return nil, err
		}
		letter := deadLetter{job: string(rec.Value)}
		for _, h := range rec.Headers {
			switch h.Key {
			case consumer.HeaderAttempts:
				letter.attempts = string(h.Value)
			case consumer.HeaderError:
				letter.reason = string(h.Value)
			}
		}
		letters = append(letters, letter)
	}
	return letters, nil
}
