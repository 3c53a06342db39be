package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// ChangesName is the file, beside the catalog, with the changes since that was written.
// Each is a line: the catalog's revision, a checksum, and a [Change] in JSON.
const ChangesName = "furrow.changes"

// Change is a new entry for a topic, or the removal of one.
type Change struct {
	Put    *Topic `json:"put,omitempty"`
	Remove string `json:"remove,omitempty"`
}

// Apply makes a change, and returns the one that undoes it.
func (c *Catalog) Apply(change Change) (undo Change) {
	name := change.Remove
	if change.Put != nil {
		name = change.Put.Name
	}
	undo = Change{Remove: name}
	if old, listed := c.Find(name); listed {
		undo = Change{Put: &old}
	}
	c.Remove(name)
	if change.Put != nil {
		c.Put(*change.Put)
	}
	return undo
}

// linePrefix begins every change to that revision of a catalog.
func linePrefix(revision ID) []byte { return []byte(revision.String() + " ") }

func encodeLine(revision ID, body []byte) []byte {
	return fmt.Appendf(linePrefix(revision), "%08x %s\n", crc32.Checksum(body, castagnoli), body)
}

// decodeLine returns the change that data begins with and its length, unless it is not whole.
func decodeLine(revision ID, data []byte) (change Change, length int, ok bool) {
	line := data[:bytes.IndexByte(data, '\n')+1]
	fields := bytes.SplitN(bytes.TrimSuffix(line, []byte("\n")), []byte(" "), 3)
	if len(fields) < 3 || !bytes.Equal(line, encodeLine(revision, fields[2])) {
		return Change{}, 0, false
	}
	change, err := decodeStrictly[Change](fields[2])
	return change, len(line), err == nil
}

// replay applies all the changes in data that are to this revision and intact. A line
// is begun only once the one before it is on disk, so only the last may be torn, and
// the error for any other matches ErrCorrupt.
func (c *Catalog) replay(data []byte) (damage error) {
	if c.Revision == (ID{}) {
		return nil
	}
	for at := 0; at < len(data); {
		change, length, ok := decodeLine(c.Revision, data[at:])
		if ok && (change.Put == nil || errors.Join(change.Put.check(), c.checkPlaced(*change.Put)) == nil) {
			c.Apply(change)
			at += length
			continue
		}
		next := bytes.Index(data[at+1:], linePrefix(c.Revision))
		if damage == nil && (ok || next >= 0) {
			damage = &vfs.MalformedError{Reason: fmt.Sprintf("the change at byte %d is garbled", at)}
		}
		if next < 0 {
			break
		}
		at += 1 + next
	}
	return damage
}

// readChanges returns nothing if there is no such file.
func readChanges(fsys vfs.FS, root string) ([]byte, error) {
	// It never outgrows the catalog, which is written as a whole instead.
	plausible := func(r *io.SectionReader) (bool, error) {
		info, err := fsys.Stat(filepath.Join(root, FileName))
		return r.Size() <= 2*info.Size, err
	}
	data, err := vfs.ReadWhole(fsys, filepath.Join(root, ChangesName), plausible)
	return data, vfs.IgnoreMissing(err)
}

// ErrOutgrown says that a change is better stored by writing the whole catalog.
var ErrOutgrown = errors.New("the changes have outgrown the catalog")

// ChangeFile appends changes to one revision of a catalog. It must not be used again
// after an error, and is not safe for concurrent use.
type ChangeFile struct {
	FS       vfs.FS
	Root     string
	Revision ID
	MaxBytes int64 // the size of that revision

	end int64 // of the last line
}

// Append durably stores a change. After an error other than [ErrOutgrown], it may or may not be stored.
func (f *ChangeFile) Append(change Change) error {
	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	line, mode := encodeLine(f.Revision, body), vfs.Write
	end := f.end + int64(len(line))
	if end > f.MaxBytes {
		return ErrOutgrown
	}
	if f.end == 0 {
		mode = vfs.CreateNew
	}
	err = vfs.With(f.FS, filepath.Join(f.Root, ChangesName), mode, func(file vfs.File) error {
		if _, err := file.WriteAt(line, f.end); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		// Beginning the next line keeps later damage to this one from passing for a torn write.
		_, _ = file.WriteAt(linePrefix(f.Revision), end) // the change is stored without it
		return nil
	})
	if err == nil && f.end == 0 {
		err = vfs.SyncDir(f.FS, f.Root)
	}
	f.end = end
	return err
}

// SyncChanges makes the changes durable that a writer may have died before syncing.
func SyncChanges(fsys vfs.FS, root string) error {
	err := vfs.With(fsys, filepath.Join(root, ChangesName), vfs.Write, func(f vfs.File) error { return f.Sync() })
	return vfs.IgnoreMissing(err)
}
