//go:build unix

package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// What root creates in another user's directory is given to that user, who could
// otherwise no longer open the store. The owner is read from, and the entry made
// in, one open directory, and only what this process has just made is given away,
// so a link that the user plants gains nothing.

// ownersFile tells whose a store is when root owns its directory and lets others
// write there, as with a container's volume.
const ownersFile = "furrow.json"

// openFile is os.OpenFile, with the owner set on a file that it creates.
func openFile(name string, flags int, perm fs.FileMode) (*os.File, error) {
	if flags&os.O_CREATE == 0 {
		return os.OpenFile(name, flags, perm)
	}
	dir, err := openUsersDir(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	if dir == nil {
		return os.OpenFile(name, flags, perm)
	}
	defer dir.close()
	fd, err := dir.create(filepath.Base(name), flags, perm)
	if errors.Is(err, fs.ErrExist) && flags&os.O_EXCL == 0 {
		return os.OpenFile(name, flags&^os.O_CREATE, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// mkdir is os.Mkdir, with the owner set.
func mkdir(name string, perm fs.FileMode) error {
	dir, err := openUsersDir(filepath.Dir(name))
	if err != nil {
		return err
	}
	if dir == nil {
		return os.Mkdir(name, perm)
	}
	defer dir.close()
	if err := dir.mkdir(filepath.Base(name), perm); err != nil {
		return &fs.PathError{Op: "mkdir", Path: name, Err: err}
	}
	return nil
}

// narrow takes from a file the permissions that perm lacks.
func narrow(name string, perm fs.FileMode) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	excess := info.Mode().Perm() &^ perm
	if excess == 0 {
		return nil
	}
	return os.Chmod(name, info.Mode()&^excess)
}

// usersDir is an open directory whose new entries belong to a user other than root.
type usersDir struct{ fd, uid, gid int }

// openUsersDir returns nil unless this process is root and path is such a directory.
func openUsersDir(path string) (*usersDir, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err == nil && stat.Uid == 0 && !isShared(&stat) {
		return nil, nil
	}
	fd, err := openAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil // root has no powers here
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	err = unix.Fstat(fd, &stat)
	if err == nil && stat.Uid == 0 && isShared(&stat) {
		err = unix.Fstatat(fd, ownersFile, &stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	dir := &usersDir{fd, int(stat.Uid), int(stat.Gid)}
	if err != nil || dir.uid == 0 {
		dir.close()
		return nil, nil
	}
	return dir, nil
}

// isShared reports whether others than its owner may replace a directory's entries.
func isShared(dir *unix.Stat_t) bool {
	return dir.Mode&(unix.S_IWGRP|unix.S_IWOTH) != 0 && dir.Mode&unix.S_ISVTX == 0
}

func (d *usersDir) close() { _ = unix.Close(d.fd) } // nothing was written through it

// create fails with fs.ErrExist if the name is taken, even by a link.
func (d *usersDir) create(name string, flags int, perm fs.FileMode) (fd int, err error) {
	fd, err = openAt(d.fd, name, flags|unix.O_EXCL, perm)
	if err != nil {
		return -1, err
	}
	if err := d.give(fd); err != nil {
		_ = unix.Close(fd)
		_ = unix.Unlinkat(d.fd, name, 0) // the first error is the one that matters
		return -1, err
	}
	return fd, nil
}

func (d *usersDir) mkdir(name string, perm fs.FileMode) error {
	if err := uninterrupted(func() error { return unix.Mkdirat(d.fd, name, uint32(perm)) }); err != nil {
		return err
	}
	fd, err := openAt(d.fd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err == nil {
		err = d.give(fd)
		_ = unix.Close(fd)
	}
	if err != nil {
		_ = unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR) // the first error is the one that matters
	}
	return err
}

// give does nothing where root may not change owners, as on FAT, on NFS with
// root_squash, or in a user namespace that lacks the user.
func (d *usersDir) give(fd int) error {
	err := uninterrupted(func() error { return unix.Fchown(fd, d.uid, d.gid) })
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func openAt(dir int, name string, flags int, perm fs.FileMode) (fd int, err error) {
	err = uninterrupted(func() (err error) {
		fd, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, uint32(perm))
		return err
	})
	return fd, err
}
