package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// rootAnchors keeps a store from changing a directory that has taken the place of one of
// its own. Until one is added, it allows everything. It is safe for concurrent use, with
// one add at a time.
type rootAnchors struct {
	all atomic.Pointer[[]rootAnchor] // the main directory's first; replaced, never changed
}

type rootAnchor struct {
	dir    *tail.Anchor
	prefix string // of the paths in it
}

func (r *rootAnchors) list() []rootAnchor {
	if all := r.all.Load(); all != nil {
		return *all
	}
	return nil
}

// add comes after the lock file is written, since the first write to a directory
// on an overlay file system makes a new one.
func (r *rootAnchors) add(fsys vfs.FS, dir string) error {
	anchor, err := tail.NewAnchor(fsys, dir)
	if err != nil {
		return err
	}
	all := append(slices.Clone(r.list()), rootAnchor{anchor, dir + string(filepath.Separator)})
	r.all.Store(&all)
	return nil
}

// check allows a change to path if the main directory is in its place, and the one that
// holds path too.
func (r *rootAnchors) check(path string) error {
	for i, root := range r.list() {
		if i > 0 && !strings.HasPrefix(path, root.prefix) {
			continue
		}
		if err := root.dir.Check(0); err != nil {
			return fmt.Errorf("%w, and the store must be reopened: %w", logerr.ErrFailed, err)
		}
	}
	return nil
}
