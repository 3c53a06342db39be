package consumer

import (
	"cmp"
	"slices"
)

// nobody is the owner of a partition that has none.
const nobody = -1

// assign shares partitions among members as evenly as their subscriptions allow,
// and moves no partition that need not move. All are numbered: owners[t][p] is the
// member that has partition p of topic t, and is updated; subscribes[m][t] says
// whether member m may have it.
func assign(owners [][]int, subscribes [][]bool) {
	h := holdings{subscribes: subscribes, counts: make([]int, len(subscribes))}
	for range subscribes {
		h.partitions = append(h.partitions, make([][]int, len(owners)))
	}
	for t, topic := range owners {
		for p, m := range topic {
			if m != nobody {
				h.add(m, t, p)
			}
		}
	}
	// These come last in their members' lists, so they are the first to move on.
	for t, topic := range owners {
		for p, m := range topic {
			if m == nobody {
				h.place(t, p)
			}
		}
	}
	for h.level() {
	}
	for m, topics := range h.partitions {
		for t, partitions := range topics {
			for _, p := range partitions {
				owners[t][p] = m
			}
		}
	}
}

type holdings struct {
	subscribes [][]bool
	partitions [][][]int // by member and topic
	counts     []int     // by member
}

func (h *holdings) add(m, t, p int) {
	h.partitions[m][t] = append(h.partitions[m][t], p)
	h.counts[m]++
}

// place gives a partition to the subscriber that has fewest.
func (h *holdings) place(t, p int) {
	best := nobody
	for m := range h.counts {
		if h.subscribes[m][t] && (best == nobody || h.counts[m] < h.counts[best]) {
			best = m
		}
	}
	if best != nobody {
		h.add(best, t, p)
	}
}

// level takes a partition from a member and gives one to a member with at least
// two fewer, and reports whether it could. If the two have no topic in common,
// members between them each pass one on.
func (h *holdings) level() bool {
	giver, unreached := make([]int, len(h.counts)), make([]int, len(h.counts))
	for m := range unreached {
		unreached[m] = m
	}
	slices.SortStableFunc(unreached, func(a, b int) int { return cmp.Compare(h.counts[b], h.counts[a]) })
	// Whoever an earlier search has reached can reach nobody with few enough.
	for len(unreached) > 0 {
		from := unreached[0]
		if h.counts[from]-h.counts[unreached[len(unreached)-1]] < 2 {
			break
		}
		reached := []int{from}
		unreached = unreached[1:]
		for i := 0; i < len(reached); i++ {
			unreached = slices.DeleteFunc(unreached, func(m int) bool {
				if h.topicToGive(reached[i], m) == nobody {
					return false
				}
				giver[m], reached = reached[i], append(reached, m)
				return true
			})
		}
		to := slices.MinFunc(reached, func(a, b int) int { return cmp.Compare(h.counts[a], h.counts[b]) })
		if h.counts[from]-h.counts[to] < 2 {
			continue
		}
		for ; to != from; to = giver[to] {
			m := giver[to]
			t := h.topicToGive(m, to)
			last := len(h.partitions[m][t]) - 1
			h.add(to, t, h.partitions[m][t][last])
			h.partitions[m][t] = h.partitions[m][t][:last]
			h.counts[m]--
		}
		return true
	}
	return false
}

// topicToGive returns the topic that is shared least evenly between two members,
// among those that one can give to the other, or nobody.
func (h *holdings) topicToGive(from, to int) int {
	best, maxLead := nobody, 0
	for t, held := range h.partitions[from] {
		if lead := len(held) - len(h.partitions[to][t]); len(held) > 0 && h.subscribes[to][t] && (best == nobody || lead > maxLead) {
			best, maxLead = t, lead
		}
	}
	return best
}
