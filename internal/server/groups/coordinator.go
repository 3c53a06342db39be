// Package groups serves Kafka's classic group protocol. Members live in memory, and offsets
// are the store's own.
package groups

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
)

// Coordinator answers the requests about a store's groups. It holds nothing for a group
// without members, and runs no goroutine between timeouts. It is safe for concurrent use.
type Coordinator struct {
	store  *log.Store
	logger *slog.Logger
	limits limits
	memory *budget

	warnings rate.Sometimes // or clients that try again would fill the log

	mu     sync.Mutex // guards the rest, and comes after a group's
	groups map[string]*group
	closed bool
}

// New returns a coordinator without members. Close it before the store.
func New(s *log.Store, logger *slog.Logger) *Coordinator {
	return &Coordinator{
		store: s, logger: logger, limits: defaultLimits, groups: map[string]*group{}, memory: &budget{limit: maxHeldBytes},
		warnings: rate.Sometimes{Interval: 10 * time.Second},
	}
}

// Close removes all members, and so leaves their groups free for the process to use.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	for _, g := range c.active() {
		c.change(g, func() { g.dissolve(kerr.CoordinatorNotAvailable) })
	}
}

// stored returns the store's group of that name, which need not have any progress.
func (c *Coordinator) stored(name string) (*store.Group, error) {
	if _, err := c.store.Group(name); err != nil { // which checks the name
		return nil, err
	}
	return store.StoreBehind(c.store).Groups.Get(name)
}

// update calls do with a group locked, which may be one without members.
func (c *Coordinator) update(name string, do func(*group) error) error {
	stored, err := c.stored(name)
	if err != nil {
		return err
	}
	for {
		g := c.findOrAdd(stored)
		if g == nil {
			return kerr.CoordinatorNotAvailable
		}
		done := c.change(g, func() { err = do(g) })
		if done {
			return err
		}
	}
}

// change calls do with g locked, and then what follows from that and from the time. If g has
// been retired, it does nothing and reports false.
func (c *Coordinator) change(g *group, do func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retired {
		return false
	}
	do()
	g.advance()
	if len(g.members) > 0 {
		g.wakeAt(g.nextDeadline(), func() { c.change(g, func() {}) })
		return true
	}
	g.retire()
	c.forget(g)
	return true
}

// view calls read with a group that has members, locked for reading. It reports whether there is one.
func (c *Coordinator) view(name string, read func(*group)) bool {
	g := c.find(name)
	if g == nil {
		return false
	}
	g.mu.RLock()
	defer g.mu.RUnlock()
	if len(g.members) == 0 {
		return false
	}
	read(g)
	return true
}

func (c *Coordinator) find(name string) *group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.groups[name]
}

// findOrAdd returns nil once the coordinator is closed.
func (c *Coordinator) findOrAdd(stored *store.Group) *group {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	g := c.groups[stored.Name]
	if g == nil {
		g = &group{stored: stored, memory: c.memory, members: map[string]*member{}}
		c.groups[stored.Name] = g
	}
	return g
}

func (c *Coordinator) forget(g *group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.groups, g.stored.Name)
}

func (c *Coordinator) active() []*group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.groups))
}

func (c *Coordinator) countActive() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.groups)
}
