package schedule

import (
	"cmp"
	"maps"
	"slices"

	"github.com/google/btree"
)

// The tail becomes a run once it has this many offsets or bytes. That bounds the memory,
// and what a restart reads.
const (
	maxTailOffsets = 32 << 10
	maxTailBytes   = 16 << 20
)

// tail is the index, in memory, of the end of the log that no run covers.
type tail struct {
	from int64

	slots        []slot             // one for each entry that has been read, by offset
	byTime       *btree.BTreeG[ref] // those that are pending
	byID         map[string]int64   // the offset of the newest record with each ID
	pendingBytes int64

	readBytes, droppedBytes int64 // the size of the log that has been read, and of that before from
}

type slot struct {
	ref
	pending     bool
	bytesBefore int64 // readBytes, before this entry
}

func newTail(from int64) *tail {
	const degree = 16
	return &tail{from: from, byTime: btree.NewG(degree, ref.before), byID: map[string]int64{}}
}

func (t *tail) logBytes() int64 { return t.readBytes - t.droppedBytes }

func (t *tail) search(offset int64) (i int, found bool) {
	return slices.BinarySearchFunc(t.slots, offset, func(s slot, offset int64) int { return cmp.Compare(s.offset, offset) })
}

func (t *tail) add(r ref) {
	t.slots = append(t.slots, slot{r, true, t.readBytes})
	t.byTime.ReplaceOrInsert(r)
	t.pendingBytes += r.size
}

// supersede notes a newer record with an ID.
func (t *tail) supersede(id []byte, offset int64) {
	if older, ok := t.byID[string(id)]; ok {
		t.finish(older)
	}
	t.byID[string(id)] = offset
}

func (t *tail) finish(offset int64) {
	i, found := t.search(offset)
	if found {
		t.finishSlot(&t.slots[i])
	}
}

func (t *tail) finishSlot(s *slot) {
	if s.pending {
		s.pending = false
		t.byTime.Delete(s.ref)
		t.pendingBytes -= s.size
	}
}

// dropBelow forgets the entries before an offset.
func (t *tail) dropBelow(offset int64) {
	if offset <= t.from {
		return
	}
	n, _ := t.search(offset)
	for i := range n {
		t.finishSlot(&t.slots[i])
	}
	t.from, t.slots, t.droppedBytes = offset, t.slots[n:], t.readBytes
	if len(t.slots) > 0 {
		t.droppedBytes = t.slots[0].bytesBefore
	}
	if len(t.byID) > 2*len(t.slots) {
		maps.DeleteFunc(t.byID, func(_ string, newest int64) bool { return newest < offset })
	}
}

// earliest returns up to limit pending refs that are due by a time, in order.
func (t *tail) earliest(until int64, limit int) (refs []ref) {
	t.byTime.Ascend(func(r ref) bool {
		if r.at > until || len(refs) == limit {
			return false
		}
		refs = append(refs, r)
		return true
	})
	return refs
}
