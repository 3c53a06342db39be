package crashtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

// requireProgress has every group work off all that it must see, and then appends,
// with no restart.
func (q *queue) requireProgress() error {
	const patience = time.Hour
	q.resumeAll()
	q.logf("the groups drain the queue")
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	var workers sync.WaitGroup
	for _, g := range q.groups {
		rng := fork(q.rng)
		working, done := context.WithCancel(ctx)
		workers.Go(func() {
			defer done()
			q.work(working, g, rng)
		})
		workers.Go(func() {
			defer done()
			q.awaitEnd(working, g)
		})
	}
	workers.Wait()
	if q.failed() {
		return nil
	}
	if err := q.checkDeliveries(); err != nil {
		return err
	}
	for _, p := range q.jobs {
		err := q.appendJob(p, jobSize(q.rng))
		for try := 0; try < 60 && errors.Is(err, log.ErrFull); try++ {
			time.Sleep(time.Second) // for retention
			err = q.appendJob(p, jobSize(q.rng))
		}
		if err != nil {
			return fmt.Errorf("a minute after the groups have finished, Append fails: %w", err)
		}
	}
	return nil
}

func (q *queue) awaitEnd(ctx context.Context, g *consumerGroup) {
	stored, err := q.store.Group(g.name)
	if !q.succeeds("Group", err) {
		return
	}
	for _, p := range q.jobs {
		if start, end := p.Bounds(); start < end {
			q.succeeds(fmt.Sprintf("waiting for %v to reach the end of jobs-%d", g, p.ID()), stored.Wait(ctx, p, end))
		}
	}
}

// checkDeliveries holds what the groups have done against what they had to see.
func (q *queue) checkDeliveries() error {
	kept, keptErr := jobsIn(q.jobs...)
	letters, lettersErr := jobsIn(q.dead.Partitions()...)
	results, resultsErr := jobsIn(q.out.Partitions()...)
	if err := errors.Join(keptErr, lettersErr, resultsErr); err != nil {
		return err
	}
	buriers := 0
	for _, g := range q.groups {
		if g.style == burying {
			buriers++
		}
	}
	for _, g := range q.groups {
		for _, j := range q.queueModel.requiredJobs(g.name, kept) {
			switch written := results[entry{g.name, j.id}]; {
			case !q.queueModel.wasSeen(g.name, j.id):
				return fmt.Errorf("%v is at the end, and has skipped %v", g, j)
			case g.style == transacting && written != 1:
				return fmt.Errorf("%v has %d results for %v", g, written, j)
			case slices.Contains(g.discarded, j.id):
			case g.style == burying && isBad(j.id) && (letters[entry{id: j.id}] == 0 || letters[entry{id: j.id}] > buriers):
				return fmt.Errorf("%d groups have made %d dead letters of %v", buriers, letters[entry{id: j.id}], j)
			}
		}
	}
	return nil
}

// jobsIn counts the records of each key and job. Retention may be at work.
func jobsIn(partitions ...*log.Partition) (map[entry]int, error) {
	found := map[entry]int{}
	for _, p := range partitions {
		for rec, err := range p.Records(log.Oldest) {
			if errors.Is(err, log.ErrOutOfRange) {
				break
			}
			if err != nil {
				return nil, err
			}
			found[entry{string(rec.Key), jobID(rec)}]++
		}
	}
	return found, nil
}
