package store

import (
	"fmt"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// rootAnchor keeps a store from changing a directory that has taken the place of
// its own. Until it is set, it allows everything. It is safe for concurrent use.
type rootAnchor struct {
	anchor atomic.Pointer[tail.Anchor]
}

// set comes after the lock file is written, since the first write to a directory
// on an overlay file system makes a new one.
func (r *rootAnchor) set(fsys vfs.FS, dir string) error {
	anchor, err := tail.NewAnchor(fsys, dir)
	if err != nil {
		return err
	}
	r.anchor.Store(anchor)
	return nil
}

func (r *rootAnchor) check() error {
	anchor := r.anchor.Load()
	if anchor == nil {
		return nil
	}
	if err := anchor.Check(0); err != nil {
		return fmt.Errorf("%w, and the store must be reopened: %w", logerr.ErrFailed, err)
	}
	return nil
}
