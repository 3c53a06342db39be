//go:build unix

package log_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func wantPrivate(t *testing.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if info, err := entry.Info(); err == nil && info.Mode()&0o077 != 0 {
				t.Errorf("%s has the mode %v", path, info.Mode())
			}
			return err
		}))
	}
}

func TestFileModeCoversAllThatAStoreMakes(t *testing.T) {
	t.Parallel()
	dir, extra, backup := filepath.Join(t.TempDir(), "store"), t.TempDir(), t.TempDir()
	use := func(dir, topic string, opts log.Options) *log.Store {
		store := openStore(t, dir, opts)
		for _, p := range must(store.CreateTopic(topic, log.Config{Partitions: 4, SegmentBytes: 100})).Partitions() {
			appendAll(t, p, value("a"))
			appendAll(t, p, value("b"))
		}
		wantPrivate(t, dir, extra)
		return store
	}
	check(t, use(dir, "told", log.Options{FileMode: 0o600, Dirs: []string{extra}}).Close())
	store := use(dir, "untold", log.Options{})
	must(store.Backup(t.Context(), backup, log.BackupOptions{}))
	check(t, store.Close())
	check(t, use(backup, "restored", log.Options{}).Close())

	check(t, os.WriteFile(filepath.Join(backup, "told-0", "00000000000000000000.log"), []byte("damage"), 0o600))
	check(t, os.WriteFile(filepath.Join(backup, "furrow.json"), []byte("damage"), 0o600))
	if report := must(log.Repair(t.Context(), backup, log.RepairOptions{})); len(report.SetAside) < 2 {
		t.Errorf("set aside only %v", report.SetAside)
	}
	use(backup, "repaired", log.Options{})
}

func TestFileModeCoversWhatIsRewritten(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		cfg := log.Config{KeyIndex: true, Compact: true, MaxCompactionLag: time.Hour, Sync: log.SyncManual}
		s := openStore(t, dir, log.Options{FileMode: 0o600})
		p := must(s.CreateTopic("t", cfg)).Partitions()[0]
		appendSingly(t, p, 100)
		must(p.Latest(event(1).Key))
		check(t, s.Close())
		s, p = reopen(t, dir, log.Options{})
		repackAll(t, s, cfg)
		wantPrivate(t, dir)
		must(p.Erase(t.Context(), event(1).Key))
		wantPrivate(t, dir)
		time.Sleep(2 * time.Hour)
		wantPrivate(t, dir)
	})
}

func TestFileModeClosesAnExistingStoresDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.Chmod(dir, 0o775))
	for _, c := range []struct{ given, want fs.FileMode }{{0, 0o775}, {0o640, 0o750}, {0o600, 0o700}, {0o666, 0o700}} {
		check(t, openStore(t, dir, log.Options{FileMode: c.given}).Close())
		if got := must(os.Stat(dir)).Mode().Perm(); got != c.want {
			t.Errorf("given %v: got %v, want %v", c.given, got, c.want)
		}
	}
	for _, mode := range []fs.FileMode{0o400, 600, fs.ModeDir | 0o700} {
		wantErr(t, errOf(log.Open(dir, log.Options{FileMode: mode})), log.ErrInvalid)
	}
}
