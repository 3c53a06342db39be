package crashtest

import (
	"cmp"
	"flag"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
)

var (
	queues      = flag.Int("queues", 0, "how many histories of a queue to run; by default 32, or 8 in a brief run")
	replayQueue = flag.Uint64("queue", 0, "run only the queue with this seed, over and over")
)

func TestQueuesMakeProgress(t *testing.T) {
	t.Parallel()
	seed, count := seeded.Seed(t), cmp.Or(*queues, 4*len(limits))
	if brief() {
		count = cmp.Or(*queues, len(limits))
	}
	for n := range uint64(count) {
		history := cmp.Or(*replayQueue, seed+n)
		if err := runQueue(t, history); err != nil {
			t.Errorf("replay with -queue %d: %v", history, err)
		}
	}
}
