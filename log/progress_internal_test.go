package log

import (
	"math"
	"testing"

	"github.com/furrow/furrow/internal/engine/state"
)

func TestAnImpossibleCountInAStoreCanBeCommittedAgain(t *testing.T) {
	t.Parallel()
	shown := progressOf(state.Progress{Retries: []state.Retry{{Offset: 1, Attempts: -1}, {Offset: 2, Attempts: math.MaxInt64}}})
	if _, err := shown.stored(); err != nil || shown.Retries[0].Attempts != 0 || shown.Retries[1].Attempts != math.MaxInt-1 {
		t.Fatalf("shown as %+v, and committed with the error %v", shown, err)
	}
}
