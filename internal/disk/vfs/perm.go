package vfs

import (
	"cmp"
	"io/fs"
	"os"
)

// Perm is the permissions of new files, before the umask. Zero stands for 0666. Only the
// host's file system has permissions.
type Perm fs.FileMode

// Valid reports whether p is zero, or permissions alone that let the owner read and write.
func (p Perm) Valid() bool { return p == 0 || p&^0o777 == 0 && p&0o600 == 0o600 }

func (p Perm) file() fs.FileMode { return fs.FileMode(cmp.Or(p, 0o666)) & 0o666 }

// dir lets those search a directory who may read the files.
func (p Perm) dir() fs.FileMode { return p.file() | p.file()&0o444>>2 }

// For is like the function [For], but what is created gets these permissions.
func (p Perm) For(dir string) FS {
	if fsys := For(dir); fsys != Host {
		return fsys
	}
	return host{p}
}

// Restrict takes from a directory the permissions that a new one would not get.
func (p Perm) Restrict(dir string) error {
	if p == 0 || For(dir) != Host {
		return nil
	}
	return narrow(dir, p.dir())
}

// PrivatePerm returns the permissions of one of the host's files if they shut
// other users out, and otherwise zero.
func PrivatePerm(name string) Perm {
	info, err := os.Stat(name)
	if err != nil || info.Mode()&0o007 != 0 {
		return 0
	}
	return Perm(info.Mode().Perm() | 0o600)
}
