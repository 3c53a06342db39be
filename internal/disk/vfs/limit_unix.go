//go:build unix

package vfs

import (
	"math"
	"syscall"
)

// MaxOpenFiles returns how many descriptors the process may have, or 0 if that is unknown.
func MaxOpenFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur, math.MaxInt32))
}
