package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func TestBackupSurvivesACrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	sweep(t)
	for name, test := range map[string]func(*backupRig) error{
		"first":                       func(r *backupRig) error { return r.crashFirst(long()) },
		"first in an empty directory": func(r *backupRig) error { r.exists = true; return r.crashFirst(false) },
		"later":                       (*backupRig).crashLater,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newBackupRig(t, seeded.Rand(t))
			r.sparse = brief() // which is slow, and has little to find here
			r.must(test(r))
		})
	}
}

func TestBackupSurvivesAFailureOfEveryOperation(t *testing.T) {
	sweep(t)
	t.Parallel()
	r := newBackupRig(t, seeded.Rand(t))
	base, old := r.behind()
	for n, failed := 0, true; failed; n++ {
		if brief() {
			n += r.rng.IntN(20)
		}
		disk, fault := base.Kill(), []error{simfs.ErrIO, simfs.ErrNoSpace}[r.rng.IntN(2)]
		lasting, calls := r.rng.IntN(2) == 0, 0
		disk.Intercept(func(simfs.Call) error {
			if calls++; calls == n+1 || lasting && calls > n {
				return fault
			}
			return nil
		})
		root, unmount := disk.Mount()
		now, err := r.backUp(backupDir(root))
		unmount()
		allowed := []string{now}
		if failed = calls > n; err != nil {
			allowed = append(allowed, old)
		}
		if err != nil && !errors.Is(err, fault) || disk.Handles() > 0 {
			t.Fatalf("call %d failed with %v, Backup with %v, and %d files are open", n, fault, err, disk.Handles())
		}
		if err := r.judge(disk.PowerCut(r.rng.Uint64()), allowed...); err != nil {
			t.Fatalf("call %d failed with %v: %v", n, fault, err)
		}
	}
}

func TestBackupToAFullDiskLeavesTheLastOneUsable(t *testing.T) {
	sweep(t)
	t.Parallel()
	r := newBackupRig(t, seeded.Rand(t))
	base, old := r.behind()
	for free := int64(0); ; free += 1 + r.rng.Int64N(3000) {
		disk := base.Kill()
		var killed *simfs.Disk
		disk.SetFree(free)
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Write {
				killed = disk.Kill()
			}
			return nil
		})
		root, unmount := disk.Mount()
		_, err := r.backUp(backupDir(root))
		if unmount(); err == nil && free > 0 {
			return
		} else if !errors.Is(err, log.ErrFull) {
			t.Fatalf("with %d bytes free: %v", free, err)
		}
		killed.SetFree(0)
		for _, image := range []*simfs.Disk{disk.Kill(), killed} {
			root, unmount := image.Mount()
			got, err := r.shown(backupDir(root), false)
			if unmount(); err != nil || got != old {
				t.Fatalf("with %d bytes free: %v; it shows\n%s", free, err, got)
			}
		}
	}
}

func TestBackupIsNeverAheadOfItsSource(t *testing.T) {
	t.Parallel()
	r := newBackupRig(t, seeded.Rand(t))
	r.add("grows", 9)
	root, unmount := r.blank().Mount()
	defer unmount()
	want, err := r.backUp(backupDir(root))
	r.must(err)
	for range 10 {
		root, unmount := r.disk.PowerCut(r.rng.Uint64()).Mount()
		got, err := r.shown(root, false)
		if unmount(); err != nil || got != want {
			t.Fatalf("%v; the source has\n%s\nand the copy\n%s", err, got, want)
		}
	}
}

// Whoever has a copy open for reading sees what a writer does with it afterwards.
func TestAnInterruptedBackupIsSeenAsItIsOnceSettled(t *testing.T) {
	sweep(t)
	t.Parallel()
	r := newBackupRig(t, seeded.Rand(t))
	disk, _ := r.behind()
	var killed *simfs.Disk
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Create && strings.HasSuffix(call.Path, "furrow.json.staged") {
			killed = disk.Kill()
		}
		return nil
	})
	root, unmount := disk.Mount()
	defer unmount()
	_, err := r.backUp(backupDir(root))
	r.must(err)

	root, unmount = killed.Mount()
	defer unmount()
	var partitions []*log.Partition
	for _, readOnly := range []bool{true, false} {
		s, err := backupOpen(backupDir(root), readOnly)
		r.must(err)
		defer s.Close()
		topic, err := s.Topic("grows")
		r.must(err)
		partitions = append(partitions, topic.Partitions()[0])
	}
	at, err := partitions[1].Append(log.Record{Value: []byte("restored")})
	r.must(err)
	if rec, err := partitions[0].Get(at); err != nil || !bytes.Equal(rec.Value, []byte("restored")) {
		t.Fatalf("got %q, %v", rec.Value, err)
	}
}

func backupSyncSites(t *testing.T) (sites []site) {
	paths, err := filepath.Glob(filepath.Join("..", "..", "store", "backup", "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	files := token.NewFileSet()
	for _, path := range paths {
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok && strings.HasPrefix(calledName(call), "Sync") {
				sites = append(sites, site{file: "internal/store/backup/" + filepath.Base(path), line: files.Position(call.Lparen).Line})
			}
		}
	}
	return sites
}

func TestEverySyncOfABackupIsNeeded(t *testing.T) {
	t.Parallel()
	onlyWhenLong(t)
	sites := backupSyncSites(t)
	if len(sites) < 8 {
		t.Fatalf("found only %d syncs", len(sites))
	}
	for _, s := range sites {
		t.Run(fmt.Sprintf("%s:%d", s.file, s.line), func(t *testing.T) {
			t.Parallel()
			const maxTries = 200 // the hardest takes a few on average
			rng := seeded.Rand(t)
			for n := range maxTries {
				r := newBackupRig(t, rng)
				r.skip, r.sparse = s.isOnStack, true
				missed := r.crashFirst(false)
				if missed == nil {
					missed = r.crashLater()
				}
				if missed != nil {
					t.Logf("caught in try %d: %s", n+1, strings.SplitN(missed.Error(), "\n", 2)[0])
					return
				}
			}
			t.Fatal("it was never missed")
		})
	}
}
