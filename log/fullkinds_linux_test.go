package log_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/furrow/furrow/log"
)

// mountKind mounts a new file system of that kind, with about free bytes left.
func mountKind(t *testing.T, kind string, free int64) string {
	t.Helper()
	args := []string{"-t", "tmpfs", "-o", "size=32m,huge=never", "tmpfs"}
	if kind != "tmpfs" {
		image := filepath.Join(t.TempDir(), "image")
		check(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 320<<20))) // the least that XFS takes
		if out, err := exec.Command("mkfs."+kind, "-q", image).CombinedOutput(); err != nil {
			cannotMount(t, "no mkfs.%s here: %v: %s", kind, err, out)
		}
		args = []string{"-o", "loop", image}
	}
	dir, _ := mountOwn(t, args...)
	var stat unix.Statfs_t
	check(t, unix.Statfs(dir, &stat))
	check(t, takeSpace(filepath.Join(dir, "ballast"), int64(stat.Bavail)*int64(stat.Frsize)-free)) //nolint:unconvert // for 32 bits
	return dir
}

func takeSpace(path string, bytes int64) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(f.Fd()), 0, 0, bytes), f.Close())
}

// appendUntilRefused returns the end.
func appendUntilRefused(t *testing.T, p *log.Partition) int64 {
	t.Helper()
	for _, size := range []int{200_000, 5000, 100} {
		var err error
		for err == nil {
			_, err = p.Append(log.Record{Value: make([]byte, size)})
		}
		wantErr(t, err, log.ErrFull)
		time.Sleep(2 * time.Second) // for what upkeep takes and gives back
	}
	return must(p.Append())
}

func TestEveryKindOfFullDiskIsEmptied(t *testing.T) {
	for _, kind := range []string{"ext4", "xfs", "btrfs", "tmpfs"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(mountKind(t, kind, 12<<20), "store")
			synctest.Test(t, func(t *testing.T) {
				s, p := create(t, dir, log.Config{RetainUntilConsumed: true})
				for name, empty := range map[string]func(end int64) error{
					"TruncateBefore": func(end int64) error { return p.TruncateBefore(end) },
					"Reset":          func(end int64) error { return p.Reset(end) },
					"a group": func(end int64) error {
						// The commits come to more than any reserve holds.
						claim := must(must(s.Group("g")).Claim(p))[0]
						defer claim.Release()
						retries := make([]log.RetryState, 3000)
						for attempt := range 200 {
							for i := range retries {
								retries[i] = log.RetryState{Offset: end - 1 - int64(i), Attempts: attempt, Due: time.Now()}
							}
							if err := claim.Commit(log.Progress{Retries: retries}); err != nil {
								return err
							}
						}
						return claim.Commit(log.Progress{Offset: end})
					},
				} {
					must(p.Append(make([]log.Record, 3000)...))
					end := appendUntilRefused(t, p)
					check(t, s.Close())
					s, p = create(t, dir, log.Config{RetainUntilConsumed: true})
					if err := empty(end); err != nil {
						t.Fatalf("%s: %v", name, err)
					}
					time.Sleep(3 * time.Second)
					if _, err := p.Append(log.Record{Value: make([]byte, 1<<20)}); err != nil {
						t.Fatalf("after %s: %v", name, err)
					}
				}
			})
		})
	}
}

func TestAFullXFSRefusesMappedAppendsToBlocksThatACopyShares(t *testing.T) {
	t.Parallel()
	dir := mountKind(t, "xfs", 24<<20)
	synctest.Test(t, func(t *testing.T) {
		s, p := create(t, filepath.Join(dir, "store"), log.Config{Sync: log.SyncManual})
		small := log.Record{Value: make([]byte, 200)}
		for range 20_000 {
			must(p.Append(small))
		}
		must(s.Backup(t.Context(), filepath.Join(dir, "backup"), log.BackupOptions{}))
		check(t, exec.Command("cp", "-r", "--reflink", filepath.Join(dir, "store"), filepath.Join(dir, "copy")).Run())
		for n, size := 0, int64(4<<20); size >= 4<<10; n++ {
			if takeSpace(filepath.Join(dir, fmt.Sprint("filler", n)), size) != nil {
				size /= 4
			}
		}
		var err error
		for err == nil {
			_, err = p.Append(small)
		}
		if !errors.Is(err, log.ErrFull) || errors.Is(err, log.ErrFailed) {
			t.Fatal(err)
		}
		check(t, os.Truncate(filepath.Join(dir, "ballast"), 0))
		time.Sleep(2 * time.Second)
		last := must(p.Append(small))
		if got := len(must(drain(p.Records(log.Oldest)))); int64(got) != last+1 {
			t.Fatalf("%d records are there, of %d", got, last+1)
		}
	})
}
