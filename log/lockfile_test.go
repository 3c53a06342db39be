//go:build unix

package log_test

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log"
)

func TestNoSecondWriterGetsInWithoutTheLockFile(t *testing.T) {
	t.Parallel()
	for name, mishap := range map[string]func(path string) error{
		"removed":  os.Remove,
		"replaced": func(path string) error { return vfs.Replace(vfs.Host, path, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, extra := t.TempDir(), t.TempDir()
			writer := openStore(t, dir, log.Options{Dirs: []string{extra}})
			other := openStore(t, t.TempDir(), log.Options{})
			lock := filepath.Join(dir, ".lock")
			check(t, mishap(lock))
			check(t, mishap(filepath.Join(extra, ".lock")))
			before := readTree(t, dir)

			wantErr(t, errOf(log.Open(dir, log.Options{})), log.ErrLocked)
			wantErr(t, errOf(log.Repair(t.Context(), dir, log.RepairOptions{})), log.ErrLocked)
			wantErr(t, errOf(other.Backup(t.Context(), dir, log.BackupOptions{})), log.ErrLocked)
			brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			wantErr(t, errOf(log.OpenWhenFree(brief, dir, log.Options{})), context.DeadlineExceeded)
			// A copy of the main directory refers to the same extra one.
			wantErr(t, errOf(log.Open(before.write(t), log.Options{})), log.ErrLocked)
			wantTree(t, dir, before)
			if locked, err := vfs.Host.Locked(lock); !locked || err != nil {
				t.Fatalf("Locked = %v, %v beside the writer", locked, err)
			}

			check(t, writer.Close())
			if locked, err := vfs.Host.Locked(lock); locked || err != nil {
				t.Fatalf("Locked = %v, %v after Close", locked, err)
			}
			openStore(t, dir, log.Options{})
		})
	}
}

func TestAHolderOfOnlyTheLockFileKeepsWritersOut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f, err := os.Create(filepath.Join(dir, ".lock"))
	check(t, err)
	check(t, syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
	wantErr(t, errOf(log.Open(dir, log.Options{})), log.ErrLocked)
	check(t, f.Close())
	openStore(t, dir, log.Options{})
}
