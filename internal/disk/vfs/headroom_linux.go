package vfs

import "golang.org/x/sys/unix"

func headroom(dir string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return 0
	}
	size := int64(stat.Blocks) * blockSize(&stat)
	switch {
	case size < 8<<20:
		return 0
	case stat.Type == unix.EXT4_SUPER_MAGIC || stat.Type == unix.TMPFS_MAGIC:
		return min(size/128, 384<<10)
	default:
		return min(size/16, 4<<20)
	}
}
