package store

import (
	"slices"
	"sync"

	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/log/logerr"
)

// Groups is a store's groups. It is safe for concurrent use.
type Groups struct {
	keeper  *state.Keeper // nil when read-only
	topics  *Registry
	commits *Commits

	mu     sync.Mutex // guards byName
	byName map[string]*Group
}

// Get returns the group of that name, stored or not. It is the same one every time.
func (gs *Groups) Get(name string) (*Group, error) {
	if gs.topics.isClosed() {
		return nil, logerr.ErrClosed
	}
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.byName[name]
	if g == nil {
		g = &Group{Name: name, keeper: gs.keeper, topics: gs.topics, commits: gs.commits}
		gs.byName[name] = g
	}
	return g, nil
}

// Names returns those of the stored groups, in order.
func (gs *Groups) Names() ([]string, error) {
	var names []string
	topics := gs.topics.List()
	err := gs.commits.view(func(table *state.Table) {
		for _, t := range topics {
			names = append(names, table.Groups(t.ID)...)
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}
