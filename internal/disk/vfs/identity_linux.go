package vfs

import (
	"errors"
	"io/fs"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Identify does not ask for the times of change. Once those have been looked at,
// Linux gives the next write a finer timestamp, at the cost of an inode update.
func (h host) Identify(name string) (FileID, int64, error) {
	var stat unix.Statx_t
	err := uninterrupted(func() error { return statx(name, unix.STATX_INO|unix.STATX_SIZE|unix.STATX_BTIME, &stat) })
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

// statx is unix.Statx with the name on the stack, so that a durable append allocates nothing.
func statx(name string, mask uintptr, stat *unix.Statx_t) error {
	if strings.IndexByte(name, 0) >= 0 {
		return unix.EINVAL
	}
	path := append(append(make([]byte, 0, 256), name...), 0)
	cwd := unix.AT_FDCWD
	_, _, errno := unix.Syscall6(unix.SYS_STATX, uintptr(cwd), uintptr(unsafe.Pointer(&path[0])), 0, mask, uintptr(unsafe.Pointer(stat)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
