// Package background runs jobs when they are due, one at a time, on a
// goroutine that exists only while there is something to wait for.
package background

import (
	"context"
	"sync"
	"time"
)

// Queue runs one kind of job for any number of subjects. It is safe for
// concurrent use.
type Queue[T comparable] struct {
	job    func(context.Context, T)
	ctx    context.Context
	cancel context.CancelFunc
	wake   chan struct{}
	worker sync.WaitGroup

	mu      sync.Mutex // guards the rest; not held while a job runs
	due     schedule[T]
	running bool
}

// NewQueue returns a queue that calls job, whose context ends at Close.
func NewQueue[T comparable](job func(context.Context, T)) *Queue[T] {
	q := &Queue[T]{job: job, wake: make(chan struct{}, 1)}
	q.ctx, q.cancel = context.WithCancel(context.Background())
	return q
}

// Schedule has the job run for subject after that long at the latest.
func (q *Queue[T]) Schedule(subject T, after time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ctx.Err() != nil {
		return
	}
	changed := q.due.advance(subject, time.Now().Add(after))
	if !changed {
		return
	}
	if !q.running {
		q.running = true
		q.worker.Go(q.work)
	}
	q.wakeWorker()
}

// Forget drops what is scheduled for subject.
func (q *Queue[T]) Forget(subject T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	removed := q.due.remove(subject)
	if removed {
		q.wakeWorker()
	}
}

func (q *Queue[T]) wakeWorker() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// Close cancels the job that is running, and waits for it.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	q.cancel()
	q.mu.Unlock()
	q.worker.Wait()
}

func (q *Queue[T]) work() {
	for {
		ready, next, ok := q.takeDue()
		if !ok {
			return
		}
		for _, subject := range ready {
			if q.ctx.Err() == nil {
				q.job(q.ctx, subject)
			}
		}
		if len(ready) == 0 {
			timer := time.NewTimer(time.Until(next))
			select {
			case <-timer.C:
			case <-q.wake:
			case <-q.ctx.Done():
			}
			timer.Stop()
		}
	}
}

// takeDue removes the subjects that are due, and returns when the next one is.
func (q *Queue[T]) takeDue() (ready []T, next time.Time, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running = q.due.Len() > 0 && q.ctx.Err() == nil
	if !q.running {
		return nil, next, false
	}
	now := time.Now()
	for q.due.Len() > 0 {
		subject, at := q.due.first()
		if at.After(now) {
			return ready, at, true
		}
		ready = append(ready, subject)
		q.due.remove(subject)
	}
	return ready, next, true
}
