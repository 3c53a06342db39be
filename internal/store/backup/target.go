package backup

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// Target is a locked directory that holds nothing but a backup of one store, or
// nothing yet. It is not safe for concurrent use.
type Target struct {
	directory
	io.Closer // unlocks it
	store     catalog.ID
	last      *manifest // never nil
}

// Claim takes dir, which it creates if need be, for a backup of a store. It refuses
// one that holds anything which a run would be wrong to overwrite.
func Claim(fsys vfs.FS, dir string, store catalog.ID) (*Target, error) {
	t := &Target{directory: directory{fsys, dir}, store: store}
	err := t.prepare()
	if err == nil {
		t.Closer, err = fsys.Lock(t.path(lockName))
	}
	if err != nil {
		return nil, err
	}
	err = t.recoverRun()
	if err == nil {
		err = t.inspect()
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// prepare comes before the lock, whose file would be a change to a directory that
// is refused, and would make an empty one look like a store.
func (t *Target) prepare() error {
	if there, err := vfs.Exists(t.fsys, t.root); err != nil {
		return err
	} else if !there {
		return t.create()
	}
	entries, err := t.fsys.List(t.root)
	if err != nil {
		return err
	}
	if locked, err := t.fsys.Locked(t.path(lockName)); err != nil {
		return err
	} else if locked {
		return fmt.Errorf("%w: a writer has the directory open, or another backup is writing to it", logerr.ErrLocked)
	}
	entries = slices.DeleteFunc(entries, isNeutral)
	has := func(name string) bool { return slices.Contains(entries, vfs.Entry{Name: name}) }
	switch {
	case has(manifestName):
		return nil
	case len(entries) == 0, has(pendingName):
		return t.mark()
	case has(catalog.FileName):
		return fmt.Errorf("%w: the directory holds a store that is not a backup", logerr.ErrConflict)
	default:
		return unrelated(entries[0].Name)
	}
}

// create gives the directory its name only once it is marked.
func (t *Target) create() error {
	scratch := directory{t.fsys, t.root + "." + pendingName}
	err := vfs.MkdirAll(t.fsys, scratch.root)
	if err == nil {
		err = scratch.mark()
	}
	if err == nil {
		err = t.fsys.Rename(scratch.root, t.root)
	}
	if err == nil {
		return nil
	}
	// If these fail, the next attempt uses what is left.
	_ = t.fsys.Remove(scratch.path(pendingName))
	_ = t.fsys.Remove(scratch.root)
	if there, _ := vfs.Exists(t.fsys, t.root); there {
		return t.prepare() // somebody else was quicker
	}
	return err
}

// mark keeps a directory from opening as an empty store.
func (d directory) mark() error {
	if err := vfs.Touch(d.fsys, d.path(pendingName)); err != nil {
		return err
	}
	return vfs.SyncDir(d.fsys, d.root)
}

// isNeutral reports whether an entry says nothing about whose the root is.
func isNeutral(e vfs.Entry) bool { return e.Name == lockName || e.Name == "lost+found" }

func unrelated(name string) error {
	return fmt.Errorf("%w: the directory holds %s, which is no part of a backup", logerr.ErrConflict, name)
}

func changed(what, how string) error {
	return fmt.Errorf("%w: the copy has been used as a store since the last backup, which would be overwritten: %s %s; "+
		"back up to another directory, or delete this one", logerr.ErrConflict, what, how)
}

// inspect allows what opening the copy does to it, retention and compaction
// included. What the copy has lost, a run puts back.
func (t *Target) inspect() (err error) {
	t.last, err = t.load(manifestName)
	if err != nil {
		return err
	} else if t.last == nil {
		t.last = &manifest{Store: t.store}
	}
	c, found, err := catalog.Load(t.fsys, t.root)
	if err != nil && !errors.Is(err, logerr.ErrCorrupt) {
		return err
	}
	if t.last.Store != t.store || found && (c.Store != t.store || !t.last.Complete) {
		return fmt.Errorf("%w: the directory holds another store, or a backup of one", logerr.ErrConflict)
	}
	for _, topic := range c.Topics() {
		for _, id := range topic.All() {
			if dir := catalog.DirName(topic.Name, id); t.last.Partitions[dir].Topic != topic.ID {
				return changed(dir, "is new")
			}
		}
	}
	entries, err := t.fsys.List(t.root)
	for _, e := range entries {
		name := strings.TrimSuffix(strings.TrimSuffix(e.Name, stagedSuffix), vfs.ScratchSuffix)
		switch {
		case err != nil, isNeutral(e), isLost(name), name == catalog.ChangesName: // no change applies to a backup's catalog
		case isPartition(e):
			err = t.inspectPartition(e.Name)
		case !slices.Contains(rootFiles, name) && name != manifestName && name != pendingName && name != space.ReserveName:
			err = unrelated(e.Name)
		}
	}
	return err
}

func (t *Target) inspectPartition(dir string) error {
	entries, err := t.fsys.List(t.path(dir))
	if err != nil {
		return err
	}
	last, listed := t.last.Partitions[dir]
	for _, e := range entries {
		if !isStoreFile(e) || !listed && !isStaged(e.Name) {
			return unrelated(dir + "/" + e.Name)
		}
	}
	if !listed {
		return nil
	}
	topic, id, _ := catalog.ParseDirName(dir)
	plan, err := recovery.Survey(recovery.Source{
		FS: t.fsys, Path: t.path(dir), Topic: topic, ID: sidefile.Identity{Topic: last.Topic, Partition: int32(id)},
		HasGaps: true, Live: true,
	})
	switch {
	case errors.Is(err, recovery.ErrGone):
		return nil
	case err != nil:
		return err
	case plan.State != nil && plan.State.Truncations != last.Truncations:
		return changed(dir, "has been truncated")
	case plan.End.Offset > last.End && topic == catalog.StateTopic:
		return changed("a group or a transaction", "has committed")
	case plan.End.Offset > last.End:
		return changed(dir, "has taken appends")
	default:
		return nil
	}
}
