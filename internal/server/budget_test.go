package server

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestManySmallHoldersAreEvictedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(1000)
		var evicted atomic.Int64
		for range 99 {
			ctx, evict := context.WithCancelCause(context.Background())
			held, err := b.claim(ctx, 10, evict)
			if err != nil {
				t.Fatal(err)
			}
			context.AfterFunc(ctx, func() {
				evicted.Add(1)
				held.release()
			})
		}
		began := time.Now()
		_, err := b.claim(t.Context(), 100, nil)
		synctest.Wait()
		if err != nil || time.Since(began) != patience || evicted.Load() != 19 {
			t.Fatalf("got %v after %v and %d evictions", err, time.Since(began), evicted.Load())
		}
	})
}

func TestNoListIsBuiltWhileTheBudgetIsOverdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &conn{server: &server{buffers: newBudget(1000)}}
		unread, err := c.buffers.claim(t.Context(), 1, nil)
		if err != nil {
			t.Fatal(err)
		}
		unread.resize(2000)
		var built atomic.Int64
		answer := inTurn(func(context.Context, *conn, *request) error {
			built.Add(1)
			return nil
		})
		for range 2 * maxTurns {
			go func() { _ = answer(t.Context(), c, &request{}) }()
		}
		synctest.Wait()
		before := built.Load()
		unread.release()
		synctest.Wait()
		if before != 0 || built.Load() != 2*maxTurns {
			t.Fatalf("%d were built before there was room, and %d in all", before, built.Load())
		}
	})
}
