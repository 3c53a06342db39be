package vfs_test

import (
	"errors"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const name, before, after = "/file", "the old contents", "the new"

func newDisk(t *testing.T) *simfs.Disk {
	t.Helper()
	disk := simfs.New(simfs.Traits{}, 0)
	check(t, vfs.Replace(disk, name, []byte(before)))
	return disk
}

func contents(disk *simfs.Disk) string { return string(disk.Files("/")["file"]) }

func TestReplaceLeavesTheOldOrTheNewAfterAPowerCut(t *testing.T) {
	t.Parallel()
	disk, rng := newDisk(t), seeded.Rand(t)
	check(t, vfs.Replace(disk, name+vfs.ScratchSuffix, []byte("what an earlier crash left, and longer")))
	disk.Intercept(func(call simfs.Call) error {
		for range 50 {
			if got := contents(disk.PowerCut(rng.Uint64())); got != before && got != after {
				t.Fatalf("a power cut before %v leaves %q", call, got)
			}
		}
		return nil
	})
	check(t, vfs.Replace(disk, name, []byte(after)))
	for range 50 {
		if got := contents(disk.PowerCut(rng.Uint64())); got != after {
			t.Fatalf("a power cut afterwards leaves %q", got)
		}
	}
}

func TestAFailedReplaceLeavesOneWholeFile(t *testing.T) {
	t.Parallel()
	for op, want := range map[simfs.Op]string{
		simfs.Create: before, simfs.Write: before, simfs.Sync: before, simfs.Rename: before, simfs.SyncDir: after,
	} {
		disk := newDisk(t)
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == op {
				return simfs.ErrIO
			}
			return nil
		})
		err := vfs.Replace(disk, name, []byte(after))
		if !errors.Is(err, simfs.ErrIO) || contents(disk) != want || len(disk.Files("/")) != 1 || disk.Handles() != 0 {
			t.Errorf("%s fails: got %v, with the files %q and %d open", op, err, disk.Files("/"), disk.Handles())
		}
	}
}

func TestCheckedRefusesOnlyChanges(t *testing.T) {
	t.Parallel()
	disk, refusal := newDisk(t), errors.New("refused")
	fsys, changes := vfs.Checked(disk, func(string) error { return refusal }), disk.Changes()
	open := func(mode vfs.Mode) error { return vfs.With(fsys, name, mode, func(vfs.File) error { return nil }) }
	check(t, open(vfs.Read))
	for call, err := range map[string]error{
		"write": open(vfs.Write), "create": open(vfs.Create), "create new": open(vfs.CreateNew),
		"mkdir": fsys.Mkdir("/dir"), "rename": fsys.Rename(name, "/other"), "remove": fsys.Remove(name),
	} {
		if !errors.Is(err, refusal) {
			t.Errorf("%s: got %v", call, err)
		}
	}
	if disk.Changes() != changes {
		t.Error("a call reached the disk")
	}
}
