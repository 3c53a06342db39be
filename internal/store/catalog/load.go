package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// Load reads the catalog in a store's root with its changes, and reports whether there is one.
func Load(fsys vfs.FS, root string) (Catalog, bool, error) {
	s, err := load(fsys, root)
	if err != nil {
		return Catalog{}, false, err
	}
	return s.Catalog, s.found, s.damage
}

// stored is what a store's root says of its catalog.
type stored struct {
	Catalog
	found  bool
	damage error // to the changes, of which the intact ones have been applied
}

func load(fsys vfs.FS, root string) (stored, error) {
	// The changes come first. If a live writer folds them in meanwhile, the catalog has them.
	changes, err := readChanges(fsys, root)
	if vfs.IgnoreWrongKind(err) != nil {
		return stored{}, err
	}
	s := stored{found: true, damage: err}
	path := filepath.Join(root, FileName)
	data, err := vfs.ReadText(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored{}, nil
	}
	if err != nil {
		return stored{}, err
	}
	s.Catalog, err = Parse(data)
	if err != nil {
		return stored{}, fmt.Errorf("%s: %w", path, err)
	}
	if err := s.replay(changes); err != nil {
		s.damage = fmt.Errorf("%s: %w", filepath.Join(root, ChangesName), err)
	}
	return s, nil
}

// Save durably replaces the catalog in a store's root with a new revision, and removes
// the changes to the last.
func (c Catalog) Save(fsys vfs.FS, root string) error {
	c.Revision = NewID()
	data, err := c.Marshal()
	if err != nil {
		return err
	}
	if err := vfs.Replace(fsys, filepath.Join(root, FileName), data); err != nil {
		return err
	}
	return vfs.IgnoreMissing(fsys.Remove(filepath.Join(root, ChangesName)))
}
