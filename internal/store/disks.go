package store

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/internal/store/backup"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

const lockName = ".lock"

// diskSet is a store's directories, and its locks on them. It is not safe for concurrent use.
type diskSet struct {
	env      *partition.Env
	main     string
	named    []string // Options.Dirs, which may take new partitions
	mode     vfs.Perm // of new files
	anchors  rootAnchors
	journals *journalSet
	extra    []disk      // the extra directories that are there
	locks    []io.Closer // the main directory's first; none when read-only
}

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
			return nil, fmt.Errorf("%w: %q in Dirs is empty or not UTF-8", logerr.ErrInvalid, name)
		}
		if slices.Contains(dirs, dir) {
			continue
		}
		for _, other := range dirs {
			if within(dir, other) || within(other, dir) {
				return nil, fmt.Errorf("%w: one of the directories %s and %s is inside the other", logerr.ErrInvalid, other, dir)
			}
		}
		dirs = append(dirs, dir)
	}
	return dirs[1:], nil
}

// paths returns every directory of the store, the main one first.
func (s *diskSet) paths() []string {
	dirs := []string{s.main}
	for _, d := range s.extra {
		dirs = append(dirs, d.Path)
	}
	return dirs
}

// path returns that of a file in the main directory.
func (s *diskSet) path(name string) string { return filepath.Join(s.main, name) }

// envFor returns the environment for a partition. Mapped writes may be safe on one
// file system and not on the next.
func (s *diskSet) envFor(entry catalog.Topic, id int) partition.Env {
	env := *s.env
	env.Writer.Journal = s.journals.of(s.main)
	if entry.Name == catalog.StateTopic {
		// It is written to while other partitions are locked, so it must never
		// ask one of them to close its file.
		env.Writer.Pool = writer.NewPool(1)
	}
	for _, d := range s.extra {
		if d.ID == entry.Placed[id] && !env.ReadOnly {
			env.Writer.Ahead.MinBytes, env.Writer.Journal = env.FS.MapWindow(d.Path), s.journals.of(d.Path)
		}
	}
	return env
}

func (s *diskSet) lock(dir string) error {
	lock, err := s.env.FS.Lock(filepath.Join(dir, lockName))
	if err == nil {
		s.locks = append(s.locks, lock)
	}
	return err
}

func (s *diskSet) unlock() (err error) {
	for _, lock := range slices.Backward(s.locks) {
		err = errors.Join(err, lock.Close())
	}
	return err
}

// attach takes up the extra directories that were found, and locks them if the
// main one is locked.
func (s *diskSet) attach(root *catalog.Root) error {
	s.extra = nil
	for _, d := range root.Dirs[1:] {
		if len(s.locks) > 0 {
			if err := s.lock(d.Path); err != nil {
				return err
			}
		}
		s.extra = append(s.extra, disk{Disk: d.Disk, unmarked: d.Unmarked})
	}
	return nil
}

// claimFresh creates and locks the directories that are new to the store, and adds
// them to root's catalog. One that takes the place of a missing disk gets an id
// of its own, so that the two are told apart if that disk comes back.
func (s *diskSet) claimFresh(root *catalog.Root) error {
	for _, path := range root.Fresh {
		err := vfs.MkdirAll(s.env.FS, path)
		if err == nil {
			err = s.lock(path)
		}
		if err == nil {
			err = root.CheckBlank(path) // another store may have been quicker
		}
		replaces := root.Catalog.Remembers(path)
		switch {
		case err != nil && (replaces || errors.Is(err, logerr.ErrFull)):
			s.env.Logger.Warn("going on without a disk that holds nothing", "disk", path, "error", err)
			continue
		case err != nil:
			return err
		case replaces:
			s.env.Logger.Warn("a disk that held nothing is gone, and its directory counts as a new one", "disk", path)
		}
		d := catalog.Disk{ID: catalog.NewID(), Path: path}
		root.Catalog, root.Changed = root.Catalog.WithDisk(d), true
		s.extra = append(s.extra, disk{Disk: d, fresh: true, unmarked: true})
	}
	return nil
}

// mark writes the markers that are missing, once the catalog is saved. A
// disk that stays without one takes no new partitions.
func (s *diskSet) mark(saved catalog.Catalog) error {
	var known []catalog.Disk
	for i := range s.extra {
		d := &s.extra[i]
		if d.unmarked {
			err := saved.Mark(s.env.FS, d.Disk)
			d.unmarked = err != nil
			if d.unmarked && !errors.Is(err, logerr.ErrFull) {
				return err
			} else if d.unmarked {
				s.env.Logger.Warn("a full disk takes no partitions until the store is reopened", "disk", d.Path, "error", err)
			}
		}
		if !d.unmarked || !d.fresh {
			known = append(known, d.Disk)
		}
	}
	if len(saved.Disks) == 0 {
		return nil
	}
	if err := saved.MarkMain(s.env.FS, s.main, known); err != nil {
		s.env.Logger.Warn("cannot save the second list of disks", "store", s.main, "error", err)
	}
	return nil
}

// checkVacant refuses to take over a directory that is not the topic's, or to
// make its twin on another disk. On a file system that ignores case it may be
// another topic's.
func (s *diskSet) checkVacant(topic string, ids []int) error {
	for _, dir := range s.paths() {
		for _, id := range ids {
			path := filepath.Join(dir, catalog.DirName(topic, id))
			if entries, err := s.env.FS.List(path); len(entries) > 0 {
				return fmt.Errorf("%w: %s is in the way", logerr.ErrConflict, path)
			} else if vfs.IgnoreMissing(err) != nil {
				return err
			}
		}
	}
	return nil
}

// candidates returns the directories that take new partitions, the main one first.
func (s *diskSet) candidates() []catalog.Disk {
	all := []catalog.Disk{{Path: s.main}}
	for _, d := range s.extra {
		if !d.unmarked && slices.Contains(s.named, d.Path) {
			all = append(all, d.Disk)
		}
	}
	return all
}

// recoverBackup deals with a backup into the store's directory that was interrupted.
// Without the lock, it only changes how the directory is seen.
func (s *diskSet) recoverBackup() (err error) {
	if len(s.locks) > 0 {
		return backup.Recover(s.mode.For(s.main), s.main)
	}
	s.env.FS, err = backup.View(s.env.FS, s.main)
	return err
}
