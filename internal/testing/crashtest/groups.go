package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// style is a way to consume.
type style string

const (
	running     style = "Run"
	burying     style = "Run with dead letters"
	transacting style = "Run with exactly once"
	fetching    style = "Fetch"
	claiming    style = "Claim"
)

// consumerGroup is a group that works on a queue.
type consumerGroup struct {
	name  string
	style style

	// Only the operator changes these during a race.
	pauses    []pauseChange // since the store was opened
	discarded []int         // the jobs that it may have given up

	// Only the group's own worker changes this during a race.
	notes []noteChange // of the first partition
}

func (g *consumerGroup) String() string { return fmt.Sprintf("%s (%s)", g.name, g.style) }

var errBadJob = errors.New("a bad job")

// isBad reports whether a job is one for the dead letters.
func isBad(id int) bool { return id%40 == 7 }

func (q *queue) join(g *consumerGroup) *consumer.Member {
	member, err := consumer.Join(q.store, g.name, "jobs")
	if !q.succeeds("Join", err) {
		return nil
	}
	q.queueModel.join(g.name)
	return member
}

// workAWhile is work that stops at some point, and may first take the group back.
func (q *queue) workAWhile(ctx context.Context, g *consumerGroup, rng *rand.Rand) {
	ctx, stop := context.WithTimeout(ctx, time.Duration(1+rng.IntN(20))*beat)
	defer stop()
	if repeatable := g.style != burying && g.style != transacting; repeatable && rng.IntN(4) == 0 {
		p := oneOf(rng, q.jobs...)
		q.logf("%v goes back to the start of jobs-%d", g, p.ID())
		stored, err := q.store.Group(g.name)
		if q.succeeds("Group", err) {
			q.succeeds("Group.Reset", stored.Reset(p, log.Oldest))
		}
	}
	q.work(ctx, g, rng)
}

// work consumes until ctx ends, or a call fails.
func (q *queue) work(ctx context.Context, g *consumerGroup, rng *rand.Rand) {
	q.logf("%v starts", g)
	defer q.logf("%v stops", g)
	if g.style == claiming {
		for pause(ctx, beat) && q.claimAll(g) {
		}
		return
	}
	member := q.join(g)
	if member == nil {
		return
	}
	if g.style == fetching {
		q.succeeds(fmt.Sprint("the loop of ", g), q.fetch(ctx, g, member))
	} else {
		q.succeeds(g.String(), q.handle(ctx, g, member, rng))
	}
	q.succeeds("Member.Close", member.Close())
}

func (q *queue) missed(g *consumerGroup, partition int, first, next int64) {
	if !q.queueModel.mayMiss(partition, next) {
		q.report(fmt.Errorf("retention has taken offsets %d to %d of jobs-%d from %v", first, next-1, partition, g))
	}
}

func (q *queue) handle(ctx context.Context, g *consumerGroup, member *consumer.Member, rng *rand.Rand) error {
	opts := consumer.Options{
		Workers:     1 + rng.IntN(3),
		Order:       oneOf(rng, consumer.ByPartition, consumer.Unordered),
		CommitEvery: oneOf(rng, beat, 0),
		OnMissed: func(m *consumer.MissedError) bool {
			q.missed(g, m.Partition, m.First, m.Next)
			return true
		},
	}
	if g.style == burying {
		opts.DeadLetter, opts.Retry = q.dead, consumer.Retry{Attempts: 1 + rng.IntN(2), Delay: 4 * beat}
	}
	slowness := oneOf(rng, 0, 0, beat, 6*beat)
	return consumer.Run(ctx, member, opts, func(ctx context.Context, m consumer.Message) error {
		if slowness > 0 && !pause(ctx, slowness) {
			return ctx.Err()
		}
		q.queueModel.see(g.name, m.Record)
		switch {
		case g.style == burying && isBad(jobID(m.Record)):
			return errBadJob
		case g.style == transacting:
			result := log.Record{Key: []byte(g.name), Value: m.Value[:4]}
			return q.store.Update(func(tx *log.Tx) error {
				return errors.Join(tx.Append(q.out.Partitions()[0], result), m.Commit(tx))
			})
		default:
			return nil
		}
	})
}

func (q *queue) fetch(ctx context.Context, g *consumerGroup, member *consumer.Member) error {
	for {
		batch, err := member.Fetch(ctx)
		var missed *consumer.MissedError
		switch {
		case errors.As(err, &missed):
			q.missed(g, missed.Partition, missed.First, missed.Next)
			err = member.Skip(missed)
		case err != nil && ctx.Err() != nil:
			return nil
		}
		if err != nil {
			return err
		}
		for _, m := range batch {
			q.queueModel.see(g.name, m.Record)
		}
		if err := member.Commit(); err != nil && !errors.Is(err, log.ErrTruncated) {
			return err
		}
	}
}

// claimAll works off some jobs without package consumer, and reports whether it
// can go on.
func (q *queue) claimAll(g *consumerGroup) bool {
	stored, err := q.store.Group(g.name)
	if !q.succeeds("Group", err) {
		return false
	}
	claims, err := stored.Claim(q.jobs...)
	if !q.succeeds("Claim", err) {
		return false
	}
	q.queueModel.join(g.name)
	for i, c := range claims {
		next := q.readSome(g, q.jobs[i], c.Progress().Offset)
		if next > c.Progress().Offset {
			q.succeeds("Claim.Commit", c.Commit(log.Progress{Offset: next}), log.ErrTruncated)
		}
		if i == 0 {
			q.changeNote(g, c)
		}
		c.Release()
	}
	return !q.failed()
}

// readSome returns the offset after the jobs that it has seen or missed.
func (q *queue) readSome(g *consumerGroup, p *log.Partition, from int64) (next int64) {
	const most = 4
	next = from
	for rec, err := range p.Records(from) {
		var outside *log.RangeError
		if errors.As(err, &outside) && outside.Offset < outside.Start {
			q.missed(g, p.ID(), outside.Offset, outside.Start)
			return outside.Start
		}
		if !q.succeeds("a read", err, log.ErrTruncated, log.ErrOutOfRange) || next >= from+most {
			break
		}
		q.queueModel.see(g.name, rec)
		next = rec.Offset + 1
	}
	return next
}
