package crashtest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/internal/seeded"
	"github.com/furrow/furrow/internal/simfs"
)

var (
	states = flag.Int64("states", defaultStates, "how many crashed disks to check")
	replay = flag.Uint64("history", 0, "run only the history with this seed, over and over")
)

func planOf(seed uint64) Plan {
	// Most histories are short and crash before every file operation. The
	// long ones reach states that the short ones cannot.
	if seed%4 == 0 {
		return Plan{Choices: rand.NewPCG(seed, 0), Seed: seed, Steps: 150, Sparse: 12}
	}
	return Plan{Choices: rand.NewPCG(seed, 0), Seed: seed, Steps: 20}
}

func TestCrashesBreakNoPromise(t *testing.T) {
	var seed atomic.Uint64
	var checked, mapped atomic.Int64
	var failed atomic.Bool
	seed.Store(seeded.Seed(t))
	t.Run("workers", func(t *testing.T) {
		for worker := range runtime.GOMAXPROCS(0) {
			t.Run(fmt.Sprint(worker), func(t *testing.T) {
				t.Parallel()
				for checked.Load() < *states && !failed.Load() {
					history := seed.Add(1)
					if *replay != 0 {
						history = *replay
					}
					result := Run(t, planOf(history))
					checked.Add(int64(result.States))
					mapped.Add(int64(result.Ops[simfs.Populate]))
					if result.Err != nil && !failed.Swap(true) {
						t.Fatalf("replay with -history %d: %v", history, result.Err)
					}
				}
			})
		}
	})
	t.Logf("checked %d crashed disks", checked.Load())
	if mapped.Load() == 0 && *replay == 0 && !t.Failed() {
		t.Error("no history used the mapped path")
	}
}
