//go:build unix

package log_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/furrow/furrow/log"
)

const serviceUser, serviceGroup = 65534, 65533

// serviceDir returns an empty directory that belongs to a service.
func serviceDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if os.Geteuid() != 0 || os.Chown(dir, serviceUser, serviceGroup) != nil {
		t.Skip("needs root")
	}
	return dir
}

// wantOwner checks everything below dir.
func wantOwner(t *testing.T, dir string, uid, gid uint32) {
	t.Helper()
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		if stat := info.Sys().(*syscall.Stat_t); stat.Uid != uid || stat.Gid != gid {
			t.Errorf("%s belongs to %d:%d, want %d:%d", path, stat.Uid, stat.Gid, uid, gid)
		}
		return nil
	}))
}

func TestWhatRootCreatesBelongsToTheStoresOwner(t *testing.T) {
	t.Parallel()
	dir, backup := serviceDir(t), serviceDir(t)
	s, p := create(t, dir, log.Config{SegmentBytes: 1})
	appendAll(t, p, value("a"))
	appendAll(t, p, value("b"))
	check(t, p.TruncateAfter(0))
	check(t, errOf(s.Backup(t.Context(), backup, log.BackupOptions{})))
	check(t, s.Close())
	check(t, os.Truncate(partitionFiles(t, dir, ".log")[0], 20))
	report, err := log.Repair(t.Context(), dir, log.RepairOptions{})
	if err != nil || len(report.SetAside) == 0 {
		t.Fatalf("Repair set aside %q, with error %v", report.SetAside, err)
	}
	wantOwner(t, dir, serviceUser, serviceGroup)
	wantOwner(t, backup, serviceUser, serviceGroup)
}

func TestRootFindsTheOwnerOfAStoreInASharedDirectory(t *testing.T) {
	t.Parallel()
	dir := serviceDir(t)
	check(t, openStore(t, dir, log.Options{}).Close())
	check(t, os.Chown(dir, 0, serviceGroup))
	check(t, os.Chmod(dir, 0o775))
	s, _ := create(t, dir, log.Config{})
	check(t, s.Close())
	wantOwner(t, dir, serviceUser, serviceGroup)
}

func TestRootGivesAwayNothingThatALinkPointsTo(t *testing.T) {
	t.Parallel()
	for _, link := range []func(from, to string) error{os.Symlink, os.Link} {
		dir, private := serviceDir(t), tree{"file": nil}.write(t)
		check(t, link(filepath.Join(private, "file"), filepath.Join(dir, ".lock")))
		check(t, openStore(t, dir, log.Options{}).Close())
		wantOwner(t, private, 0, uint32(os.Getegid()))
	}
}
