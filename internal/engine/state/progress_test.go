package state

import (
	"math"
	"testing"
)

// Open clamps the progress that reaches beyond its partition's end.
func TestARetryAtTheHighestOffsetReachesBeyondAnyEnd(t *testing.T) {
	p := Progress{Offset: 3, Retries: []Retry{{Offset: math.MaxInt64}}}
	if got := p.reach(); got != math.MaxInt64 {
		t.Fatalf("it reaches %d", got)
	}
}
