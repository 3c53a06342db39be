package quota_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log/quota"
)

const mb = 1_000_000

func wantDelay(t *testing.T, got, want time.Duration) {
	t.Helper()
	if got != want {
		t.Fatalf("the delay is %v, want %v", got, want)
	}
}

func timeWait(t *testing.T, q *quota.Quota, records, bytes int) time.Duration {
	start := time.Now()
	if err := q.Wait(t.Context(), records, bytes); err != nil {
		t.Error(err)
	}
	return time.Since(start)
}

func TestHundredMegabytesInFiveSecondsWaitFive(t *testing.T) {
	for _, uses := range []int{1, 5, 1000} {
		synctest.Test(t, func(t *testing.T) {
			q := quota.Bytes(10 * mb)
			for range uses {
				q.Count(1, 100*mb/uses)
				time.Sleep(5 * time.Second / time.Duration(uses))
			}
			wantDelay(t, timeWait(t, q, 0, 0), 5*time.Second)
		})
	}
	synctest.Test(t, func(t *testing.T) {
		q := quota.Bytes(10 * mb)
		time.Sleep(5 * time.Second)
		wantDelay(t, timeWait(t, q, 1, 100*mb), 5*time.Second)
	})
}

func TestRateHolds(t *testing.T) {
	for _, c := range []struct {
		name              string
		users, uses, size int
		work              time.Duration // after each use
	}{
		{"short run", 1, 100, 1000, 0},
		{"single bytes", 1, 2000, 1, 0},
		{"one huge use", 1, 1, 1000 * mb, 0},
		{"shared", 64, 50, 1000, 0},
		{"work between uses", 1, 50, 5 * mb, 300 * time.Millisecond},
	} {
		for _, pause := range []time.Duration{0, time.Second, time.Hour} {
			t.Run(fmt.Sprint(c.name, " after ", pause), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					q := quota.Bytes(10 * mb)
					if pause > 0 {
						timeWait(t, q, 1, mb)
						time.Sleep(pause)
					}
					start := time.Now()
					var users sync.WaitGroup
					for range c.users {
						users.Go(func() {
							for range c.uses {
								timeWait(t, q, 1, c.size)
								time.Sleep(c.work)
							}
						})
					}
					users.Wait()
					if rate := float64(c.users*c.uses*c.size) / time.Since(start).Seconds(); math.Abs(rate/(10*mb)-1) > 0.05 {
						t.Fatalf("the rate is %.0f", rate)
					}
				})
			})
		}
	}
}

func TestLateTimersDoNotLowerTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, start := quota.Records(100_000), time.Now()
		for range 100_000 {
			if delay := q.Count(1, 0); delay > 0 {
				time.Sleep(delay + 3*time.Millisecond)
			}
		}
		if took := time.Since(start); took < time.Second || took > 1004*time.Millisecond {
			t.Fatalf("took %v", took)
		}
	})
}

func TestUseBelowTheLimitDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := quota.Records(2)
		for range 100 {
			time.Sleep(510 * time.Millisecond)
			wantDelay(t, q.Count(0, 0), 0)
			wantDelay(t, q.Count(1, mb), 0)
		}
	})
}

func TestWaitEndsWithItsContextAndHoldsNoLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := quota.Records(1)
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- q.Wait(ctx, 60, 0) }()
		synctest.Wait()
		wantDelay(t, q.Count(1, 0), 61*time.Second)
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		wantDelay(t, q.Count(0, 0), 61*time.Second)
	})
}

func TestAllCountsOnceAndWaitsForTheSlowest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records, bytes := quota.Records(10), quota.Bytes(100)
		q := quota.All(records, nil, quota.All(bytes, records))
		wantDelay(t, q.Count(20, 100), 2*time.Second)
		wantDelay(t, q.Count(0, 200), 3*time.Second)
		wantDelay(t, records.Count(0, 0), 2*time.Second)
		wantDelay(t, bytes.Count(0, 0), 3*time.Second)
	})
}

func TestExtremes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, q := range []*quota.Quota{nil, {}, quota.All(), quota.Bytes(0), quota.Records(-1), quota.Bytes(math.NaN()), quota.Bytes(math.Inf(1))} {
			wantDelay(t, timeWait(t, q, math.MaxInt, math.MaxInt), 0)
		}
		q := quota.Records(0.5)
		wantDelay(t, q.Count(1, 0), 2*time.Second)
		wantDelay(t, q.Count(-1, 0), 2*time.Second)
		if delay := quota.Bytes(1e-300).Count(0, math.MaxInt); delay < 100*365*24*time.Hour {
			t.Fatalf("the delay overflowed to %v", delay)
		}
	})
}
