package store

import (
	"sync"
)

// Handle holds the one value by which package log shows a topic, a partition or a group,
// so that its users can compare those by pointer. It is safe for concurrent use.
type Handle struct {
	once  sync.Once
	value any // of a type that this package cannot import
}

// Public returns the handle's value, which the first call creates.
func Public[T any](h *Handle, create func() *T) *T {
	h.once.Do(func() { h.value = create() })
	return h.value.(*T)
}
