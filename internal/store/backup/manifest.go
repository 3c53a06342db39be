// Package backup keeps a copy of a store in a directory, and brings it up to date
// in such a way that the directory holds one whole backup at every moment.
//
// A run first records the sizes of the files that it may grow. Then it grows those,
// and stages all else that has changed under names that a store ignores. Replacing
// the record with the new manifest is the switch. Before it, [Recover] takes the
// directory back; after it, forward; and [View] shows the outcome without writing.
package backup

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

const (
	manifestName = "furrow.backup"
	pendingName  = "furrow.backup.pending" // while a run is unfinished
	stagedSuffix = recovery.StagedSuffix
	lockName     = ".lock"
	format       = 1
)

// manifest describes a backup, or a run that has none to show yet.
type manifest struct {
	Store      catalog.ID          `json:"store"`
	Complete   bool                `json:"complete"`
	Partitions map[string]contents `json:"partitions"` // by directory
}

// contents describes a partition's directory. Until the manifest is complete, it
// has only the files that may grow, with their sizes before that.
type contents struct {
	Topic       catalog.ID      `json:"topic,omitzero"`
	End         int64           `json:"end,omitempty"` // once a writable open has appended what it must
	Truncations int64           `json:"truncations,omitempty"`
	Files       map[string]file `json:"files"`
}

type file struct {
	Size   int64  `json:"size"`
	Staged bool   `json:"staged,omitempty"`
	Tag    string `json:"tag,omitempty"`    // see capture.File
	Source string `json:"source,omitempty"` // its Stamp
	Copy   string `json:"copy,omitempty"`   // the stamp of this file, as the run left it
}

type document struct {
	Format   int             `json:"format"`
	Checksum uint32          `json:"checksum"`
	Backup   json.RawMessage `json:"backup"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// directory is one that holds a backup, or is to.
type directory struct {
	fsys vfs.FS
	root string
}

func (d directory) path(names ...string) string {
	return filepath.Join(d.root, filepath.Join(names...))
}

func (d directory) savePending(m *manifest) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	data, err := json.Marshal(document{format, crc32.Checksum(body, castagnoli), body})
	if err != nil {
		return err
	}
	return vfs.Replace(d.fsys, d.path(pendingName), append(data, '\n'))
}

// load returns nil if the file is missing. An empty pending file is a run that has
// changed nothing.
func (d directory) load(name string) (*manifest, error) {
	data, err := vfs.ReadText(d.fsys, d.path(name))
	if err != nil {
		return nil, vfs.IgnoreMissing(err)
	}
	m := new(manifest)
	if len(data) == 0 && name == pendingName {
		return m, nil
	}
	var doc document
	err = json.Unmarshal(data, &doc)
	if doc.Format > format {
		return nil, fmt.Errorf("%w: %s is from a newer Furrow", logerr.ErrFormat, d.path(name))
	}
	if err != nil || crc32.Checksum(doc.Backup, castagnoli) != doc.Checksum || json.Unmarshal(doc.Backup, m) != nil {
		return nil, fmt.Errorf("%w: %s is garbled", logerr.ErrCorrupt, d.path(name))
	}
	return m, nil
}
