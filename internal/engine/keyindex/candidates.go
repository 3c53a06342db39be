package keyindex

import "github.com/furrow/furrow/internal/engine/txn"

// candidates is the offsets whose keys may have a hash, newest first. It takes several
// from the index at a time, since each search starts afresh.
type candidates struct {
	keys    *Keys
	hash    uint64
	version int64 // of the view, at the last search

	found       [blockSize / entrySize]int64
	used, count int
}

// newestBelow returns the highest offset below limit, or -1. The limit only falls, or
// is txn.MaxOffset to start again.
func (c *candidates) newestBelow(limit, version int64) (int64, error) {
	for c.used < c.count && c.found[c.used] >= limit {
		c.used++
	}
	room := c.found[:]
	if limit == txn.MaxOffset {
		room = room[:1] // most callers want no more
	} else if c.used < c.count && version == c.version {
		return c.found[c.used], nil
	}
	count, err := c.keys.search(c.hash, limit, room)
	c.version, c.used, c.count = version, 0, count
	if err != nil || count == 0 {
		return -1, err
	}
	return c.found[0], nil
}
