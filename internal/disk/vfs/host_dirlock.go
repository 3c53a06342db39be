//go:build unix

package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lockDirectory returns dir, open and locked, or nil if its file system refuses
// to lock a directory. On NFS the lock excludes only this machine's processes.
func lockDirectory(dir string) (*hostFile, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	directory := &hostFile{File: f}
	err = directory.control("lock", tryLockDirectory)
	if err == nil {
		return directory, nil
	}
	_ = directory.unlockAndClose() // there may be no lock to undo
	if errors.Is(err, unix.EAGAIN) {
		return nil, directoryHeld(dir)
	}
	return nil, nil
}

// directoryLocked reports whether anybody holds the lock of [lockDirectory].
func directoryLocked(dir string) (bool, error) {
	f, err := os.Open(dir)
	if err != nil {
		return false, IgnoreMissing(err)
	}
	defer CloseQuietly(f)
	locked, err := (&hostFile{File: f}).locked()
	return locked && err == nil, nil // where it cannot be tested, it cannot be taken
}
