package compact

import (
	"fmt"
	"testing"
)

func TestCollidingHashesNeverConfuseKeys(t *testing.T) {
	for _, hash := range []uint64{0, 1<<64 - 1} {
		k := NewKeys(1 << 20)
		k.hash = func([]byte) uint64 { return hash }
		// Each key is a prefix of the next, and the first is empty.
		const count = 500
		zeros := make([]byte, count)
		for offset := range 2 * count {
			key := zeros[:offset%count]
			if got, want := k.Newest(key), int64(max(offset-count, -1)); got != want {
				t.Fatalf("the key of %d bytes is at %d, want %d", len(key), got, want)
			}
			if !k.Put(key, int64(offset)) || k.Newest(key) != int64(offset) {
				t.Fatalf("offset %d was not stored", offset)
			}
		}
	}
}

func TestKeysStayWithinTheirBudget(t *testing.T) {
	for _, budget := range []int{1 << 18, 1 << 20, 3_000_000} {
		for _, length := range []int{8, 100, 33_000, 70_000} {
			k, count := NewKeys(budget), 0
			key := func(i int) []byte { return fmt.Appendf(nil, "%0*d", length, i) }
			for k.Put(key(count), int64(count)) {
				count++
			}
			used := 8 * cap(k.slots)
			for _, block := range k.blocks {
				used += cap(block)
			}
			if used > budget || count*(length+35) < budget*2/5 {
				t.Errorf("%d keys of %d bytes take %d of a budget of %d", count, length, used, budget)
			}
			for i := range count {
				if k.Newest(key(i)) != int64(i) {
					t.Fatalf("key %d of %d bytes is at %d", i, length, k.Newest(key(i)))
				}
			}
			if k.Newest(key(count)) != -1 || !k.Put(key(0), 1<<40) || k.Newest(key(0)) != 1<<40 {
				t.Fatal("a full map must refuse new keys and update old ones")
			}
		}
	}
}

func TestTheFirstKeyAlwaysFits(t *testing.T) {
	k, key := NewKeys(1), make([]byte, 100_000)
	if !k.Put(key, 7) || k.Put(nil, 8) || k.Newest(key) != 7 {
		t.Fatal("want room for the first key alone")
	}
}
