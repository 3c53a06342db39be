package log

import (
	"fmt"

	"github.com/furrow/furrow/internal/store"
)

// Open opens the store in dir, which it creates unless opts.ReadOnly is set.
// The directory may be one that Kafka wrote. After a crash, Open recovers each
// partition by reading only what was not yet known to be on disk.
//
// It fails with [ErrLocked] while another writer has the store open, and with
// [ErrCorrupt] while a disk that holds a partition is missing; see [Options.Dirs].
func Open(dir string, opts Options) (*Store, error) { return open(dir, opts, store.Open) }

func open(dir string, opts Options, how func(string, store.Options) (*store.Store, error)) (*Store, error) {
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	inner, err := how(dir, opts.forStore())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	return &Store{inner: inner, options: opts}, nil
}
