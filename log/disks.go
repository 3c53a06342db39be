package log

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/store/catalog"
)

// disk is one of a store's extra directories.
type disk struct {
	catalog.Disk
	fresh    bool // this Open has added it
	unmarked bool
}

// extraDirs returns Options.Dirs as absolute paths, each once and without main.
func extraDirs(main string, named []string) ([]string, error) {
	within := func(dir, other string) bool {
		rel, err := filepath.Rel(other, dir)
		return err == nil && filepath.IsLocal(rel)
	}
	dirs := []string{main}
	for _, name := range named {
		dir, err := filepath.Abs(name)
		if err != nil {
			return nil, err
		}
		if name == "" || !utf8.ValidString(dir) { // JSON could not hold it
			return nil, fmt.Errorf("%w: %q in Dirs is empty or not UTF-8", ErrInvalid, name)
		}
		if slices.Contains(dirs, dir) {
			continue
		}
		for _, other := range dirs {
			if within(dir, other) || within(other, dir) {
				return nil, fmt.Errorf("%w: one of the directories %s and %s is inside the other", ErrInvalid, other, dir)
			}
		}
		dirs = append(dirs, dir)
	}
	return dirs[1:], nil
}

// directories returns every directory of the store, the main one first. It needs
// mu, or an Open in progress.
func (s *Store) directories() []string {
	dirs := []string{s.dir}
	for _, d := range s.disks {
		dirs = append(dirs, d.Path)
	}
	return dirs
}

// home returns the one of the store's directories that holds a partition.
func (s *Store) home(entry catalog.Topic, id int) string { return s.catalog.Home(s.dir, entry, id) }

// homes returns those that hold any of a topic's.
func (s *Store) homes(entry catalog.Topic) []string {
	ids := entry.All()
	return slices.DeleteFunc(s.directories(), func(dir string) bool {
		return !slices.ContainsFunc(ids, func(id int) bool { return s.home(entry, id) == dir })
	})
}

func (s *Store) partitionPath(entry catalog.Topic, id int) string {
	return filepath.Join(s.home(entry, id), catalog.DirName(entry.Name, id))
}

// envFor returns the environment for a partition. Mapped writes may be safe on one
// file system and not on the next.
func (s *Store) envFor(entry catalog.Topic, id int) partition.Env {
	env := s.env
	if entry.Name == catalog.StateTopic {
		// It is written to while other partitions are locked, so it must never
		// ask one of them to close its file.
		env.Writers = partition.NewWriters(1)
	}
	for _, d := range s.disks {
		if d.ID == entry.Placed[id] && !env.ReadOnly {
			env.Ahead.Least = env.FS.MapWindow(d.Path)
		}
	}
	return env
}

func (s *Store) lockDir(dir string) error {
	lock, err := s.env.FS.Lock(filepath.Join(dir, lockName))
	if err == nil {
		s.locks = append(s.locks, lock)
	}
	return err
}

// attach takes up the extra directories that were found, and locks them if the
// main one is locked.
func (s *Store) attach(root *catalog.Root) error {
	s.disks = nil
	for _, d := range root.Dirs[1:] {
		if len(s.locks) > 0 {
			if err := s.lockDir(d.Path); err != nil {
				return err
			}
		}
		s.disks = append(s.disks, disk{Disk: d.Disk, unmarked: d.Unmarked})
	}
	return nil
}

// claimFresh creates and locks the directories that are new to the store, and adds
// them to root's catalog. One that takes the place of a missing disk gets an id
// of its own, so that the two are told apart if that disk comes back.
func (s *Store) claimFresh(root *catalog.Root) error {
	for _, path := range root.Fresh {
		err := vfs.MkdirAll(s.env.FS, path)
		if err == nil {
			err = s.lockDir(path)
		}
		if err == nil {
			err = root.CheckBlank(path) // another store may have been quicker
		}
		replaces := root.Catalog.Remembers(path)
		switch {
		case err != nil && (replaces || errors.Is(err, ErrFull)):
			s.env.Logger.Warn("going on without a disk that holds nothing", "disk", path, "error", err)
			continue
		case err != nil:
			return err
		case replaces:
			s.env.Logger.Warn("a disk that held nothing is gone, and its directory counts as a new one", "disk", path)
		}
		d := catalog.Disk{ID: catalog.NewID(), Path: path}
		root.Catalog, root.Changed = root.Catalog.WithDisk(d), true
		s.disks = append(s.disks, disk{Disk: d, fresh: true, unmarked: true})
	}
	return nil
}

// markDisks writes the markers that are missing, once the catalog is saved. A
// disk that stays without one takes no new partitions.
func (s *Store) markDisks() error {
	var known []catalog.Disk
	for i := range s.disks {
		d := &s.disks[i]
		if d.unmarked {
			err := s.catalog.Mark(s.env.FS, d.Disk)
			d.unmarked = err != nil
			if d.unmarked && !errors.Is(err, ErrFull) {
				return err
			} else if d.unmarked {
				s.env.Logger.Warn("a full disk takes no partitions until the store is reopened", "disk", d.Path, "error", err)
			}
		}
		if !d.unmarked || !d.fresh {
			known = append(known, d.Disk)
		}
	}
	if len(s.catalog.Disks) == 0 {
		return nil
	}
	if err := s.catalog.MarkMain(s.env.FS, s.dir, known); err != nil {
		s.env.Logger.Warn("cannot save the second list of disks", "store", s.dir, "error", err)
	}
	return nil
}
