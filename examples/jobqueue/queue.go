package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
)

type queue struct {
	store            *log.Store
	jobs, seen, dead *log.Topic
	later            *schedule.Scheduler
}

func newQueue(store *log.Store) (*queue, error) {
	const day = 24 * time.Hour
	jobs, jobsErr := store.EnsureTopic("jobs", log.Config{RetainUntilConsumed: true, SegmentBytes: 16 << 20})
	seen, seenErr := store.EnsureTopic("seen", log.Config{KeyIndex: true, RetainAge: day})
	dead, deadErr := store.EnsureTopic("dead", log.Config{RetainAge: 30 * day})
	later, laterErr := schedule.Open(store, schedule.Options{})
	return &queue{store, jobs, seen, dead, later}, errors.Join(jobsErr, seenErr, deadErr, laterErr)
}

// enqueue stores a webhook durably, unless the tenant has had one with this id.
func (q *queue) enqueue(tenant, id string, body []byte, delay time.Duration) error {
	job := log.Record{Key: []byte(tenant), Value: body, Headers: []log.Header{{Key: "id", Value: []byte(id)}}}
	key := fmt.Appendf(nil, "%q %q", tenant, id)
	err := q.store.Update(func(tx *log.Tx) error {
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
