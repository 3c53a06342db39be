package diskbench

import (
	"math/bits"
	"time"
)

// A bucket holds the durations that agree in their highest bit and the
// fractionBits after it.
const fractionBits = 4

// histogram counts durations in fixed memory.
type histogram struct {
	buckets [64 << fractionBits]int64
	count   int64
	longest time.Duration
}

func (h *histogram) add(d time.Duration) {
	shift := max(bits.Len64(uint64(d))-fractionBits-1, 0)
	h.buckets[shift<<fractionBits+int(d>>shift)]++
	h.count, h.longest = h.count+1, max(h.longest, d)
}

func (h *histogram) merge(other *histogram) {
	for i, n := range &other.buckets {
		h.buckets[i] += n
	}
	h.count, h.longest = h.count+other.count, max(h.longest, other.longest)
}

// percentile returns a duration that p in a hundred do not exceed.
func (h *histogram) percentile(p int64) time.Duration {
	var seen int64
	for i, n := range &h.buckets {
		seen += n
		if seen*100 >= h.count*p {
			shift := max(i>>fractionBits-1, 0)
			return min(time.Duration(i-shift<<fractionBits+1)<<shift-1, h.longest)
		}
	}
	return h.longest
}
