// Package wake tells goroutines that something has changed.
package wake

import "sync/atomic"

// Signal wakes any number of waiters, and costs one load when there are none. It is
// safe for concurrent use.
type Signal struct {
	armed atomic.Pointer[chan struct{}]
}

// Arm returns a channel that the next Fire closes. A waiter arms the signal, checks
// its condition once more, and then waits.
func (s *Signal) Arm() <-chan struct{} {
	for {
		if c := s.armed.Load(); c != nil {
			return *c
		}
		c := make(chan struct{})
		if s.armed.CompareAndSwap(nil, &c) {
			return c
		}
	}
}

// Fire wakes those who have armed the signal.
func (s *Signal) Fire() {
	if s.armed.Load() == nil {
		return
	}
	if c := s.armed.Swap(nil); c != nil {
		close(*c)
	}
}
