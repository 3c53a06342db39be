package tail

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// Anchor remembers which file a path led to. Writes and syncs through a descriptor
// go on succeeding after the file has been deleted, although nobody can read them
// again, so only the path can tell.
//
// An Anchor holds nothing open, and so outlasts any [Writer] of the file. It is
// safe for concurrent use.
type Anchor struct {
	fsys vfs.FS
	path string
	id   vfs.FileID
}

// NewAnchor returns an anchor on the file or directory that is at path now.
func NewAnchor(fsys vfs.FS, path string) (*Anchor, error) {
	id, _, err := fsys.Identify(path)
	if err != nil {
		return nil, err
	}
	return &Anchor{fsys: fsys, path: path, id: id}, nil
}

// Check returns [ErrBroken] unless the path still leads to the same file, with
// at least the bytes written to it. It takes one system call, and does not slow down
// the next write.
func (a *Anchor) Check(written int64) error {
	id, size, err := a.fsys.Identify(a.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %s, or a directory above it, was deleted or moved by someone else", ErrBroken, a.path)
	case err != nil:
		return fmt.Errorf("%w: it cannot be reached any more: %w", ErrBroken, err)
	case id != a.id:
		return fmt.Errorf("%w: %s, or a directory above it, was replaced by someone else", ErrBroken, a.path)
	case size < written:
		return fmt.Errorf("%w: %s was shortened from %d to %d bytes by someone else", ErrBroken, a.path, written, size)
	}
	return nil
}
