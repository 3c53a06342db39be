package server

import (
	"math/bits"
	"sync"
)

// Buffers of up to 4 MiB are used again. Their sizes are powers of two.
const minPooledBits, maxPooledBits = 12, 22

var pools [maxPooledBits + 1]sync.Pool

// bufferBytes returns the memory that a buffer of that size takes.
func bufferBytes(size int) int {
	if size > 1<<maxPooledBits {
		return size
	}
	return 1 << max(bits.Len(uint(max(size, 1)-1)), minPooledBits)
}

// getBuffer returns a buffer of that size, which may hold old bytes.
func getBuffer(size int) *[]byte {
	capacity := bufferBytes(size)
	if capacity <= 1<<maxPooledBits {
		if buffer, ok := pools[bits.TrailingZeros(uint(capacity))].Get().(*[]byte); ok {
			*buffer = (*buffer)[:size]
			return buffer
		}
	}
	return new(make([]byte, size, capacity))
}

func putBuffer(buffer *[]byte) {
	if cap(*buffer) <= 1<<maxPooledBits {
		pools[bits.TrailingZeros(uint(cap(*buffer)))].Put(buffer)
	}
}
