package server

import (
	"context"
	"errors"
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
	evict   func(error) // has the holder release it soon; nil if it will anyway
	evicted bool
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

func (b *budget) fits(c *claim) bool { return b.fitsIn(b.free, c) }

func (b *budget) fitsIn(free int, c *claim) bool {
	return free-c.bytes >= min(c.bytes, (b.total-c.bytes)/2)
}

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

// evictFor evicts the holders of the largest old claims, until those leave room for c, unless that has been granted
// meanwhile. It spares those that are too small to be in the way, such as a fetch that waits for records.
func (b *budget) evictFor(c *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !c.since.IsZero() {
		return
	}
	var inTheWay []*claim
	free := b.free
	for h := range b.held {
		if h.evicted {
			free += h.bytes
		} else if h.evict != nil && h.bytes >= b.total/(8*len(b.held)) && time.Since(h.since) >= patience {
			inTheWay = append(inTheWay, h)
		}
	}
	for _, w := range b.waiting[:max(slices.Index(b.waiting, c), 0)] { // which are served first
		free -= w.bytes
	}
	slices.SortFunc(inTheWay, func(x, y *claim) int { return y.bytes - x.bytes })
	for _, h := range inTheWay {
		if b.fitsIn(free, c) {
			return
		}
		h.evict(errEvicted)
		h.evicted, free = true, free+h.bytes
	}
}

// awaitCredit waits while the budget is overdrawn.
func (b *budget) awaitCredit(ctx context.Context) error {
	nothing, err := b.claim(ctx, 0, nil)
	if err == nil {
		nothing.release()
	}
	return err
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

// turns limits how many goroutines at once do work whose memory is not known beforehand. They are
// served in order. None may wait for a client during its turn.
type turns chan struct{}

// maxTurns is how many each kind of work has.
const maxTurns = 4

// take waits for a turn, and returns the function that ends it. A second call of that does nothing.
func (t turns) take() (end func()) {
	t <- struct{}{}
	return sync.OnceFunc(func() { <-t })
}
