//go:build unix

package vfs

import (
	"errors"
	"io/fs"
	"math"
	"math/bits"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

var fullErrors = []error{unix.ENOSPC, unix.EDQUOT}

func (host) Stat(name string) (Info, error) { return infoOf(os.Stat(name)) }

func (f *hostFile) Info() (Info, error) { return infoOf(f.Stat()) }

func infoOf(info fs.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	return Info{Size: info.Size(), ModTime: info.ModTime(), Inode: info.Sys().(*syscall.Stat_t).Ino}, nil
}

func (host) Free(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(stat.Bavail) * blockSize(&stat), nil
}

func rename(from, to string) error { return os.Rename(from, to) }

func remove(name string) error { return os.Remove(name) }

func readDir(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }

func openLockFile(name string, perm fs.FileMode) (*os.File, error) {
	return openFile(name, openFlags[Create], perm)
}

func (d hostDir) Sync() error {
	if err := d.File.Sync(); !errors.Is(err, unix.EINVAL) { // EINVAL: this file system has no such call
		return classify(err)
	}
	return nil
}

func isLocked(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) }

// Map is for 64-bit systems only: elsewhere address space is too scarce to
// spend on files.
func (f *hostFile) Map(off, n int64) (Mapping, error) {
	if bits.UintSize < 64 || n > math.MaxInt32 {
		return nil, errors.ErrUnsupported
	}
	access := unix.PROT_READ
	if f.writable {
		access |= unix.PROT_WRITE
	}
	var m hostMapping
	err := f.control("mmap", func(fd uintptr) (err error) {
		m, err = unix.Mmap(int(fd), off, int(n), access, unix.MAP_SHARED)
		return err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

type hostMapping []byte

func (m hostMapping) Bytes() []byte { return m }

func (m hostMapping) Release(off, n int64) error { return m.advise(off, n, unix.MADV_DONTNEED) }

func (m hostMapping) Close() error { return unix.Munmap(m) }

func (m hostMapping) advise(off, n int64, advice int) error {
	pages := m[off&^int64(os.Getpagesize()-1) : off+n]
	return os.NewSyscallError("madvise", uninterrupted(func() error { return unix.Madvise(pages, advice) }))
}

// uninterrupted repeats a system call that a signal interrupted.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
