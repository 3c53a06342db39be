// Package compact decides which records compaction keeps, and writes the
// segment that replaces a group of old ones.
package compact

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
)

// Keys maps keys to their newest offsets, in bounded memory. It holds the keys
// themselves, so that no collision of hashes can drop a record. It is not safe
// for concurrent use.
type Keys struct {
	budget int
	hash   func([]byte) uint64

	// An entry is an offset, the key's length and the key. A slot has the
	// hash's high half, then one plus where the entry is: its block, and its
	// place in that.
	slots  []uint64
	count  int
	blocks [][]byte
	held   int // the blocks' capacity
}

const (
	entryTop  = 12
	blockBits = 16
)

// NewKeys returns an empty map that uses about budget bytes at most.
func NewKeys(budget int) *Keys {
	seed := maphash.MakeSeed()
	return &Keys{budget: budget, slots: make([]uint64, 16), hash: func(key []byte) uint64 { return maphash.Bytes(seed, key) }}
}

// find returns the key's slot, and its entry if it has one.
func (k *Keys) find(key []byte, hash uint32) (slot *uint64, entry []byte) {
	for i := hash; ; i++ {
		slot = &k.slots[i&uint32(len(k.slots)-1)]
		if *slot == 0 {
			return slot, nil
		}
		if uint32(*slot>>32) == hash {
			at := uint32(*slot) - 1
			entry = k.blocks[at>>blockBits][at&(1<<blockBits-1):]
			if bytes.Equal(entry[entryTop:][:binary.LittleEndian.Uint32(entry[8:])], key) {
				return slot, entry
			}
		}
	}
}

// Newest returns the highest offset put for key, or -1.
func (k *Keys) Newest(key []byte) int64 {
	if _, entry := k.find(key, uint32(k.hash(key))); entry != nil {
		return int64(binary.LittleEndian.Uint64(entry))
	}
	return -1
}

// Put reports false if the key is new and there is no room. There is always room
// for the first, so that every pass gets somewhere.
func (k *Keys) Put(key []byte, offset int64) bool {
	hash := uint32(k.hash(key))
	slot, entry := k.find(key, hash)
	if entry != nil {
		binary.LittleEndian.PutUint64(entry, uint64(offset))
		return true
	}
	size, slots := entryTop+len(key), len(k.slots)
	if 4*(k.count+1) > 3*slots {
		slots *= 2
	}
	last, room, needed := len(k.blocks)-1, k.budget-k.held-8*slots, 0
	if last < 0 || len(k.blocks[last])+size > cap(k.blocks[last]) {
		needed = size
	}
	if k.count > 0 && (needed > room || len(k.blocks) == 1<<(32-blockBits)-1) {
		return false
	}
	if slots > len(k.slots) {
		k.grow()
		slot, _ = k.find(key, hash)
	}
	if needed > 0 {
		capacity := max(size, min(k.held+size, room, 1<<blockBits)/size*size)
		k.blocks, k.held, last = append(k.blocks, make([]byte, 0, capacity)), k.held+capacity, last+1
	}
	*slot = uint64(hash)<<32 | uint64(last<<blockBits+len(k.blocks[last])+1)
	entry = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(k.blocks[last], uint64(offset)), uint32(len(key)))
	k.blocks[last], k.count = append(entry, key...), k.count+1
	return true
}

func (k *Keys) grow() {
	slots := make([]uint64, 2*len(k.slots))
	mask := uint32(len(slots) - 1)
	for _, slot := range k.slots {
		i := uint32(slot >> 32)
		for ; slot != 0 && slots[i&mask] != 0; i++ {
		}
		slots[i&mask] |= slot
	}
	k.slots = slots
}
