package catalog

import (
	"bytes"
	"encoding/json"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// MarkerName is the file that says whose a directory is. A store with only one
// directory has none.
const MarkerName = "furrow.disk"

type marker struct {
	Store ID `json:"store"`
	Disk  ID `json:"disk,omitzero"`

	// Others, in the main directory, is a second list of the extra ones. Without
	// it, the loss of the catalog would leave their partitions out unnoticed.
	Others []Disk `json:"others,omitempty"`
}

func readMarkerBytes(fsys vfs.FS, dir string) ([]byte, error) {
	data, err := vfs.ReadText(fsys, filepath.Join(dir, MarkerName))
	return data, vfs.IgnoreWrongKind(vfs.IgnoreMissing(err))
}

// readMarker takes a garbled marker for none.
func readMarker(fsys vfs.FS, dir string) (m marker, found bool, err error) {
	data, err := readMarkerBytes(fsys, dir)
	if err == nil && json.Unmarshal(data, &m) == nil {
		return m, true, nil
	}
	return marker{}, false, err
}

func (m marker) marshal() ([]byte, error) {
	data, err := json.Marshal(m)
	return append(data, '\n'), err
}

// Mark durably makes an extra directory the store's. The catalog must be saved
// first, or a crash could leave the directory to a store id that nobody has.
func (c Catalog) Mark(fsys vfs.FS, d Disk) error {
	data, err := marker{Store: c.Store, Disk: d.ID}.marshal()
	if err != nil {
		return err
	}
	return vfs.Replace(fsys, filepath.Join(d.Path, MarkerName), data)
}

// MarkMain lists the extra directories in the main one's marker, unless it does
// already. They must be marked, and in the saved catalog.
func (c Catalog) MarkMain(fsys vfs.FS, root string, extra []Disk) error {
	data, err := marker{Store: c.Store, Others: extra}.marshal()
	if err != nil {
		return err
	}
	if stored, err := readMarkerBytes(fsys, root); err == nil && bytes.Equal(stored, data) {
		return nil
	}
	return vfs.Replace(fsys, filepath.Join(root, MarkerName), data)
}
