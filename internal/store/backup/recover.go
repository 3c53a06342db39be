package backup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// rootFiles are those that every run stages in the root.
var rootFiles = []string{catalog.FileName, sidefile.StartCheckpoint}

// Recover makes a plain store of a directory in which a run was interrupted, and
// leaves any other alone. It needs the directory's lock, and no free space.
func Recover(fsys vfs.FS, dir string) error {
	d := directory{fsys, dir}
	if m, err := d.interrupted(); m == nil {
		return err
	}
	return d.recoverRun()
}

// interrupted returns the manifest of an unfinished run, if there is one, and fails
// if the directory has no backup to fall back on.
func (d directory) interrupted() (*manifest, error) {
	m, err := d.load(pendingName)
	if m == nil || m.Complete {
		return m, err
	}
	if first, err := d.isFirst(); err != nil {
		return nil, err
	} else if first {
		return nil, fmt.Errorf("%w: the first backup into this directory has not finished; run it again", logerr.ErrCorrupt)
	}
	return m, nil
}

func (d directory) isFirst() (bool, error) {
	for _, name := range []string{manifestName, catalog.FileName} {
		if there, err := vfs.Exists(d.fsys, d.path(name)); there || err != nil {
			return false, err
		}
	}
	return true, nil
}

// recoverRun can be repeated after a crash at any step.
func (d directory) recoverRun() error {
	// The last run may have died between changing a manifest's name and syncing that.
	if err := vfs.SyncDir(d.fsys, d.root); err != nil {
		return err
	}
	m, err := d.load(pendingName)
	if m == nil {
		return err
	}
	if m.Complete {
		err = d.rollForward(m)
	} else {
		err = d.rollBack(m)
	}
	if err != nil {
		return err
	}
	return vfs.SyncDir(d.fsys, d.root)
}

// partitions returns the names of the partitions' directories.
func (d directory) partitions() ([]string, error) {
	entries, err := d.fsys.List(d.root)
	var names []string
	for _, e := range entries {
		if isPartition(e) {
			names = append(names, e.Name)
		}
	}
	return names, err
}

func isPartition(e vfs.Entry) bool {
	_, _, ok := catalog.ParseDirName(e.Name)
	return ok && e.IsDir
}

// isStoreFile reports whether a store or a run may have made an entry in a
// partition's directory.
func isStoreFile(e vfs.Entry) bool {
	_, _, numbered := segment.ParseName(e.Name)
	return !e.IsDir && (numbered || strings.HasPrefix(e.Name, sidefile.StateName) || strings.HasPrefix(e.Name, sidefile.ProducersName))
}

func isStaged(name string) bool { return strings.HasSuffix(name, stagedSuffix) }

func isLost(name string) bool { return strings.HasSuffix(name, recovery.LostSuffix) }

// prune removes some of the store's files from a partition's directory, and that
// too if they were all.
func (d directory) prune(dir string, unwanted func(name string) bool) error {
	entries, err := d.fsys.List(d.path(dir))
	if err != nil {
		return err
	}
	left := len(entries)
	for _, e := range entries {
		if !isStoreFile(e) || !unwanted(e.Name) {
			continue
		}
		if err := d.fsys.Remove(d.path(dir, e.Name)); err != nil {
			return err
		}
		left--
	}
	if left > 0 {
		return nil
	}
	return d.fsys.Remove(d.path(dir))
}

// rollBack undoes a run. A staged file that a power cut brings back does no harm.
func (d directory) rollBack(m *manifest) error {
	dirs, err := d.partitions()
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := d.shrink(dir, m.Partitions[dir].Files); err != nil {
			return err
		}
		if err := d.prune(dir, isStaged); err != nil {
			return err
		}
	}
	for _, name := range rootFiles {
		if err := vfs.IgnoreMissing(d.fsys.Remove(d.path(name + stagedSuffix))); err != nil {
			return err
		}
	}
	if first, err := d.isFirst(); first || err != nil {
		return err // the pending file is what tells this from an empty store
	}
	return d.fsys.Remove(d.path(pendingName))
}

func (d directory) shrink(dir string, before map[string]file) error {
	entries, err := d.fsys.List(d.path(dir))
	for _, e := range entries {
		was, mayHaveGrown := before[e.Name]
		if err != nil || !mayHaveGrown {
			continue
		}
		err = vfs.With(d.fsys, d.path(dir, e.Name), vfs.Write, func(f vfs.File) error {
			size, err := f.Size()
			if err == nil && size > was.Size {
				err = f.Truncate(was.Size)
			}
			if err != nil {
				return err
			}
			return f.Sync()
		})
	}
	return err
}

// rollForward finishes a run that has made its switch.
func (d directory) rollForward(m *manifest) error {
	dirs, err := d.partitions()
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		if p, listed := m.Partitions[dir]; listed {
			err = d.install(dir, p.Files)
		} else {
			err = d.prune(dir, func(string) bool { return true })
		}
		if err != nil {
			return err
		}
	}
	for _, name := range rootFiles {
		if err := vfs.IgnoreMissing(d.fsys.Rename(d.path(name+stagedSuffix), d.path(name))); err != nil {
			return err
		}
	}
	if err := vfs.SyncDir(d.fsys, d.root); err != nil {
		return err
	}
	return d.fsys.Rename(d.path(pendingName), d.path(manifestName))
}

// install leaves a partition's directory with the listed files, and any that Repair
// has set aside.
func (d directory) install(dir string, files map[string]file) error {
	entries, err := d.fsys.List(d.path(dir))
	for _, e := range slices.DeleteFunc(entries, func(e vfs.Entry) bool { return !isStoreFile(e) || isLost(e.Name) }) {
		name, staged := strings.CutSuffix(e.Name, stagedSuffix)
		switch f, listed := files[name]; {
		case err != nil:
		case staged && f.Staged:
			err = d.fsys.Rename(d.path(dir, e.Name), d.path(dir, name))
		case staged || !listed:
			err = d.fsys.Remove(d.path(dir, e.Name))
		}
	}
	if err != nil {
		return err
	}
	return vfs.SyncDir(d.fsys, d.path(dir))
}
