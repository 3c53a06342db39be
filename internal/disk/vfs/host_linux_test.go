package vfs

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestBlocksAreCountedInFragments(t *testing.T) {
	t.Parallel()
	virtiofs := unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096}
	if got := blockSize(&virtiofs); got != 4096 {
		t.Errorf("a block has %d bytes, want 4096", got)
	}
}
