package store

import (
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/store/catalog"
)

// catalogFile is the catalog in memory, and the only writer of furrow.json in an open
// store. It is not safe for concurrent use.
type catalogFile struct {
	catalog.Catalog
	path  string
	space *space.Space
	dirty bool // the file may not hold Catalog
}

// replaceFunc durably replaces a file: topicSet.replace, or Space.Replace for a change that
// must work on a full disk.
type replaceFunc func(path string, data []byte) error

// put durably adds or changes an entry.
func (f *catalogFile) put(entry catalog.Topic, replace replaceFunc) error {
	return f.save(f.With(entry), replace)
}

// stage changes an entry in memory, whether or not a later flush succeeds.
func (f *catalogFile) stage(entry catalog.Topic) { f.Catalog, f.dirty = f.With(entry), true }

// remove durably removes an entry, also on a full disk.
func (f *catalogFile) remove(name string) error { return f.save(f.Without(name), f.space.Replace) }

// flush makes the file hold the catalog, also on a full disk.
func (f *catalogFile) flush() error {
	if !f.dirty {
		return nil
	}
	return f.save(f.Catalog, f.space.Replace)
}

// save makes c the catalog. After a failure the file may hold either version.
func (f *catalogFile) save(c catalog.Catalog, replace replaceFunc) error {
	data, err := c.Marshal()
	if err == nil {
		err = replace(f.path, data)
	}
	f.dirty = err != nil
	if err == nil {
		f.Catalog = c
	}
	f.space.Refill()
	return err
}
