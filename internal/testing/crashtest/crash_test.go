package crashtest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
)

var (
	states = flag.Int64("states", 0, "how many crashed disks to check; by default 3,000, 30,000 in a long run and 1,000 in a brief one")
	replay = flag.Uint64("history", 0, "run only the history with this seed, over and over")
)

// brief is true under -short, and under the race detector, which is there for the
// interleavings and is ten times slower.
func brief() bool { return raceDetector || testing.Short() }

// long is true when FURROW_LONG is set, and the run is not brief.
func long() bool { return os.Getenv("FURROW_LONG") != "" && !brief() }

// onlyWhenLong marks a sweep that takes too long for every day.
func onlyWhenLong(t *testing.T) {
	if !long() {
		t.Skip("needs FURROW_LONG=1, without -short or -race")
	}
}

// sweep marks a test that works through many cases on one goroutine, which -short
// leaves to the full run.
func sweep(t *testing.T) {
	if testing.Short() {
		t.Skip("a long sweep")
	}
}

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
	var want int64
	switch {
	case *states != 0:
		want = *states
	case long():
		want = 30_000
	case brief():
		want = 1000
	default:
		want = 3000
	}
	// A history may do without the mapped path, and a full run may not.
	enough := func() bool {
		return checked.Load() >= want && (mapped.Load() > 0 || *replay != 0 || brief()) || checked.Load() >= want+50_000
	}
	t.Run("workers", func(t *testing.T) {
		for worker := range runtime.GOMAXPROCS(0) {
			t.Run(fmt.Sprint(worker), func(t *testing.T) {
				t.Parallel()
				for !enough() && !failed.Load() {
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
	if mapped.Load() == 0 && *replay == 0 && !brief() && !t.Failed() {
		t.Error("no history used the mapped path")
	}
}
