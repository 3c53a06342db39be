package vfs

import (
	"errors"
	"math"

	"github.com/furrow/furrow/cache"
)

// Evict takes all of a synced file out of the page cache, or fails.
func Evict(f File) error {
	if simulated, ok := f.(interface{ Evict() error }); ok {
		return simulated.Evict()
	}
	if err := cache.Drop(f, 0, math.MaxInt32); err != nil {
		return err
	}
	resident, _, err := cache.Resident(f)
	if err == nil && resident > 0 {
		err = errors.New("some pages are still in use")
	}
	return err
}
