package catalog

import (
	"bytes"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// Stamp tells whether a stored catalog has changed, at the same cost however large it is.
// The zero value is like no other.
type Stamp struct {
	head               string // of the file, with its revision
	dir, file, changes fileStamp
}

type fileStamp struct{ size, modified int64 }

// StampOf returns the zero Stamp where there is no telling, as for a catalog without a revision.
func StampOf(fsys vfs.FS, root string) (s Stamp) {
	const headBytes = 256
	// The revision is read last, so it shows a fold that has taken the changes away.
	for name, stamp := range map[string]*fileStamp{".": &s.dir, FileName: &s.file, ChangesName: &s.changes} {
		info, err := fsys.Stat(filepath.Join(root, name))
		if vfs.IgnoreMissing(err) != nil {
			return Stamp{}
		}
		*stamp = fileStamp{info.Size, info.ModTime.UnixNano()}
	}
	head, err := vfs.ReadFile(fsys, filepath.Join(root, FileName), headBytes)
	if err != nil || !bytes.Contains(head, []byte(`"revision":`)) {
		return Stamp{}
	}
	s.head = string(head)
	return s
}

// Matches reports whether nothing has changed between two stamps.
func (s Stamp) Matches(other Stamp) bool { return s != Stamp{} && s == other }
