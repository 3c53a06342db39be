package consumer

import (
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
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
			joins, minMoves := members < 2 || rng.IntN(3) > 0, 0
			if joins {
				members++
			} else {
				members--
			}
			for _, topic := range owners {
				for p, m := range topic {
					if m == members || m == nobody {
						topic[p] = nobody
						minMoves++
					}
				}
			}
			before := slices.Concat(owners...)
			if joins {
				minMoves = len(before) / members
			}
			assign(owners, slices.Repeat([][]bool{{true, true}}, members))
			moved := 0
			for i, m := range slices.Concat(owners...) {
				if m != before[i] {
					moved++
				}
			}
			if counts := shares(owners, members); moved != minMoves || slices.Max(counts)-slices.Min(counts) > 1 {
				t.Fatalf("from %v to %v: %d moved, want %d", before, owners, moved, minMoves)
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

// A search from every member took the cube of their number, which here is minutes.
func TestThousandsOfMembersAreEvenedOut(t *testing.T) {
	const members = 4000
	owners := unowned(2*members, 2)
	subscribes := append(slices.Repeat([][]bool{{true, false}}, members), []bool{false, true}, []bool{false, false})
	assign(owners, subscribes)
	if counts := shares(owners, members+1); slices.Min(counts) != 2 || slices.Max(counts) != 2 {
		t.Fatalf("shares from %d to %d, want 2", slices.Min(counts), slices.Max(counts))
	}
}
