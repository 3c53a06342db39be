package writer

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// guardedDir returns the gate of a partition with one empty segment.
func guardedDir(t *testing.T) (*gate, *segfile.Dir) {
	t.Helper()
	dir := &segfile.Dir{FS: vfs.Host, Path: t.TempDir(), Topic: "t", Pool: segfile.NewPool(1), Logger: slog.New(slog.DiscardHandler)}
	if err := vfs.Touch(dir.FS, dir.File(0, segment.Log)); err != nil {
		t.Fatal(err)
	}
	v := view.New(dir, &recovery.Plan{Segments: []recovery.Segment{{Suffix: segment.Log}}})
	g := newGate(v)
	if err := g.guardFiles(v.SegmentOf(0)); err != nil {
		t.Fatal(err)
	}
	return g, dir
}

func TestWhatPassesTheGate(t *testing.T) {
	for name, c := range map[string]struct {
		event          func(*gate, *segfile.Dir)
		files, appends error
	}{
		"open":                   {func(*gate, *segfile.Dir) {}, nil, nil},
		"closing":                {func(g *gate, _ *segfile.Dir) { g.closeToAppends() }, nil, logerr.ErrClosed},
		"closed":                 {func(g *gate, _ *segfile.Dir) { g.closeToAppends(); g.closeToAll() }, logerr.ErrClosed, logerr.ErrClosed},
		"a write was refused":    {func(g *gate, _ *segfile.Dir) { _ = g.writeFailed(logerr.ErrFull) }, nil, nil},
		"a write is in doubt":    {func(g *gate, _ *segfile.Dir) { _ = g.writeFailed(tail.ErrBroken) }, logerr.ErrFailed, logerr.ErrFailed},
		"its segment is deleted": {func(_ *gate, d *segfile.Dir) { _ = os.Remove(d.File(0, segment.Log)) }, logerr.ErrFailed, logerr.ErrFailed},
	} {
		g, dir := guardedDir(t)
		c.event(g, dir)
		files := vfs.Touch(dir.FS, filepath.Join(dir.Path, "new"))
		if appends := g.check(); !errors.Is(files, c.files) || !errors.Is(appends, c.appends) {
			t.Errorf("%s: a new file gets %v, and an append %v", name, files, appends)
		}
	}
}

func TestTheGateKeepsTheFirstFailure(t *testing.T) {
	g, _ := guardedDir(t)
	first := errors.New("first")
	_ = g.fail(first)
	if err := g.fail(errors.New("second")); !errors.Is(err, first) {
		t.Errorf("got %v", err)
	}
}
