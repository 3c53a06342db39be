package server

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// patience is how long a claim waits before it has another's holder evicted, and how long any
// claim may be held without that risk.
const patience = 2 * time.Second

var errEvicted = errors.New("it has held memory for too long while others waited for it; see MaxBufferedBytes")

// budget shares out memory. The smallest claim is served first, and each must leave as much as it
// takes, so large ones do not shut small ones out. It is safe for concurrent use.
type budget struct {
	total int

	mu      sync.Mutex // guards the rest, and the claims' fields
	free    int        // negative after claims have grown
	held    map[*claim]struct{}
	waiting []*claim // smallest first
}

// claim is a share of a budget.
type claim struct {
	budget  *budget
	bytes   int
	since   time.Time
	evict   func(error)   // has the holder release it soon; nil if it will anyway
	granted chan struct{} // nil unless it had to wait
}

func newBudget(total int) *budget {
	return &budget{total: total, free: total, held: map[*claim]struct{}{}}
}

// claim waits for that many bytes, or for all there are. It fails only when ctx ends.
func (b *budget) claim(ctx context.Context, bytes int, evict func(error)) (*claim, error) {
	c := &claim{budget: b, bytes: min(bytes, b.total), evict: evict}
	granted := b.grantOrQueue(c)
	for !granted {
		select {
		case <-c.granted:
			granted = true
		case <-time.After(patience):
			b.evictFor(c)
		case <-ctx.Done():
			c.release()
			return nil, context.Cause(ctx)
		}
	}
	return c, nil
}

func (b *budget) grantOrQueue(c *claim) (granted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.fits(c) {
		b.grant(c)
		return true
	}
	c.granted = make(chan struct{})
	at, _ := slices.BinarySearchFunc(b.waiting, c.bytes+1, func(w *claim, bytes int) int { return w.bytes - bytes })
	b.waiting = slices.Insert(b.waiting, at, c)
	return false
}

func (b *budget) fits(c *claim) bool { return b.free-c.bytes >= min(c.bytes, (b.total-c.bytes)/2) }

func (b *budget) grant(c *claim) {
	b.free -= c.bytes
	b.held[c], c.since = struct{}{}, time.Now()
}

func (b *budget) grantWaiting() {
	for len(b.waiting) > 0 && b.fits(b.waiting[0]) {
		b.grant(b.waiting[0])
		close(b.waiting[0].granted)
		b.waiting = slices.Delete(b.waiting, 0, 1)
	}
}

// evictFor evicts the holder of the largest old claim, unless c has been granted meanwhile. It spares
// those that are too small to be in the way, such as a fetch that waits for records.
func (b *budget) evictFor(c *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !c.since.IsZero() {
		return
	}
	var largest *claim
	for h := range b.held {
		inTheWay := h.evict != nil && h.bytes >= b.total/(8*len(b.held)) && time.Since(h.since) >= patience
		if inTheWay && (largest == nil || h.bytes > largest.bytes) {
			largest = h
		}
	}
	if largest != nil {
		largest.evict(errEvicted)
		largest.evict = nil
	}
}

// resize changes a claim to what its holder turns out to need. It does not wait, since two that
// waited for more could wait for each other: an overdraft holds up new claims instead.
func (c *claim) resize(bytes int) {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free += c.bytes - bytes
	c.bytes, c.since = bytes, time.Now()
	b.grantWaiting()
}

// release gives a claim up, granted or not. A second call does nothing.
func (c *claim) release() {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, held := b.held[c]; held {
		delete(b.held, c)
		b.free += c.bytes
	} else {
		b.waiting = slices.DeleteFunc(b.waiting, func(w *claim) bool { return w == c })
	}
	b.grantWaiting()
}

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
