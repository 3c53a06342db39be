package background_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/base/background"
)

func TestWhenJobsRun(t *testing.T) {
	t.Parallel()
	type queue = *background.Queue[string]
	const second = time.Second // which is also how long a job takes
	for _, c := range []struct {
		name string
		use  func(queue)
		want []string
	}{
		{"in the order in which they are due", func(q queue) { q.Schedule("a", 5*second); q.Schedule("b", 2*second) }, []string{"b 2s", "a 5s"}},
		{"once, brought forward", func(q queue) { q.Schedule("a", 5*second); synctest.Wait(); q.Schedule("a", 2*second) }, []string{"a 2s"}},
		{"once, never put off", func(q queue) { q.Schedule("a", 2*second); q.Schedule("a", 5*second) }, []string{"a 2s"}},
		{"one at a time", func(q queue) { q.Schedule("a", 0); q.Schedule("b", second/2) }, []string{"a 0s", "b 1s"}},
		{"again if scheduled while running", func(q queue) { q.Schedule("a", 0); synctest.Wait(); q.Schedule("a", 0) }, []string{"a 0s", "a 1s"}},
		{"after the queue was idle", func(q queue) { q.Schedule("a", 0); time.Sleep(9 * second); q.Schedule("a", 0) }, []string{"a 0s", "a 9s"}},
		{"not once forgotten", func(q queue) { q.Schedule("a", second); q.Schedule("b", 3*second); q.Forget("a") }, []string{"b 3s"}},
		{"not after Close", func(q queue) { q.Schedule("a", second); q.Close(); q.Schedule("b", 0) }, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				var got []string
				began := time.Now()
				q := background.NewQueue(func(_ context.Context, subject string) {
					got = append(got, fmt.Sprint(subject, " ", time.Since(began)))
					time.Sleep(second)
				})
				c.use(q)
				time.Sleep(time.Minute)
				q.Close()
				if !slices.Equal(got, c.want) {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

func TestCloseCancelsTheRunningJobAndWaitsForIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		finished := 0
		q := background.NewQueue(func(ctx context.Context, _ int) {
			<-ctx.Done()
			time.Sleep(time.Second)
			finished++
		})
		q.Schedule(1, time.Second)
		q.Schedule(2, time.Second)
		time.Sleep(time.Minute)
		q.Close()
		if finished != 1 {
			t.Errorf("%d jobs have finished, want the one that was running", finished)
		}
	})
}
