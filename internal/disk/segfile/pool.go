package segfile

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Pool bounds how many segments have their files open for reading. A reader
// keeps a segment from being evicted only for the length of one system call, so an
// idle reader holds nothing, and the limit is exceeded only while every open segment
// is in such a call.
// It is safe for concurrent use.
type Pool struct {
	limit int
	over  atomic.Bool // the limit is exceeded; see evictExcess

	mu       sync.Mutex // guards the rest
	reserved int        // places taken by files that are open for writing or copying
	open     []*Segment
	hand     int // the clock algorithm's next candidate for eviction
}

// NewPool returns a pool with room for limit segments.
func NewPool(limit int) *Pool { return &Pool{limit: limit} }

// admit finds a place for s.
func (p *Pool) admit(s *Segment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrink(p.limit - p.reserved - 1)
	p.open = append(p.open, s)
	p.over.Store(len(p.open) > p.room())
}

// Reserve takes n places for files that the pool cannot close, or gives them back.
func (p *Pool) Reserve(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reserved += n
	p.shrink(p.limit - p.reserved)
	p.over.Store(len(p.open) > p.room())
}

// room is how many segments may stay open. One always may, or a reader would
// open its file for every read. The caller holds mu.
func (p *Pool) room() int { return max(p.limit-p.reserved, 1) }

// evictExcess closes what was admitted over the limit while all else was in use.
// A segment calls it whenever a use of its files ends.
func (p *Pool) evictExcess() {
	if !p.over.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrink(p.room())
	p.over.Store(len(p.open) > p.room())
}

// AllReserved reports whether all the places are reserved.
func (p *Pool) AllReserved() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reserved >= p.limit
}

// shrink evicts segments that were not read lately, until at most to are open or
// the rest are in use. The caller holds mu.
func (p *Pool) shrink(to int) {
	if len(p.open) > max(to, 0) {
		p.over.Store(true) // first, so that a reader who makes tryEvict fail sees it
	}
	for tries := 2 * len(p.open); len(p.open) > max(to, 0) && tries > 0; tries-- {
		p.hand %= len(p.open)
		evicted := p.open[p.hand].tryEvict()
		if evicted {
			p.open = slices.Delete(p.open, p.hand, p.hand+1)
		} else {
			p.hand++
		}
	}
}

func (p *Pool) remove(s *Segment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = slices.DeleteFunc(p.open, func(other *Segment) bool { return other == s })
}
