package partition

import "sync/atomic"

// signal wakes any number of waiters, and costs one load when there are none.
// A waiter arms it, checks its condition once more, and then waits.
type signal struct {
	armed atomic.Pointer[chan struct{}]
}

func (s *signal) arm() <-chan struct{} {
	for {
		if c := s.armed.Load(); c != nil {
			return *c
		}
		if c := make(chan struct{}); s.armed.CompareAndSwap(nil, &c) {
			return c
		}
	}
}

func (s *signal) fire() {
	if s.armed.Load() == nil {
		return
	}
	if c := s.armed.Swap(nil); c != nil {
		close(*c)
	}
}
