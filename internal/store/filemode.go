package store

import (
	"log/slog"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
)

// storedMode returns the FileMode that the store in dir has been given. It looks before the
// store is locked, since the lock is a file too. Where the catalog is damaged or gone, the
// lock file tells, so that a repair exposes nothing.
func storedMode(dir string) vfs.Perm {
	if vfs.For(dir) != vfs.Host {
		return 0
	}
	c, found, err := catalog.Load(vfs.Host, dir)
	if err != nil || !found {
		return vfs.PrivatePerm(filepath.Join(dir, lockName))
	}
	return c.FileMode
}

// restrict closes a directory that may be older than the mode, and with it the files inside.
// A failure is only logged, since the directory may be a volume that another user owns.
func restrict(logger *slog.Logger, dir string, mode vfs.Perm) {
	if err := mode.Restrict(dir); err != nil {
		logger.Warn("cannot apply FileMode to the directory, so older files in it stay as open as they were", "dir", dir, "error", err)
	}
}
