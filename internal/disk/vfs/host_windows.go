package vfs

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

var fullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}

func inode(os.FileInfo) uint64 { return 0 }

func (host) Free(dir string) (int64, error) {
	var free uint64
	dir16, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(dir16, &free, nil, nil)
	}
	if err != nil {
		return 0, &os.PathError{Op: "GetDiskFreeSpaceEx", Path: dir, Err: err}
	}
	return int64(free), nil
}

// rename writes through, since no directory sync can make it durable later.
func rename(from, to string) error {
	from16, fromErr := windows.UTF16PtrFromString(from)
	to16, toErr := windows.UTF16PtrFromString(to)
	err := errors.Join(fromErr, toErr)
	if err == nil {
		err = windows.MoveFileEx(from16, to16, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// Sync has nothing to call. NTFS journals names in order, and flushing a
// file commits the journal up to that file's creation.
func (hostDir) Sync() error { return nil }

func openFile(name string, flags int, perm os.FileMode) (*os.File, error) {
	return os.OpenFile(name, flags, perm)
}

func mkdir(name string, perm os.FileMode) error { return os.Mkdir(name, perm) }

// narrow does nothing, since access is a matter of the lists that a directory inherits.
func narrow(string, os.FileMode) error { return nil }

// lockDirectory has nothing to do, since an open file cannot be removed or replaced.
func lockDirectory(string) (*hostFile, error) { return nil, nil }

func directoryLocked(string) (bool, error) { return false, nil }

func lock(fd uintptr) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	return windows.LockFileEx(windows.Handle(fd), flags, 0, math.MaxUint32, math.MaxUint32, new(windows.Overlapped))
}

// testLock tries to read, which a lock forbids.
func testLock(fd uintptr) (locked bool, pid int, err error) {
	var n uint32
	err = windows.ReadFile(windows.Handle(fd), make([]byte, 1), &n, nil)
	if isLocked(err) {
		return true, 0, nil
	}
	return false, 0, err
}

func unlock(fd uintptr) error {
	return windows.UnlockFileEx(windows.Handle(fd), 0, math.MaxUint32, math.MaxUint32, new(windows.Overlapped))
}

func isLocked(err error) bool { return errors.Is(err, windows.ERROR_LOCK_VIOLATION) }

// Map is not offered, because Windows cannot shorten, rename or delete a
// mapped file.
func (*hostFile) Map(_, _ int64) (Mapping, error) { return nil, errors.ErrUnsupported }

// MaxOpenFiles returns how many handles the process may have.
func MaxOpenFiles() int { return 1 << 24 }
