package schedule

import (
	"cmp"
	"errors"

	"github.com/furrow/furrow/log"
)

// ref is what an index knows of an entry.
type ref struct {
	at     int64
	origin int64 // the offset at which it was added, which orders entries of the same time
	offset int64 // where it is now
	size   int64
}

// noOrigin is the origin of an entry that is being added.
const noOrigin = -1

func (r ref) before(other ref) bool {
	return r.at < other.at || r.at == other.at && r.origin < other.origin
}

func byOffset(a, b ref) int { return cmp.Compare(a.offset, b.offset) }

// blockRefs is how many refs each block of a run has, but for the last. It is part of the format.
const blockRefs = 256

// run lists in the order of time the entries that were pending in a stretch of the log
// when it was indexed. Only one of its blocks is in memory. A copy moves on by itself.
type run struct {
	from, to   int64 // the offsets of the stretch
	logBytes   int64 // its size
	firstBlock int64 // the offset of the first block; the others follow
	count      int64 // of the refs

	next         int64 // the first ref that is not finished with
	pendingBytes int64 // the sizes of the entries from there on
	head         []ref // the rest of that ref's block, if it is loaded
}

// peek loads the head, and reports whether the run has a ref left. It passes over the
// blocks that have been removed from the log, as their entries were before them, and notes
// in x those that a repair has given up.
func (r *run) peek(x *index) (bool, error) {
	for len(r.head) == 0 && r.next < r.count {
		offset := r.firstBlock + r.next/blockRefs
		rec, err := x.p.Get(offset)
		if errors.Is(err, log.ErrNotFound) {
			x.damaged[offset] = true
		}
		if errors.Is(err, log.ErrOutOfRange) || errors.Is(err, log.ErrNotFound) {
			r.next = min(r.count, (r.next/blockRefs+1)*blockRefs)
			continue
		} else if err != nil {
			return false, err
		}
		refs, err := decodeBlock(&rec)
		if err != nil || int64(len(refs)) <= r.next%blockRefs {
			return false, errForeign(rec.Offset)
		}
		r.head = refs[r.next%blockRefs:]
	}
	return len(r.head) > 0, nil
}

// pop follows a peek that has found a ref.
func (r *run) pop() ref {
	first := r.head[0]
	r.head, r.next, r.pendingBytes = r.head[1:], r.next+1, r.pendingBytes-first.size
	return first
}

// shareFrom returns about how much of the stretch lies at or after an offset.
func (r *run) shareFrom(offset int64) float64 {
	return float64(r.to-max(r.from, offset)) / float64(r.to-r.from)
}

// runHeap orders runs by their heads, for container/heap.
type runHeap []*run

func (h runHeap) Len() int           { return len(h) }
func (h runHeap) Less(i, j int) bool { return h[i].head[0].before(h[j].head[0]) }
func (h runHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(r any)        { *h = append(*h, r.(*run)) }

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
