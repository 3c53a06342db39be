package log_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

func TestARefusedOpenCreatesNothing(t *testing.T) {
	t.Parallel()
	other := t.TempDir()
	check(t, openStore(t, other, log.Options{}).Close())
	top := t.TempDir()
	dir := filepath.Join(top, "new", "store")
	for _, extra := range []string{"", filepath.Join(dir, "inside"), other} {
		wantErr(t, errOf(log.Open(dir, log.Options{Dirs: []string{extra}})), log.ErrInvalid)
		wantErr(t, errOf(os.Stat(filepath.Dir(dir))), os.ErrNotExist)
	}
}

func TestCopyToRefusesANilWriter(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{})
	appendAll(t, p, value("a"))
	wantErr(t, errOf(p.CopyTo(nil, 0, 1)), os.ErrInvalid)
}

func TestACancelledRepairChangesNothing(t *testing.T) {
	t.Parallel()
	dir := tree{catalog.FileName: []byte("garbled")}.write(t)
	before := readTree(t, dir)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantErr(t, errOf(log.Repair(ctx, dir, log.RepairOptions{})), context.Canceled)
	wantErr(t, errOf(log.Verify(ctx, dir, log.VerifyOptions{})), context.Canceled)
	wantTree(t, dir, before)
}
