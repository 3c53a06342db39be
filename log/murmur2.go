package log

import "encoding/binary"

// murmur2 is Austin Appleby's 32-bit MurmurHash2, with the seed that Kafka's
// default partitioner gives it.
func murmur2(data []byte) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(data) > 0 {
		var last [4]byte
		copy(last[:], data)
		hash = (hash ^ binary.LittleEndian.Uint32(last[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}
