package writer

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
)

// gate decides whether a partition may still be written to. Appends ask it under the
// append lock, and it stands in the partition's file system for every other change. It
// is safe for concurrent use, and has no lock.
type gate struct {
	view view.Editor
	fsys vfs.FS // without the gate

	closing atomic.Bool // Close has begun
	closed  atomic.Bool // and has made its last change to a file
	failure atomic.Pointer[error]
	anchor  atomic.Pointer[anchor]
}

func newGate(v view.Editor) *gate { return &gate{view: v, fsys: v.Dir().FS} }

// guardFiles puts the gate before all that is done through the partition's directory.
func (g *gate) guardFiles(active *segfile.Segment) error {
	g.view.Dir().FS = vfs.Checked(g.fsys, func(string) error {
		if g.closed.Load() {
			return logerr.ErrClosed
		}
		return g.checkFiles()
	})
	return g.anchorOnActive(active)
}

// check returns why the partition takes no appends, if that is so.
func (g *gate) check() error {
	if g.closing.Load() {
		return g.view.Dir().Name(logerr.ErrClosed)
	}
	return g.failed()
}

// failed returns the partition's failure, if it has one.
func (g *gate) failed() error {
	if failure := g.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// fail stops all writing until the partition is opened again, which is the only way to
// learn what is on disk.
func (g *gate) fail(cause error) error {
	dir := g.view.Dir()
	err := fmt.Errorf("%w: %w", dir.Name(errFailed), cause)
	if g.failure.CompareAndSwap(nil, &err) {
		dir.Logger.Error("a partition has failed, and takes no appends until the store is reopened", "partition", dir.String(), "error", cause)
		g.view.Halt(err)
	}
	return g.failed()
}

var errFailed = fmt.Errorf("%w, and takes no appends until the store is reopened", logerr.ErrFailed)

// writeFailed takes the error of a write to the log, which may have left it in doubt.
func (g *gate) writeFailed(err error) error {
	if errors.Is(err, tail.ErrBroken) {
		return g.fail(err)
	}
	return g.view.Dir().Name(err)
}

func (g *gate) closeToAppends() { g.closing.Store(true) }

func (g *gate) closeToAll() { g.closed.Store(true) }

// anchor ties a partition to its active segment, whose path leads through its directory
// and the store's.
type anchor struct {
	file    *tail.Anchor
	segment *segfile.Segment // nil if file is the directory
}

func (a *anchor) check() error {
	if a.segment == nil {
		return a.file.Check(0)
	}
	span, err := a.segment.Span()
	if err != nil {
		return err
	}
	return a.file.Check(span.End)
}

// anchorOnActive makes do with the directory if damage has taken the segment.
func (g *gate) anchorOnActive(active *segfile.Segment) error {
	err := g.anchorOn(active.Path(), active)
	if errors.Is(err, fs.ErrNotExist) {
		return g.anchorOnDir()
	}
	return err
}

func (g *gate) anchorOnDir() error { return g.anchorOn(g.view.Dir().Path, nil) }

func (g *gate) anchorOn(path string, segment *segfile.Segment) error {
	file, err := tail.NewAnchor(g.fsys, path)
	if err != nil {
		return err
	}
	g.anchor.Store(&anchor{file, segment})
	return nil
}

// checkFiles fails the partition if someone else has deleted, moved, replaced or
// shortened its files. It is called at each sync, at each turn of the flusher, on waking
// and rolling, and before any file is changed by name.
func (g *gate) checkFiles() error {
	for g.failure.Load() == nil {
		checked := g.anchor.Load()
		err := checked.check()
		if err == nil {
			return nil
		}
		// If the anchor has moved meanwhile, the partition itself may have deleted the
		// segment that it was on.
		if checked == g.anchor.Load() {
			return g.fail(err)
		}
	}
	return g.failed()
}
