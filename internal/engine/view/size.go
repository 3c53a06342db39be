package view

import (
	"time"

	"github.com/furrow/furrow/cache"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// Bytes returns the size of the batches in all the segments.
func (v *View) Bytes() (total int64) {
	for _, seg := range v.Segments() {
		span, _ := seg.Span() // a missing segment has no bytes
		total += span.End
	}
	return total
}

// residency remembers a measurement that costs system calls for each segment.
type residency struct {
	bytes int64
	until time.Time
}

// ResidentBytes returns how much of the log is in the page cache, or -1 where the system
// does not tell. However often it is polled, measuring takes a hundredth of the time.
func (v *View) ResidentBytes() int64 {
	known, began := v.residency.Load(), time.Now()
	if known == nil || !began.Before(known.until) {
		known = &residency{bytes: measureResidency(v)}
		known.until = began.Add(100 * time.Since(began))
		v.residency.Store(known)
	}
	return known.bytes
}

// measureResidency opens the files itself, so as not to push those that readers use out
// of the pool.
func measureResidency(v *View) (total int64) {
	for _, seg := range v.Segments() {
		err := vfs.With(v.dir.FS, seg.Path(), vfs.Read, func(f vfs.File) error {
			resident, _, err := cache.Resident(f)
			total += resident
			return err
		})
		if vfs.IgnoreMissing(err) != nil {
			return -1
		}
	}
	return total
}
