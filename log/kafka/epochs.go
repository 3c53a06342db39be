package kafka

import "slices"

// noEpoch stands for a leader epoch that is not known.
const noEpoch = -1

// epochHistory remembers the leader epochs of a partition's records, for commits. By the
// epoch the next owner sees whether the log has diverged below the offset (KIP-320).
type epochHistory []epochEnd

// epochEnd says that an epoch reaches at least to the offset next.
type epochEnd struct {
	next  int64
	epoch int32
}

// add takes offsets in ascending order.
func (h *epochHistory) add(next int64, epoch int32) {
	switch last := len(*h) - 1; {
	case epoch < 0:
	case last >= 0 && (*h)[last].epoch == epoch:
		(*h)[last].next = next
	default:
		*h = append(*h, epochEnd{next, epoch})
	}
}

// advance forgets the epochs that end below offset, and returns the one to commit with it.
// That is never one that ends too early, which would pass for a divergence.
func (h *epochHistory) advance(offset int64) int32 {
	i := slices.IndexFunc(*h, func(e epochEnd) bool { return e.next >= offset })
	if i < 0 {
		return noEpoch
	}
	*h = (*h)[i:]
	return (*h)[0].epoch
}
