package consumer

import (
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/seeded"
)

func unowned(counts ...int) (owners [][]int) {
	for _, n := range counts {
		owners = append(owners, slices.Repeat([]int{nobody}, n))
	}
	return owners
}

func shares(owners [][]int, members int) []int {
	counts := make([]int, members)
	for _, m := range slices.Concat(owners...) {
		counts[m]++
	}
	return counts
}

func TestJoiningAndLeavingMoveAsFewAsPossible(t *testing.T) {
	rng := seeded.Rand(t)
	for range 100 {
		owners, members := unowned(1+rng.IntN(20), 1+rng.IntN(20)), 0
		for range 20 {
			joins, least := members < 2 || rng.IntN(3) > 0, 0
			if joins {
				members++
			} else {
				members--
			}
			for _, topic := range owners {
				for p, m := range topic {
					if m == members || m == nobody {
						topic[p] = nobody
						least++
					}
				}
			}
			before := slices.Concat(owners...)
			if joins {
				least = len(before) / members
			}
			assign(owners, slices.Repeat([][]bool{{true, true}}, members))
			moved := 0
			for i, m := range slices.Concat(owners...) {
				if m != before[i] {
					moved++
				}
			}
			if counts := shares(owners, members); moved != least || slices.Max(counts)-slices.Min(counts) > 1 {
				t.Fatalf("from %v to %v: %d moved, want %d", before, owners, moved, least)
			}
		}
	}
}

func TestMembersPassPartitionsOnToEvenOut(t *testing.T) {
	owners := [][]int{{0, 0, 0}, {1, 1, 2}}
	assign(owners, [][]bool{{true, false}, {true, true}, {false, true}})
	if !slices.Equal(shares(owners, 3), []int{2, 2, 2}) || slices.Contains(owners[0], 2) || slices.Contains(owners[1], 0) {
		t.Fatalf("got %v", owners)
	}
}
