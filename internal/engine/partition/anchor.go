package partition

import (
	"errors"
	"io/fs"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// anchor ties a writable partition to its active segment, whose path leads through
// its directory and the store's. It is checked at each sync, at each turn of
// upkeep, on waking and rolling, and before any file is changed by name.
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

// guardFiles anchors a partition that has just been recovered, and puts the check
// before all that is done through its directory.
func (p *Partition) guardFiles() error {
	p.dir.FS = vfs.Checked(p.env.FS, func() error {
		if err := p.frozen(); err != nil {
			return err
		}
		return p.checkAnchor()
	})
	p.state.SetFS(p.dir.FS)
	return p.anchorOnActive()
}

// anchorOnActive makes do with the directory if damage has taken the segment.
func (p *Partition) anchorOnActive() error {
	err := p.anchorOn(p.active.Path(), p.active)
	if errors.Is(err, fs.ErrNotExist) {
		return p.anchorOn(p.dir.Path, nil)
	}
	return err
}

func (p *Partition) anchorOn(path string, segment *segfile.Segment) error {
	file, err := tail.NewAnchor(p.env.FS, path)
	if err != nil {
		return err
	}
	p.anchor.Store(&anchor{file, segment})
	return nil
}

// checkAnchor fails the partition if someone else has deleted, moved, replaced or
// shortened its files. It takes no lock.
func (p *Partition) checkAnchor() error {
	for {
		checked := p.anchor.Load()
		err := checked.check()
		if err == nil {
			return nil
		}
		// If the anchor has moved meanwhile, the partition itself may have
		// deleted the segment that it was on.
		if checked == p.anchor.Load() {
			return p.fail(err)
		}
	}
}

// checkAnchors is checkAnchor for the segments that await their sync too.
func (p *Partition) checkAnchors(unsynced []rolled) error {
	for _, r := range unsynced {
		if err := r.anchor.check(); err != nil {
			return p.fail(err)
		}
	}
	return p.checkAnchor()
}
