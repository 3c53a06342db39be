package backup

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// View returns a file system, for reading, that shows dir as [Recover] would leave
// it. That is fsys itself unless a run was interrupted there.
func View(fsys vfs.FS, dir string) (vfs.FS, error) {
	d := directory{fsys, dir}
	info, err := fsys.Stat(d.path(pendingName))
	if err != nil {
		return fsys, vfs.IgnoreMissing(err)
	}
	m, err := d.interrupted()
	if m == nil {
		return fsys, err
	}
	v := &view{FS: fsys, dir: d, stamp: info.Stamp(), complete: m.Complete, dirs: map[string]map[string]file{}}
	for name, p := range m.Partitions {
		v.dirs[d.path(name)] = p.Files
	}
	return v, nil
}

type view struct {
	vfs.FS
	dir      directory
	stamp    string // of the pending file
	complete bool
	dirs     map[string]map[string]file // by path
}

// outdated reports whether somebody has recovered the directory since.
func (v *view) outdated() bool {
	info, err := v.FS.Stat(v.dir.path(pendingName))
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Stamp() != v.stamp
}

// resolve calls use with the path that holds a file's bytes.
func resolve[T any](v *view, op, path string, use func(path string) (T, error)) (found T, err error) {
	if !v.complete || v.outdated() {
		return use(path)
	}
	dir, name := filepath.Dir(path), filepath.Base(path)
	f, listed := v.dirs[dir][name]
	if !listed && filepath.Dir(dir) == v.dir.root && dir != v.dir.root {
		return found, &fs.PathError{Op: op, Path: path, Err: fs.ErrNotExist}
	}
	if f.Staged || dir == v.dir.root && slices.Contains(rootFiles, name) {
		found, err = use(path + stagedSuffix)
		if !errors.Is(err, fs.ErrNotExist) {
			return found, err
		}
	}
	return use(path)
}

// trim returns how many of a file's bytes count.
func (v *view) trim(path string, size int64) int64 {
	if before, listed := v.dirs[filepath.Dir(path)][filepath.Base(path)]; listed && !v.complete && size > before.Size && !v.outdated() {
		return before.Size
	}
	return size
}

func (v *view) Open(path string, mode vfs.Mode) (vfs.File, error) {
	f, err := resolve(v, "open", path, func(path string) (vfs.File, error) { return v.FS.Open(path, mode) })
	if err != nil {
		return nil, err
	}
	return trimmed{f, v, path}, nil
}

func (v *view) Stat(path string) (vfs.Info, error) {
	info, err := resolve(v, "stat", path, v.FS.Stat)
	info.Size = v.trim(path, info.Size)
	return info, err
}

func (v *view) Identify(path string) (id vfs.FileID, size int64, err error) {
	size, err = resolve(v, "stat", path, func(path string) (size int64, err error) {
		id, size, err = v.FS.Identify(path)
		return size, err
	})
	return id, v.trim(path, size), err
}

func (v *view) List(dir string) ([]vfs.Entry, error) {
	entries, err := v.FS.List(dir)
	if err != nil || !v.complete || v.outdated() {
		return entries, err
	}
	shown := map[string]bool{} // whether each is a directory
	for name := range v.dirs[dir] {
		shown[name] = false
	}
	if dir == v.dir.root {
		for _, e := range entries {
			if _, listed := v.dirs[v.dir.path(e.Name)]; listed || !isPartition(e) {
				shown[e.Name] = e.IsDir
			}
		}
		for _, name := range rootFiles {
			shown[name] = false
		}
	}
	entries = nil
	for _, name := range slices.Sorted(maps.Keys(shown)) {
		entries = append(entries, vfs.Entry{Name: name, IsDir: shown[name]})
	}
	return entries, nil
}

// trimmed is a file without what an unfinished run has added to it.
type trimmed struct {
	vfs.File
	view *view
	path string
}

func (f trimmed) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.File.ReadAt(p, off)
	if end := f.view.trim(f.path, off+int64(n)); end < off+int64(n) {
		return int(max(end-off, 0)), io.EOF
	}
	return n, err
}

func (f trimmed) Info() (vfs.Info, error) {
	info, err := f.File.Info()
	info.Size = f.view.trim(f.path, info.Size)
	return info, err
}

func (f trimmed) Size() (int64, error) {
	size, err := f.File.Size()
	return f.view.trim(f.path, size), err
}
