package vfs

import (
	"path/filepath"
	"sync"
)

var mounts sync.Map // directory to FS

// Mount makes [For] return fsys for dir and all below it, until the returned
// function is called. It lets a test run the public API on a simulated disk.
func Mount(dir string, fsys FS) (unmount func()) {
	dir = filepath.Clean(dir)
	mounts.Store(dir, fsys)
	return func() { mounts.Delete(dir) }
}

// For returns the file system that holds dir: the host's, unless a test has
// mounted another.
func For(dir string) FS {
	for dir = filepath.Clean(dir); ; dir = filepath.Dir(dir) {
		if fsys, ok := mounts.Load(dir); ok {
			return fsys.(FS)
		}
		if dir == filepath.Dir(dir) {
			return Host
		}
	}
}
