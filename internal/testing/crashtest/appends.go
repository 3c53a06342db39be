package crashtest

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

func someTime(rng *rand.Rand) time.Time { return time.UnixMilli(1_000_000 + rng.Int64N(1000)) }

// usualSize is that of most values, so that a stale batch can happen to line up
// with a new one.
const usualSize = 20

// newRecords enters an append in the ledger.
func (l *ledger) newRecords(p *partition, rng *rand.Rand, always bool) (entries []*record, recs []log.Record) {
	l.note(func(now tick) {
		for range 1 + rng.IntN(4)/3*rng.IntN(4) {
			size := usualSize
			if rng.IntN(4) == 0 {
				size = rng.IntN(1 + rng.IntN(700))
			}
			r := &record{lifetime: lifetime{began: now}, id: len(l.records), partition: p, always: always}
			r.Record = log.Record{Offset: -1, Time: someTime(rng), Key: []byte{byte(rng.IntN(5))}}
			r.Value = append(binary.BigEndian.AppendUint32(nil, uint32(r.id)), seeded.Bytes(rng, size)...)
			if rng.IntN(8) == 0 {
				r.Headers, r.Value = []log.Header{{Key: "id", Value: r.Value[:4]}}, nil // a tombstone
			}
			if p.fleeting {
				r.removalBegan = now
			}
			l.records, p.records = append(l.records, r), append(p.records, r)
			entries, recs = append(entries, r), append(recs, r.Record)
		}
		for _, r := range entries {
			r.mates = entries
		}
		p.supersede(now)
	})
	return entries, recs
}

// append makes one append, now and then a conditional one. It is safe beside others.
func (h *history) append(t target, rng *rand.Rand) error {
	entries, recs := h.ledger.newRecords(t.model, rng, t.topic.config().Sync == log.SyncAlways)
	var first int64
	var err error
	if rng.IntN(6) > 0 {
		first, err = t.actual.Append(recs...)
	} else {
		_, first = t.actual.Bounds()
		err = t.actual.AppendAt(first, recs...)
	}
	h.ledger.appended(entries, first, err)
	h.logf("Append to %v: records %d to %d at %d", t, entries[0].id, entries[len(entries)-1].id, first)
	if errors.Is(err, log.ErrConflict) || errors.Is(err, log.ErrFull) && h.options.MaxBytes > 0 {
		return nil
	}
	return h.tolerate(err)
}

// appended enters the outcome of an append.
func (l *ledger) appended(entries []*record, first int64, err error) {
	l.note(func(now tick) {
		for i, r := range entries {
			switch {
			case err == nil:
				r.Offset, r.acked = first+int64(i), now
				if r.always {
					r.durable = cmp.Or(r.durable, now)
				}
			case !errors.Is(err, log.ErrFailed):
				r.gone = now
			}
		}
	})
}

func (h *history) appendOnce(t target) error { return h.append(t, h.rng) }

// appendMany is a stream busy enough for the mapped path.
func (h *history) appendMany(t target) error {
	for range 3 + h.rng.IntN(10) {
		if err := h.append(t, h.rng); err != nil {
			return err
		}
		synctest.Wait() // for the helper that prepares the mapping
	}
	return nil
}

func (h *history) appendConcurrently(t target) error {
	h.logf("concurrently:")
	ctx, cancel := context.WithCancel(context.Background())
	errs := make([]error, 4+h.rng.IntN(4))
	var writers, followers sync.WaitGroup
	followers.Go(func() { errs[0] = h.follow(ctx, t, false) })
	followers.Go(func() { errs[1] = h.follow(ctx, t, true) })
	writers.Go(func() { errs[2] = h.sync(t) })
	for i := 3; i < len(errs); i++ {
		rng := fork(h.rng)
		writers.Go(func() { errs[i] = cmp.Or(h.append(t, rng), h.append(t, rng)) })
	}
	writers.Wait()
	synctest.Wait()
	cancel()
	followers.Wait()
	return cmp.Or(errs...)
}

// appendEverywhere has appends to any partitions, and a transaction, share their syncs.
func (h *history) appendEverywhere(first target) error {
	h.logf("concurrently:")
	targets := []target{first}
	for range 2 + h.rng.IntN(5) {
		t, err := h.pickTarget()
		if err != nil {
			return err
		}
		targets = append(targets, t)
	}
	errs := make([]error, len(targets))
	var writers sync.WaitGroup
	for i, t := range targets {
		rng := fork(h.rng)
		if i == 0 && rng.IntN(2) == 0 {
			writers.Go(func() { errs[i] = h.transact(targets[:3], nil, rng) })
		} else {
			writers.Go(func() { errs[i] = h.append(t, rng) })
		}
	}
	writers.Wait()
	return cmp.Or(errs...)
}

// follow checks the records as they appear. Seeing one is a promise too.
func (h *history) follow(ctx context.Context, t target, durableOnly bool) error {
	for got, err := range t.actual.NewReader(log.Newest, log.ReadOptions{DurableOnly: durableOnly}).Follow(ctx) {
		if errors.Is(err, context.Canceled) || errors.Is(err, log.ErrOutOfRange) && t.model.fleeting {
			return nil
		}
		if err != nil {
			return h.tolerate(err)
		}
		h.ledger.note(func(now tick) {
			var r *record
			if r, err = h.ledger.identify(t.model, got); err == nil {
				r.Offset, r.acked = got.Offset, cmp.Or(r.acked, now)
				if durableOnly || r.always {
					r.durable = cmp.Or(r.durable, now)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
