package consumer

import (
	"slices"
	"testing"
)

// In a full store only the oldest record may be able to finish, so no other that comes
// back from a worker may get ahead of it.
func TestTasksGoBackToTheirPlacesInALane(t *testing.T) {
	t.Parallel()
	l := &lane{unordered: true}
	l.insert(&task{rank: 8}, nil)
	for _, turn := range [][]int64{{0, 4, 6}, {5}, {1, 3, 7}, {9}, {2}} {
		var later *task
		for _, rank := range slices.Backward(turn) {
			returned := &task{rank: rank}
			l.restore(returned, later)
			later = returned
		}
	}
	for want := range int64(10) {
		if got := l.pop().rank; got != want {
			t.Fatalf("the task of rank %d comes in place %d", got, want)
		}
	}
	if l.head != nil || l.tail != nil || l.load != (load{}) {
		t.Fatalf("left: %+v", l)
	}
}
