package vfs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// lock takes an open-file-description lock. It excludes other opens in this
// process, and conflicts with the POSIX lock that a Kafka broker holds.
func lock(fd uintptr) error {
	return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

// tryLockDirectory takes a shared lock and then looks for another, because an
// exclusive one needs a descriptor that is open for writing. Flock would not do:
// it cannot be tested without being taken, and flock(1) and systemd-tmpfiles take
// it on directories for their own ends.
func tryLockDirectory(fd uintptr) error {
	if err := unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}); err != nil {
		return err
	}
	shared, _, err := testLock(fd)
	if err == nil && shared {
		return unix.EAGAIN
	}
	return err
}

// testLock returns a pid only for a POSIX lock.
func testLock(fd uintptr) (locked bool, pid int, err error) {
	found := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(fd, unix.F_OFD_GETLK, &found)
	return found.Type != unix.F_UNLCK, int(found.Pid), err
}

func unlock(fd uintptr) error {
	return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
}

// reservesSpace leaves out copy-on-write file systems, where a store to an
// allocated page can still run out of space.
func reservesSpace(dir string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return false
	}
	return stat.Type == unix.EXT4_SUPER_MAGIC || stat.Type == unix.XFS_SUPER_MAGIC || stat.Type == unix.TMPFS_MAGIC
}

// blockSize is the unit of the counts of blocks. Bsize is only the best size for a
// transfer, which on virtiofs and NFS can be hundreds of times as much.
func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Frsize) } //nolint:unconvert // the types differ between systems

func (f *hostFile) Sync() error {
	return f.control("fdatasync", func(fd uintptr) error {
		return uninterrupted(func() error { return unix.Fdatasync(int(fd)) })
	})
}

func (f *hostFile) Allocate(off, n int64) error {
	return f.control("fallocate", func(fd uintptr) error {
		return uninterrupted(func() error { return unix.Fallocate(int(fd), 0, off, n) })
	})
}

func (m hostMapping) Populate(off, n int64) error {
	switch err := m.advise(off, n, unix.MADV_POPULATE_WRITE); {
	case errors.Is(err, unix.EINVAL): // before Linux 5.14
		return errors.ErrUnsupported
	case errors.Is(err, unix.EFAULT):
		return fmt.Errorf("%w (%w)", ErrFault, err)
	default:
		return err
	}
}

func (m hostMapping) PreferHuge() { _ = unix.Madvise(m, unix.MADV_HUGEPAGE) } // only a hint
