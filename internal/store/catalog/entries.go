package catalog

import (
	"maps"
	"slices"
	"strings"
)

// entries is a catalog's topics. The zero value has none.
type entries struct {
	byName map[string]Topic

	// These lead to more than one name only where directories were adopted.
	byFoldedName map[string][]string
	byID         map[ID][]string
}

// Find returns the entry with that name.
func (e entries) Find(name string) (Topic, bool) {
	t, ok := e.byName[name]
	return t, ok
}

// Topics returns the entries in the order of their names. Later changes leave the list alone.
func (e entries) Topics() []Topic {
	all := make([]Topic, 0, len(e.byName))
	for _, name := range slices.Sorted(maps.Keys(e.byName)) {
		all = append(all, e.byName[name])
	}
	return all
}

// Put puts t in place of any entry of its name.
func (e *entries) Put(t Topic) {
	if e.byName == nil {
		*e = entries{map[string]Topic{}, map[string][]string{}, map[ID][]string{}}
	}
	e.Remove(t.Name)
	e.byName[t.Name] = t
	e.byFoldedName[fold(t.Name)] = append(e.byFoldedName[fold(t.Name)], t.Name)
	if t.ID != (ID{}) {
		e.byID[t.ID] = append(e.byID[t.ID], t.Name)
	}
}

// Remove removes the entry with that name, if there is one.
func (e *entries) Remove(name string) {
	if t, ok := e.byName[name]; ok {
		delete(e.byName, name)
		unlist(e.byFoldedName, fold(name), name)
		unlist(e.byID, t.ID, name)
	}
}

func unlist[K comparable](index map[K][]string, key K, name string) {
	index[key] = slices.DeleteFunc(index[key], func(listed string) bool { return listed == name })
	if len(index[key]) == 0 {
		delete(index, key)
	}
}

// nameOf returns "" if no topic has that id.
func (e entries) nameOf(topic ID) string {
	if names := e.byID[topic]; len(names) > 0 {
		return slices.Min(names)
	}
	return ""
}

// hasNamesake reports whether name begins with a topic's and a dash.
func (e entries) hasNamesake(name string) bool {
	for i := range len(name) {
		if _, listed := e.byName[name[:i]]; listed && name[i] == '-' {
			return true
		}
	}
	return false
}

// fold spells a name as Kafka's metrics do.
func fold(name string) string { return strings.ReplaceAll(name, ".", "_") }
