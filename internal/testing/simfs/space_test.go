package simfs

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
)

func TestEachKindFillsAndFreesInItsOwnWay(t *testing.T) {
	const capacity = 32 * usualBlockSize
	for _, kind := range Kinds {
		t.Run(string(kind), func(t *testing.T) {
			disk := NewSized(kind, capacity)
			dir, unmount := disk.Mount()
			defer unmount()
			expect := func(what string, err error, full bool) {
				t.Helper()
				if errors.Is(err, ErrNoSpace) != full || err != nil && !full {
					t.Fatalf("%s returns %v", what, err)
				}
			}
			expectUsed := func(when string, disk *Disk, want int64) {
				t.Helper()
				if got := disk.Used(); got != want {
					t.Fatalf("%s, %d bytes are used, want %d", when, got, want)
				}
			}
			f, err := disk.Open(filepath.Join(dir, "big"), vfs.Create)
			expect("creating", err, false)
			expect("making a hole", f.Truncate(2*capacity), false)
			expectUsed("with a hole", disk, 0)

			n, err := f.WriteAt(make([]byte, 2*capacity), 0)
			expect("filling", err, true)
			if n != capacity {
				t.Fatalf("%d bytes fit, want %d", n, capacity)
			}
			expect("syncing", f.Sync(), false)
			expectUsed("after a kill", disk.Kill(), capacity)
			expectUsed("after a power cut", disk.PowerCut(0), capacity)
			_, err = f.WriteAt([]byte{1}, 0)
			expect("overwriting", err, kind == Btrfs)
			_, err = disk.Open(filepath.Join(dir, "empty"), vfs.Create)
			expect("creating an empty file", err, kind == XFS)

			expect("truncating", f.Truncate(capacity-usualBlockSize), false)
			_, err = f.WriteAt([]byte{2}, 0)
			expect("overwriting with a block free", errors.Join(err, f.Sync()), false)
			expect("deleting", disk.Remove(filepath.Join(dir, "big")), false)
			expectUsed("while a deleted file is open", disk, capacity-usualBlockSize)
			expect("closing", f.Close(), false)
			expectUsed("once it is closed", disk, 0)
		})
	}
}
