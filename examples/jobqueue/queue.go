package main

import (
	"errors"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
)

type queue struct {
	jobs, seen, dead *log.Topic
	later            *schedule.Scheduler
}

func newQueue(store *log.Store) (*queue, error) {
	jobs, jobsErr := store.EnsureTopic("jobs", log.Config{RetainUntilConsumed: true, SegmentBytes: 16 << 20})
	seen, seenErr := store.EnsureTopic("seen", log.Config{KeyIndex: true, NeverDrop: true, RetainAge: 24 * time.Hour})
	dead, deadErr := store.EnsureTopic("dead", log.Config{RetainAge: 30 * 24 * time.Hour})
	later, laterErr := schedule.Open(store, schedule.Options{})
	return &queue{jobs, seen, dead, later}, errors.Join(jobsErr, seenErr, deadErr, laterErr)
}

// enqueue stores a webhook durably, unless the tenant has had one with this id.
func (q *queue) enqueue(tenant, id string, body []byte, delay time.Duration) error {
	headers := []log.Header{{Key: "Idempotency-Key", Value: []byte(id)}, {Key: "Content-Type", Value: []byte("application/json")}}
	job := log.Record{Key: []byte(tenant), Value: body, Headers: headers}
	key := []byte(tenant + "=" + id) // no tenant's name has a "="
	err := q.jobs.Store().Update(func(tx *log.Tx) error {
		if err := tx.AppendIfLatest(q.seen.PartitionFor(key), key, log.NoRecord, log.Record{Key: key}); err != nil {
			return err
		}
		if delay > 0 {
			return q.later.AddTx(tx, schedule.Entry{At: time.Now().Add(delay), Topic: q.jobs.Name(), Record: job})
		}
		return tx.Append(q.jobs.PartitionFor(job.Key), job)
	})
	if _, repeated := errors.AsType[*log.ConflictError](err); repeated {
		return nil
	}
	return err
}
