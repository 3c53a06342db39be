package store

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// catalogFile is the catalog in memory, and the only writer of furrow.json and furrow.changes
// in an open store. It is not safe for concurrent use.
type catalogFile struct {
	catalog.Catalog
	dir   string
	space *space.Space

	changes    catalog.ChangeFile // to the revision that was last saved
	hasChanges bool               // their file may exist
	dirty      bool               // the files may not hold Catalog
	lacksEpoch bool               // they are dirty, but hold its topics
}

// replaceFunc durably replaces a file: topicSet.replace, or Space.Replace for a change that
// must work on a full disk.
type replaceFunc func(path string, data []byte) error

// put durably adds or changes an entry.
func (f *catalogFile) put(entry catalog.Topic, replace replaceFunc) error {
	return f.record(catalog.Change{Put: &entry}, replace)
}

// remove durably removes an entry, also on a full disk.
func (f *catalogFile) remove(name string) error {
	return f.record(catalog.Change{Remove: name}, f.space.Replace)
}

// record durably makes a change. After a failure the files may or may not hold it.
func (f *catalogFile) record(change catalog.Change, replace replaceFunc) error {
	f.lacksEpoch = false
	undo := f.Apply(change)
	err := f.store(change, replace)
	if err != nil {
		f.Apply(undo)
	}
	return err
}

// store appends a change that has been applied, or else saves the whole catalog. That
// happens only after as many bytes of changes, a failure, or when the disk is full.
func (f *catalogFile) store(change catalog.Change, replace replaceFunc) error {
	if f.dirty {
		return f.save(replace)
	}
	f.hasChanges = true
	err := f.changes.Append(change)
	if errors.Is(err, catalog.ErrOutgrown) || errors.Is(err, logerr.ErrFull) || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return f.save(replace)
	}
	f.dirty = err != nil
	f.space.Refill()
	return err
}

// topicsInDoubt reports whether the files may hold other topics or settings than Catalog.
func (f *catalogFile) topicsInDoubt() bool { return f.dirty && !f.lacksEpoch }

// flush makes the files hold the catalog, also on a full disk.
func (f *catalogFile) flush() error {
	if !f.dirty {
		return nil
	}
	return f.save(f.space.Replace)
}

// fold leaves furrow.json alone with the catalog, also on a full disk.
func (f *catalogFile) fold() error {
	if !f.hasChanges {
		return nil
	}
	return f.save(f.space.Replace)
}

// save writes the whole catalog as a new revision, to which no earlier change applies.
// After a failure the files may hold either version.
func (f *catalogFile) save(replace replaceFunc) error {
	defer f.space.Refill()
	f.Revision, f.dirty = catalog.NewID(), true
	data, err := f.Marshal()
	if err != nil {
		return err
	}
	if err := replace(filepath.Join(f.dir, catalog.FileName), data); err != nil {
		return err
	}
	f.changes = catalog.ChangeFile{FS: f.space, Root: f.dir, Revision: f.Revision, MaxBytes: int64(len(data))}
	f.dirty = false
	if f.hasChanges {
		// If it stays, it does no harm, and the next change saves the whole again.
		f.hasChanges = vfs.IgnoreMissing(f.space.Remove(filepath.Join(f.dir, catalog.ChangesName))) != nil
	}
	return nil
}
