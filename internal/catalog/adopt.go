package catalog

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/sidefile"
	"github.com/furrow/furrow/internal/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// sighting is a directory with a partition's name.
type sighting struct {
	id   int
	disk Disk
}

// adoptAll squares the catalog with the partitions' directories.
func (r *Root) adoptAll(newID func() ID) error {
	seen := map[string][]sighting{}
	for _, d := range r.Dirs {
		for _, e := range d.entries {
			if name, id, ok := ParseDirName(e.Name); ok && e.IsDir {
				seen[name] = append(seen[name], sighting{id, d.Disk})
			}
		}
	}
	for name, sightings := range seen {
		t, _ := r.Catalog.Find(name)
		unexpected := func(s sighting) bool { return t.Deleting || !t.lists(s.id) || t.Placed[s.id] != s.disk.ID }
		if !slices.ContainsFunc(sightings, unexpected) {
			continue
		}
		if err := r.adopt(name, sightings, newID); err != nil {
			return err
		}
	}
	return nil
}

// adopt makes a topic's entry list the directories that hold a log, each on the
// disk where it is.
func (r *Root) adopt(name string, sightings []sighting, newID func() ID) error {
	t, listed := r.Catalog.Find(name)
	logs := map[int]ID{}
	var unlisted, moved bool
	for _, s := range sightings {
		found, err := inspect(r.fsys, filepath.Join(s.disk.Path, DirName(name, s.id)))
		if err != nil {
			return err
		}
		if t.Deleting && found.topic != (ID{}) && found.topic != t.ID {
			// The catalog is an older copy, and this is the name's next topic.
			r.Catalog = r.Catalog.Without(name)
			return r.adopt(name, sightings, newID)
		}
		if !found.isLog || t.Deleting {
			continue
		}
		if disk, twice := logs[s.id]; twice {
			first, _ := r.found(disk)
			return fmt.Errorf("%w: both %s and %s hold %s; move one of them away",
				logerr.ErrConflict, first.Path, s.disk.Path, DirName(name, s.id))
		}
		if logs[s.id] = s.disk.ID; t.lists(s.id) {
			moved = moved || t.Placed[s.id] != s.disk.ID
			continue
		}
		if unlisted = true; !found.isOurs {
			r.foreign[sidefile.TopicPartition{Topic: name, Partition: s.id}] = true
		}
		if !listed && t.ID == (ID{}) {
			t.ID = found.topic
		}
	}
	if !unlisted && !moved {
		return nil
	}
	if !listed {
		if t.Name, t.Settings.Sync = name, "always"; t.ID == (ID{}) {
			t.ID = newID()
		}
	}
	if unlisted {
		t = t.holding(slices.AppendSeq(slices.Clone(t.Existing()), maps.Keys(logs)))
	}
	r.Catalog, r.Changed = r.Catalog.With(t.Place(logs)), true
	return nil
}

// holding returns the topic with just those partitions, and a guess at its count.
func (t Topic) holding(ids []int) Topic {
	slices.Sort(ids)
	t.Held, t.Partitions, t.Creating, t.Gaps = slices.Compact(ids), 0, false, true
	if n := t.Count(); n > 0 {
		t.Partitions, t.Held, t.Guessed = n, nil, true
	}
	return t
}

// directory is what a partition's directory says about itself.
type directory struct {
	isLog  bool // and not just somebody's folder with a number in its name
	isOurs bool
	topic  ID // zero if unknown
}

func inspect(fsys vfs.FS, path string) (directory, error) {
	var d directory
	entries, err := fsys.List(path)
	if err != nil {
		return d, vfs.IgnoreMissing(err)
	}
	for _, e := range entries {
		_, suffix, _ := segment.ParseName(e.Name)
		d.isLog = d.isLog || suffix == segment.Log || suffix == segment.Log+".swap"
		d.isOurs = d.isOurs || suffix == sidefile.SealSuffix
	}
	file, err := sidefile.ReadState(fsys, path)
	if err != nil {
		return d, err
	}
	if state, ok := file.State(); ok {
		d = directory{isLog: true, isOurs: true, topic: state.Topic}
	}
	return d, nil
}
