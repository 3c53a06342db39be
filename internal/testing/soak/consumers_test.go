package soak

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// asMember joins a group for a while, again and again, so that partitions change hands.
func (w *worker) asMember(g group, run func(context.Context, *consumer.Member, consumer.Options) error) {
	for w.rest(pace) {
		member, err := consumer.Join(w.store, g.String(), groups[g].topics...)
		if !w.ok(err) {
			return
		}
		ctx, cancel := context.WithTimeout(w.ctx, upTo(w.rng, 5*time.Second))
		err = run(ctx, member, consumer.Options{
			Workers:     4,
			Order:       pick(w.rng, consumer.ByPartition, consumer.ByKey, consumer.Unordered),
			Window:      consumer.Window{Records: pick(w.rng, 0, 64), Waiting: pick(w.rng, 0, 1000)},
			CommitEvery: 20 * time.Millisecond,
			OnMissed:    func(*consumer.MissedError) bool { return true },
		})
		cancel()
		w.ok(err, log.ErrFull) // for a dead letter
		w.ok(member.Close())
	}
}

func (w *worker) consumeExactlyOnce() {
	deadLetters, err := w.store.Topic(stream)
	if !w.ok(err) {
		return
	}
	w.asMember(exactlyOnce, func(ctx context.Context, member *consumer.Member, opts consumer.Options) error {
		opts.Retry = consumer.Retry{Attempts: 3, Delay: 2 * time.Millisecond}
		opts.DeadLetter = deadLetters
		return consumer.Run(ctx, member, opts, w.handleExactlyOnce)
	})
}

func (c *child) handleExactlyOnce(_ context.Context, m consumer.Message) error {
	seen := identify(partOf(m.Topic, m.Partition), m.Record)
	c.saw([]sighting{seen}, exactlyOnce)
	switch {
	case seen.Role == inert:
		return nil
	case seen.Role == poison, seen.Role == flaky && m.Attempt == 1:
		return errGiveUp
	case seen.Role == flaky:
		c.did(retry)
	}
	rng := rand.New(rand.NewPCG(uint64(seen.ID), 1))
	it := c.newItem(rng, anyPart(rng))
	it.Size, it.Role, it.Cause = 16, inert, seen.ID
	return c.update(effect, []item{it}, m.Commit, log.ErrTruncated)
}

func (w *worker) consumeInBatches() {
	w.asMember(inBatches, func(ctx context.Context, member *consumer.Member, opts consumer.Options) error {
		return consumer.RunBatches(ctx, member, opts, func(_ context.Context, batch consumer.Batch) error {
			var sightings []sighting
			for _, m := range batch {
				sightings = append(sightings, identify(partOf(m.Topic, m.Partition), m.Record))
			}
			w.saw(sightings, inBatches)
			return nil
		})
	})
}

// awaitGroups tells when every group has got past what each partition held a moment before.
func (w *worker) awaitGroups() {
	for w.rest(pace) {
		var waits []func() error
		for g := range group(len(groups)) {
			stored, err := w.store.Group(g.String())
			if !w.ok(err) {
				return
			}
			for p, partition := range w.partitions {
				if g.reads(part(p)) {
					waits = append(waits, func() error { return stored.Wait(w.ctx, partition, log.Newest) })
				}
			}
		}
		results := make(chan error, len(waits))
		for _, wait := range waits {
			go func() { results <- wait() }()
		}
		for range waits {
			if !w.ok(<-results) {
				return
			}
		}
		w.did(groupsCatchUp)
	}
}
