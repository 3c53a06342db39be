package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// fetchAll fetches until nothing comes, and counts the empty batches.
func (w *world) fetchAll(m *consumer.Member) (seen *notes, empty int) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), 3*time.Second)
	defer cancel()
	for seen = new(notes); ; {
		batch, err := m.Fetch(ctx)
		if err != nil {
			w.wantErr(err, context.DeadlineExceeded)
			return seen, empty
		}
		seen.messages = append(seen.messages, batch...)
		if len(batch) == 0 {
			empty++
		}
	}
}

func (w *world) wantFetched(m *consumer.Member, offsets []int64) {
	w.Helper()
	seen, _ := w.fetchAll(m)
	equal(w, "fetched", seen.offsets(), offsets)
}

func TestOnlyCommitFinishesWhatWasFetched(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		m := w.join()
		w.check(m.Commit())
		w.wantFetched(m, span(0, 10))
		w.add(w.in(0), 5, 1)
		passCommitTime() // they have been read ahead
		w.check(m.Commit())
		w.wantFetched(m, span(10, 15))
		w.check(m.Close())
		w.wantErr(m.Commit(), log.ErrClosed)
		_, err := m.Fetch(w.Context())
		w.wantErr(err, log.ErrClosed)
		w.wantFetched(w.join(), span(10, 15))
	})
}

func TestHandOverWaitsForCommit(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(2, 10, 1)
		a, b := w.join(), w.join()
		seen, _ := w.fetchAll(a)
		equal(w, "fetched alone", len(seen.all()), 20)
		w.wantFetched(b, nil)
		w.add(w.in(0), 2, 1)
		w.add(w.in(1), 2, 1)
		seen, empty := w.fetchAll(a)
		equal(w, "fetched from the partition that stays", seen.offsets(), span(10, 12))
		equal(w, "empty batches", empty, 1)
		w.wantFetched(b, nil)
		w.check(a.Commit())
		w.wantFetched(b, span(10, 12))

		// A member that is away from Fetch with nothing uncommitted holds up nobody.
		w.check(errors.Join(b.Commit(), b.Close()))
		passCommitTime()
		w.add(w.in(0), 1, 1)
		w.add(w.in(1), 1, 1)
		w.wantFetched(w.join(), []int64{12})
	})
}

func TestFetchRepeatsMissedOffsetsUntilSkip(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		m := w.join()
		w.check(w.in(0).TruncateBefore(7))
		var missed *consumer.MissedError
		for range 2 {
			if _, err := m.Fetch(w.Context()); !errors.As(err, &missed) || missed.First != 0 || missed.Next != 7 {
				w.Fatalf("got %v", err)
			}
		}
		passCommitTime()
		w.wantErr(m.Skip(nil), log.ErrInvalid)
		w.check(m.Skip(missed))
		w.wantFetched(m, span(7, 10))
	})
}

func TestFetchGoesOnFromATruncation(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 10, 1)
		m := w.join()
		w.wantFetched(m, span(0, 10))
		w.check(m.Commit())
		w.check(w.in(0).TruncateAfter(4))
		w.add(w.in(0), 2, 1)
		w.check(m.Commit())
		w.wantFetched(m, span(5, 7))
	})
}

func TestFetchReturnsNothingThatWasReadAheadAndTruncated(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 5, 1)
		m := w.join()
		w.wantFetched(m, span(0, 5))
		w.check(m.Commit())
		w.add(w.in(0), 5, 1)
		passCommitTime()
		w.check(w.in(0).TruncateAfter(6))
		w.wantFetched(m, span(5, 7))
	})
}

func TestFetchAndTransactionsLeaveNoLag(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 0, 1)
		m := w.join()
		for range 3 {
			w.check(w.store.Update(func(tx *log.Tx) error { return tx.Append(w.in(0), log.Record{}, log.Record{}) }))
			batch := must(m.Fetch(w.Context()))
			w.check(w.store.Update(batch.Commit))
			w.wantErr(w.store.Update(batch.Commit), log.ErrConflict)
			w.wantFetched(m, nil)
			equal(w, "lag", w.lag(), 0)
		}
	})
}
