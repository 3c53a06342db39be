//go:build unix && !linux

package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// lock uses flock, because a POSIX lock does not exclude its own process. On
// macOS and the BSDs it also conflicts with a Kafka broker's POSIX lock.
func lock(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_EX|unix.LOCK_NB) }

func tryLockDirectory(fd uintptr) error { return lock(fd) }

// testLock returns a pid only for a POSIX lock.
func testLock(fd uintptr) (locked bool, pid int, err error) {
	found := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(fd, unix.F_GETLK, &found)
	return found.Type != unix.F_UNLCK, int(found.Pid), err
}

func unlock(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_UN) }

func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

func (hostMapping) Populate(_, _ int64) error { return errors.ErrUnsupported }

func (hostMapping) PreferHuge() {}
