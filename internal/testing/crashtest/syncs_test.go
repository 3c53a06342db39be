package crashtest

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
)

// A sync that can be left out unnoticed is a hole in the simulator, or a waste.
func TestEverySyncIsNeeded(t *testing.T) {
	t.Parallel()
	onlyWhenLong(t)
	reached := map[string][]runtime.Frame{}
	for name, holds := range rareCases {
		reached[name] = syncsOf(t, holds)
	}
	for _, s := range syncSites(t) {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			const maxHistories = 2000 // the hardest takes some dozens on average
			for name, holds := range rareCases {
				if slices.ContainsFunc(reached[name], s.is) && !holds(t, s.isOnStack) {
					t.Log("caught in", name)
					return
				}
			}
			var skipped atomic.Int64
			seed := seeded.Seed(t)
			for n := range uint64(maxHistories) {
				plan := func() Plan {
					return Plan{Choices: rand.NewPCG(seed+n, 0), Seed: seed + n, Steps: 40, Sparse: 15, EvenFocus: true}
				}
				careless := plan()
				careless.SkipSync = func() bool { return s.isOnStack() && skipped.Add(1) > 0 }
				missed := Run(t, careless).Err
				if missed == nil {
					continue
				}
				if err := Run(t, plan()).Err; err != nil {
					t.Fatalf("history %d fails with no sync left out: %v", seed+n, err)
				}
				t.Logf("caught in history %d: %s", n+1, strings.SplitN(missed.Error(), "\n", 2)[0])
				return
			}
			t.Fatalf("left out %d times, and never missed", skipped.Load())
		})
	}
}

// syncsOf returns the lines that lead to a sync in a rare case.
func syncsOf(t *testing.T, holds func(*testing.T, func() bool) bool) []runtime.Frame {
	var mu sync.Mutex
	var lines []runtime.Frame
	holds(t, func() bool {
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, stack()...)
		return false
	})
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(lines)
}
