package journal

import (
	"fmt"
	"math"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// Names are those of the journal's files, in each of a store's directories.
var Names = [2]string{"furrow.journal.0", "furrow.journal.1"}

// Contents is what journals hold, by partition. Entries that cover the same place have the
// same bytes, so their order does not matter.
type Contents map[sidefile.Identity][]Entry

// Read returns what the journals in some directories hold.
func Read(fsys vfs.FS, dirs []string) (Contents, error) {
	contents := Contents{}
	for _, dir := range dirs {
		for _, name := range Names {
			path := filepath.Join(dir, name)
			data, err := vfs.ReadFile(fsys, path, math.MaxInt32)
			if vfs.IgnoreMissing(err) != nil {
				return nil, err
			}
			if err := parse(data, contents.add); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return contents, nil
}

// add joins entries that follow on.
func (c Contents) add(id sidefile.Identity, e Entry) {
	entries := c[id]
	if n := len(entries); n > 0 && entries[n-1].end() == e.start() {
		entries[n-1].Bytes = append(entries[n-1].Bytes, e.Bytes...)
		return
	}
	c[id] = append(entries, e)
}

// Remove durably removes the journal in dir, if there is one. All that it holds must be
// on disk in the segments.
func Remove(fsys vfs.FS, dir string) error {
	removed := false
	for _, name := range Names {
		path := filepath.Join(dir, name)
		there, err := vfs.Exists(fsys, path)
		if there {
			err = fsys.Remove(path)
		}
		if err != nil {
			return err
		}
		removed = removed || there
	}
	if !removed {
		return nil
	}
	return vfs.SyncDir(fsys, dir)
}
