package journal

import (
	"math/rand/v2"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// file is one of the journal's two files. It is not safe for concurrent use.
type file struct {
	config  *Config
	path    string
	handle  vfs.File // nil while it is not in use
	anchor  *tail.Anchor
	parent  vfs.Dir // open until the name has been synced
	isNamed bool    // it has been
	size    int64   // all of it has been written to at some time

	generation uint64
	used       int64     // by this generation
	members    []*Member // whose entries may not be on disk in their segments
}

// restart begins a new generation, in a file that has no members.
func (f *file) restart() { f.generation, f.used = rand.Uint64(), 0 }

// list adds members to the file's.
func (f *file) list(members []*Member) {
	for _, m := range members {
		if m.listedIn != f.generation {
			m.listedIn, f.members = f.generation, append(f.members, m)
		}
	}
}

// exists reports whether the file has been created.
func (f *file) exists() bool { return f.anchor != nil }

// write appends a block. After an error nothing more may be written.
func (f *file) write(b *block) error {
	if err := f.open(); err != nil {
		return err
	}
	// A sync succeeds on a deleted file too.
	if err := f.anchor.Check(f.size); err != nil {
		return err
	}
	data := b.finish(f.generation, f.used == 0)
	if err := space.WriteLog(f.handle, space.Append, data, f.used); err != nil {
		return err
	}
	f.used += int64(len(data))
	if f.used > f.size {
		f.size = f.used
		f.grow()
	}
	return nil
}

func (f *file) open() error {
	if f.handle != nil {
		return nil
	}
	mode := vfs.CreateNew
	if f.exists() {
		mode = vfs.Write
	}
	handle, err := f.config.FS.Open(f.path, mode)
	if err != nil {
		return err
	}
	f.handle = handle
	if !f.exists() {
		f.anchor, err = tail.NewAnchor(f.config.FS, f.path)
	}
	if err != nil || f.isNamed || f.parent != nil {
		return err
	}
	parent, err := f.config.FS.OpenDir(filepath.Dir(f.path))
	if err == nil {
		f.parent = parent
	}
	return err
}

// sync makes what was written durable, and the file's name.
func (f *file) sync() error {
	if err := f.handle.Sync(); err != nil || f.isNamed {
		return err
	}
	if err := f.parent.Sync(); err != nil {
		return err
	}
	vfs.CloseQuietly(f.parent)
	f.parent, f.isNamed = nil, true
	return nil
}

// zeros is one small page. A larger write would give the page cache a large folio, and
// Linux would count all of it as written by each block in it.
var zeros [4 << 10]byte

// grow writes zeros ahead. The first write to a block of a file changes its block map,
// which a sync must then store too, and that nearly doubles its time. The zeros make that
// change once for many syncs.
func (f *file) grow() {
	const page = int64(len(zeros))
	to := min(f.size+min(f.size, f.config.GrowBytes), f.config.MaxFileBytes)
	for f.size < to {
		n := min(to-f.size, page-f.size%page)
		if err := space.WriteLog(f.handle, space.Append, zeros[:n], f.size); err != nil {
			return // they are only for speed
		}
		f.size += n
	}
}

// closeDescriptors loses no error: what was written has been synced, or given up.
func (f *file) closeDescriptors() {
	if f.handle != nil {
		vfs.CloseQuietly(f.handle)
	}
	if f.parent != nil {
		vfs.CloseQuietly(f.parent)
	}
	f.handle, f.parent = nil, nil
}

// forget comes before the file is removed.
func (f *file) forget() {
	f.closeDescriptors()
	*f = file{config: f.config, path: f.path}
	f.restart()
}
