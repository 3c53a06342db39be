package state

import (
	"cmp"
	"slices"
)

// maxChunk bounds what one insertion or deletion has to move.
const maxChunk = 256

type keyed interface{ key() int64 }

// ordered is a set of items, sorted by their keys and packed in chunks. It stands in
// for a B-tree, which package log would have to link. The zero value is empty.
type ordered[T keyed] struct {
	chunks [][]T // none is empty
	count  int
}

// search returns where the first item is whose key is at least key. If there is none,
// that is the end of the last chunk. There must be a chunk.
func (o *ordered[T]) search(key int64) (chunk, i int, found bool) {
	chunk, _ = slices.BinarySearchFunc(o.chunks[:len(o.chunks)-1], key, func(c []T, key int64) int {
		return cmp.Compare(c[len(c)-1].key(), key)
	})
	i, found = slices.BinarySearchFunc(o.chunks[chunk], key, func(item T, key int64) int { return cmp.Compare(item.key(), key) })
	return chunk, i, found
}

// atOrAfter returns the first item whose key is at least key.
func (o *ordered[T]) atOrAfter(key int64) (item T, ok bool) {
	if o.count == 0 {
		return item, false
	}
	chunk, i, _ := o.search(key)
	if i == len(o.chunks[chunk]) {
		return item, false
	}
	return o.chunks[chunk][i], true
}

// last returns the item with the highest key in a slice, which is empty if the set is.
func (o *ordered[T]) last() []T {
	if o.count == 0 {
		return nil
	}
	items := o.chunks[len(o.chunks)-1]
	return items[len(items)-1:]
}

// put adds an item, or replaces the one with its key.
func (o *ordered[T]) put(item T) {
	if o.count == 0 {
		o.chunks, o.count = [][]T{{item}}, 1
		return
	}
	chunk, i, found := o.search(item.key())
	items := o.chunks[chunk]
	if found {
		items[i] = item
		return
	}
	o.count++
	switch {
	case len(items) < maxChunk:
		o.chunks[chunk] = slices.Insert(items, i, item)
	case i == len(items): // items mostly come in order, and then leave full chunks behind
		o.chunks = append(o.chunks, []T{item})
	default:
		items = slices.Insert(items, i, item)
		o.chunks = slices.Replace(o.chunks, chunk, chunk+1, slices.Clone(items[:maxChunk/2]), slices.Clone(items[maxChunk/2:]))
	}
}

// remove removes an item that is in the set.
func (o *ordered[T]) remove(item T) {
	chunk, i, _ := o.search(item.key())
	o.count--
	o.chunks[chunk] = trimmed(slices.Delete(o.chunks[chunk], i, i+1))
	if len(o.chunks[chunk]) == 0 {
		o.chunks = trimmed(slices.Delete(o.chunks, chunk, chunk+1))
	}
}

// trimmed gives back the memory of a slice that is mostly unused.
func trimmed[T any](items []T) []T {
	if len(items) < cap(items)/4 {
		return slices.Clone(items)
	}
	return items
}

// all returns a copy of the items.
func (o *ordered[T]) all() []T { return slices.Concat(o.chunks...) }
