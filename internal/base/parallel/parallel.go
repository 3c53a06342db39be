// Package parallel overlaps calls that spend their time waiting for a disk.
package parallel

import "sync"

// Each calls do for all the items, several at a time so that their syncs
// overlap, and returns the errors in the same order.
func Each[T any](items []T, do func(T) error) []error {
	const maxAtOnce = 16
	errs := make([]error, len(items))
	var workers sync.WaitGroup
	work := func(first int) {
		for i := first; i < len(items); i += maxAtOnce {
			errs[i] = do(items[i])
		}
	}
	for first := 1; first < min(len(items), maxAtOnce); first++ {
		workers.Go(func() { work(first) })
	}
	work(0)
	workers.Wait()
	return errs
}
