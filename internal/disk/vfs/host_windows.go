package vfs

import (
	"errors"
	"math"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

var fullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}

func (host) Stat(name string) (Info, error) {
	f, err := createFile(name, windows.FILE_READ_ATTRIBUTES, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS)
	if err != nil {
		return Info{}, err
	}
	defer CloseQuietly(f)
	return (&hostFile{File: f}).Info()
}

// Info asks Windows itself, since package os keeps a file's number private.
func (f *hostFile) Info() (Info, error) {
	var info windows.ByHandleFileInformation
	err := f.control("stat", func(fd uintptr) error { return windows.GetFileInformationByHandle(windows.Handle(fd), &info) })
	if err != nil {
		return Info{}, err
	}
	return Info{
		Size:    int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow),
		ModTime: time.Unix(0, info.LastWriteTime.Nanoseconds()),
		Inode:   uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow),
	}, nil
}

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

func openFile(name string, flags int, _ os.FileMode) (*os.File, error) {
	const readWrite = windows.GENERIC_READ | windows.GENERIC_WRITE
	switch {
	case flags&os.O_EXCL != 0:
		return createFile(name, readWrite, windows.CREATE_NEW, windows.FILE_FLAG_OPEN_REPARSE_POINT)
	case flags&os.O_CREATE != 0:
		return createFile(name, readWrite, windows.OPEN_ALWAYS, 0)
	case flags&os.O_RDWR != 0:
		return createFile(name, readWrite, windows.OPEN_EXISTING, 0)
	default:
		return createFile(name, windows.GENERIC_READ, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS)
	}
}

// createFile, unlike package os, lets others rename and delete the file while it is
// open. Otherwise any reader would stand in the writer's way.
func createFile(name string, access, disposition, flags uint32) (*os.File, error) {
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	var handle windows.Handle
	name16, err := windows.UTF16PtrFromString(name)
	if err == nil {
		err = patiently(isSharingViolation, func() (err error) {
			handle, err = windows.CreateFile(name16, access, share, nil, disposition, windows.FILE_ATTRIBUTE_NORMAL|flags, 0)
			return err
		})
	}
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(handle), name), nil
}

// openLockFile does not share deletion.
func openLockFile(name string, perm os.FileMode) (*os.File, error) {
	return os.OpenFile(name, openFlags[Create], perm)
}

func mkdir(name string, perm os.FileMode) error { return os.Mkdir(name, perm) }

// narrow does nothing, since access is a matter of the lists that a directory inherits.
func narrow(string, os.FileMode) error { return nil }

// lockDirectory has nothing to do, since the open lock file cannot be removed or replaced.
func lockDirectory(string) (*hostFile, error) { return nil, nil }

func directoryLocked(string) (bool, error) { return false, nil }

// lock waits for those who only test the lock, and not for one who holds it.
func lock(fd uintptr) error {
	onlyTested := func(err error) bool {
		if !isLocked(err) {
			return false
		}
		held, _, err := testLock(fd)
		return !held && err == nil
	}
	return patiently(onlyTested, func() error { return tryLock(fd, windows.LOCKFILE_EXCLUSIVE_LOCK) })
}

// testLock takes a shared lock for a moment. Trying to read would not do, since Wine
// lets anybody read a locked file.
func testLock(fd uintptr) (locked bool, pid int, err error) {
	switch err := tryLock(fd, 0); {
	case isLocked(err):
		return true, 0, nil
	case err != nil:
		return false, 0, err
	default:
		return false, 0, unlock(fd)
	}
}

func tryLock(fd uintptr, kind uint32) error {
	return windows.LockFileEx(windows.Handle(fd), kind|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, math.MaxUint32, math.MaxUint32, new(windows.Overlapped))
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
