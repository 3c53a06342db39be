package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

// queue is a job queue whose workers are running.
type queue interface {
	// enqueue returns once the job survives a power cut. It is safe for concurrent use.
	enqueue(ctx context.Context, job string) error

	// finish is called once every job has been handled. It returns when their completion
	// survives a power cut, with the number that the queue still takes for unfinished.
	finish(ctx context.Context) (left int64, err error)

	// close stops the workers, if finish has not.
	close() error
}

type system struct {
	name string
	open func(ctx context.Context, dir string, handle func(job string)) (queue, error)
}

var systems = []system{{"Furrow", openFurrow}, {"River", openRiver}, {"goqite", openGoqite}, {"JetStream", openJetStream}}

// turn runs one system on new files, and returns its jobs a second, from the first enqueue
// until the last completion is durable.
func turn(ctx context.Context, sys system, producers int, s settings) (rate float64, err error) {
	ctx, stop := context.WithTimeout(ctx, time.Minute+10*s.length)
	defer stop()
	dir, err := os.MkdirTemp(s.dir, "furrow-queues")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	var jobs checklist
	q, err := sys.open(ctx, dir, jobs.checkOff)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, q.close()) }()

	began := time.Now()
	if err := produce(ctx, q, &jobs, producers, began.Add(s.length)); err != nil {
		return 0, err
	}
	if err := poll(ctx, jobs.complete); err != nil {
		return 0, err
	}
	left, err := q.finish(ctx)
	if err != nil {
		return 0, err
	}
	took := time.Since(began)
	if left != 0 {
		return 0, fmt.Errorf("%d jobs were handled and are not finished", left)
	}
	count, err := jobs.result()
	return float64(count) / took.Seconds(), err
}

// produce has each producer enqueue one job after another until a time, and at least one.
func produce(ctx context.Context, q queue, jobs *checklist, producers int, until time.Time) error {
	var all errgroup.Group
	for range producers {
		all.Go(func() error {
			for {
				err := q.enqueue(ctx, jobs.add())
				if err != nil || time.Now().After(until) {
					return err
				}
			}
		})
	}
	return all.Wait()
}

func poll(ctx context.Context, done func() (bool, error)) error {
	for ctx.Err() == nil {
		ok, err := done()
		if ok || err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}
