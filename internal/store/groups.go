package store

import (
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/log/logerr"
)

// Groups is a store's groups. It is safe for concurrent use.
type Groups struct {
	keeper  *state.Keeper // nil when read-only
	topics  *Registry
	commits *Commits

	// byName has a weak.Pointer[Group] for each name, until nobody holds that group. Unlike
	// a plain map, it shrinks. It is allocated apart, since a group's cleanup keeps it alive,
	// and must not keep the store alive, which may refer to the group.
	byName *sync.Map
}

// Get returns the group of that name, stored or not. It is the same one for as long as
// anybody holds it.
func (gs *Groups) Get(name string) (*Group, error) {
	if gs.topics.isClosed() {
		return nil, logerr.ErrClosed
	}
	for {
		known, _ := gs.byName.Load(name)
		if held, ok := known.(weak.Pointer[Group]); ok {
			if g := held.Value(); g != nil {
				return g, nil
			}
			gs.byName.CompareAndDelete(name, held)
		}
		g := &Group{Name: name, keeper: gs.keeper, topics: gs.topics, commits: gs.commits}
		held := weak.Make(g)
		_, lost := gs.byName.LoadOrStore(name, held)
		if !lost {
			runtime.AddCleanup(g, func(byName *sync.Map) { byName.CompareAndDelete(name, held) }, gs.byName)
			return g, nil
		}
	}
}

// Size returns how many groups are stored, and about how many bytes their progress takes.
func (gs *Groups) Size() (groups int, bytes int64, err error) {
	err = gs.commits.view(func(table *state.Table) { groups, bytes = table.Size() })
	return groups, bytes, err
}

// Names returns those of the stored groups, in order.
func (gs *Groups) Names() ([]string, error) {
	var names []string
	topics := gs.topics.List()
	err := gs.commits.view(func(table *state.Table) {
		for _, t := range topics {
			names = slices.AppendSeq(names, table.Groups(t.ID))
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}
