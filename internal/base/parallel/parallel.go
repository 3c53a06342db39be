// Package parallel overlaps calls that wait for a disk, or shares them out among processors.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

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

// Share calls do for all the items, on several processors if there are enough of them. It
// is for calls that take a few microseconds.
func Share[T any](items []T, do func(T)) {
	const minPerWorker = 8
	helpers := len(items)/minPerWorker - 1
	if helpers <= 0 {
		for _, item := range items {
			do(item)
		}
		return
	}
	var taken atomic.Int64
	var left sync.WaitGroup // of items, so that nobody waits for a helper that starts late
	left.Add(len(items))
	work := func() {
		for i := taken.Add(1); i <= int64(len(items)); i = taken.Add(1) {
			do(items[i-1])
			left.Done()
		}
	}
	for range min(helpers, runtime.GOMAXPROCS(0)-1) {
		go work()
	}
	work()
	left.Wait()
}
