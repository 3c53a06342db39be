package keyindex

import "github.com/furrow/furrow/internal/engine/view"

// Finder reads a log's records by key, with an index if there is one. It is safe for
// concurrent use.
type Finder struct {
	View  *view.View
	Keys  *Keys  // nil in a read-only store
	Saved *Saved // nil, except in a read-only store whose topic has an index
}

func (f Finder) indexed() bool {
	return f.Saved != nil || f.Keys != nil && f.Keys.settings.Get().KeyIndex
}

// search is [Index.search] in whichever index there is.
func (f Finder) search(q query, found []int64) (n int, reach int64, err error) {
	if f.Saved != nil {
		return f.Saved.search(q, found)
	}
	return f.Keys.search(q, found)
}
