package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// closeAmidAppends has Close race some appends, which it either stores or refuses.
func (h *history) closeAmidAppends(t target) error {
	h.logf("concurrently:")
	errs := make([]error, 2+h.rng.IntN(3))
	var writers sync.WaitGroup
	begun := make(chan struct{})
	for i := range errs {
		rng := fork(h.rng)
		writers.Go(func() {
			begun <- struct{}{}
			for n := 0; n < 2 && errs[i] == nil; n++ {
				errs[i] = h.append(t, rng)
			}
			if errors.Is(errs[i], log.ErrClosed) {
				errs[i] = nil
			}
		})
	}
	for range errs {
		<-begun
	}
	err := h.close()
	changes := h.disk.Changes()
	writers.Wait()
	synctest.Wait()
	if h.disk.Changes() != changes {
		return errors.New("a file has changed after Close returned")
	}
	return cmp.Or(err, cmp.Or(errs...))
}

// end requires progress of the store that a history has left: on a disk that now
// behaves, the group reaches the end of every topic, and appends work.
func (h *history) end() error {
	// Only a failure may call for a restart.
	if h.saboteur.hasFaulted() || h.plan.SkipSync != nil {
		if err := h.close(); err != nil {
			return err
		}
	}
	h.disk.Intercept(nil)
	synctest.Wait()
	if err := h.checkImages(); err != nil || h.plan.SkipSync != nil {
		return err
	}
	for h.store == nil {
		if err := h.open(); err != nil {
			return err
		}
	}
	for _, topic := range h.store.Topics() {
		if err := h.requireProgress(topic); err != nil {
			return fmt.Errorf("at the end, in topic %s: %w", topic.Name(), err)
		}
	}
	return h.close()
}

func (h *history) requireProgress(topic *log.Topic) error {
	member, err := consumer.Join(h.store, group, topic.Name())
	if err != nil {
		return err
	}
	for _, p := range topic.Partitions() {
		if _, err := p.Append(log.Record{Key: []byte{probeKey}, Value: []byte{}}); err != nil {
			return errors.Join(err, member.Close())
		}
	}
	patient, giveUp := context.WithTimeout(context.Background(), time.Minute)
	defer giveUp()
	ctx, stop := member.UntilCaughtUp(patient)
	defer stop()
	opts := consumer.Options{OnMissed: func(*consumer.MissedError) bool { return true }}
	err = consumer.Run(ctx, member, opts, func(context.Context, consumer.Message) error { return nil })
	return errors.Join(err, patient.Err(), member.Close())
}
