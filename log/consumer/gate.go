package consumer

import (
	"context"
	"slices"
	"sync"
)

// gate lets in any number of turns together, or one alone, in the order in which they
// come. Unlike a [sync.RWMutex] its waits end with a context, and let the time of
// testing/synctest pass. The zero gate is open.
type gate struct {
	mu      sync.Mutex // guards the rest
	inside  int
	alone   bool // the one inside
	waiting []*gateWaiter
}

type gateWaiter struct {
	alone    bool
	admitted signal
}

// enter returns nil if the caller is inside, and otherwise what to await. Either way it must leave.
func (g *gate) enter(alone bool) *gateWaiter {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 && g.admit(alone) {
		return nil
	}
	w := &gateWaiter{alone, newSignal()}
	g.waiting = append(g.waiting, w)
	return w
}

func (g *gate) admit(alone bool) bool {
	if g.inside > 0 && (alone || g.alone) {
		return false
	}
	g.inside, g.alone = g.inside+1, alone
	return true
}

// await reports whether the waiter is inside, or else ctx has ended.
func (w *gateWaiter) await(ctx context.Context) bool {
	select {
	case <-w.admitted:
		return true
	case <-ctx.Done():
		return false
	}
}

// leave takes what enter has returned.
func (g *gate) leave(w *gateWaiter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.Index(g.waiting, w); i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	} else {
		g.inside--
	}
	for len(g.waiting) > 0 && g.admit(g.waiting[0].alone) {
		g.waiting[0].admitted.notify()
		g.waiting = g.waiting[1:]
	}
}
