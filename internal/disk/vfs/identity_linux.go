package vfs

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// Identify does not ask for the times of change. Once those have been looked at,
// Linux gives the next write a finer timestamp, at the cost of an inode update.
func (h host) Identify(name string) (FileID, int64, error) {
	var stat unix.Statx_t
	err := uninterrupted(func() error {
		return unix.Statx(unix.AT_FDCWD, name, 0, unix.STATX_INO|unix.STATX_SIZE|unix.STATX_BTIME, &stat)
	})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // before Linux 4.11, or under an old seccomp profile
		return h.identifyByStat(name)
	}
	if err != nil {
		return FileID{}, 0, &fs.PathError{Op: "statx", Path: name, Err: err}
	}
	id := FileID{Device: unix.Mkdev(stat.Dev_major, stat.Dev_minor), Inode: stat.Ino}
	if stat.Mask&unix.STATX_BTIME != 0 {
		id.Created = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
	}
	return id, int64(stat.Size), nil
}
