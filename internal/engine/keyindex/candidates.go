package keyindex

import (
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment/batch"
)

// candidates is the offsets whose keys may have a hash, newest first. It takes several
// from the index at a time, since each search starts afresh.
type candidates struct {
	finder  Finder
	key     []byte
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
	count, err := c.search(limit, room)
	c.version, c.used, c.count = version, 0, count
	if err != nil || count == 0 {
		return -1, err
	}
	return c.found[0], nil
}

// search is [Index.NewestBelow] for the whole log. It scans what the index has not reached.
func (c *candidates) search(limit int64, found []int64) (int, error) {
	v := c.finder.View
	if limit == txn.MaxOffset {
		v.Refresh()
	}
	end := v.End()
	n, reach, err := c.finder.search(query{hash: Hash(c.key), offset: limit}, found)
	if err != nil || c.finder.Saved == nil || reach >= min(limit, end) {
		return n, err
	}
	from := limit - 1
	if limit > v.Stable() {
		from = view.Newest
	}
	scanned, err := scanOffsets(v, c.key, from, reach, len(found))
	if len(scanned) > 0 {
		return copy(found, scanned), nil // the next search meets any error again
	}
	return n, err
}

// scanOffsets is scanKey for the offsets of the first few records.
func scanOffsets(v *view.View, key []byte, from, floor int64, most int) (offsets []int64, err error) {
	err = scanKey(v, key, from, floor, func(rec batch.Record) bool {
		offsets = append(offsets, rec.Offset)
		return len(offsets) < most
	})
	return offsets, err
}
