package parallel_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/base/parallel"
)

func TestEachOverlapsSixteenCallsAndKeepsTheOrder(t *testing.T) {
	t.Parallel()
	for n, want := range map[int]time.Duration{0: 0, 1: time.Second, 16: time.Second, 17: 2 * time.Second, 100: 7 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			items := make([]error, n)
			for i := 0; i < n; i += 2 {
				items[i] = fmt.Errorf("item %d", i)
			}
			var calls atomic.Int64
			began := time.Now()
			errs := parallel.Each(items, func(item error) error {
				calls.Add(1)
				time.Sleep(time.Second)
				return item
			})
			if took := time.Since(began); took != want || calls.Load() != int64(n) || !slices.Equal(errs, items) {
				t.Errorf("%d items took %d calls and %v, want %v, and gave %v", n, calls.Load(), took, want, errs)
			}
		})
	}
}

func TestShareCallsEachItemOnceBeforeItReturns(t *testing.T) {
	t.Parallel()
	for _, n := range []int{0, 1, 15, 16, 1000} {
		calls := make([]int, n)
		items := make([]*int, n)
		for i := range items {
			items[i] = &calls[i]
		}
		parallel.Share(items, func(count *int) { *count++ })
		if !slices.Equal(calls, slices.Repeat([]int{1}, n)) {
			t.Errorf("%d items were called %v times", n, calls)
		}
	}
}
