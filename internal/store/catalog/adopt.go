package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/engine/config"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// partitionDir is a directory with a partition's name.
type partitionDir struct {
	topic string
	id    int
	disk  Disk
}

func (s partitionDir) path() string { return filepath.Join(s.disk.Path, DirName(s.topic, s.id)) }

// candidate is a partitionDir that holds a log.
type candidate struct {
	partitionDir
	directory
}

// adoptAll squares the catalog with the partitions' directories.
func (r *Root) adoptAll(newID func() ID) error {
	all := r.partitionDirs()
	logs, err := r.candidates(all)
	if err != nil {
		return err
	}
	for _, name := range adoptionOrder(logs) {
		var partitions []candidate
		for _, c := range logs[name] {
			if why := r.copyReason(c.partitionDir, c.directory, all); why != "" {
				r.noteCopy(c.path(), why)
			} else {
				partitions = append(partitions, c)
			}
		}
		if err := r.adopt(name, partitions, newID); err != nil {
			return err
		}
	}
	r.reviewStrays()
	r.separateDuplicateIDs()
	return nil
}

func (r *Root) partitionDirs() (all []partitionDir) {
	for _, d := range r.Dirs {
		for _, e := range d.entries {
			if !e.IsDir {
				continue
			}
			if name, id, ok := ParseDirName(e.Name); ok {
				all = append(all, partitionDir{name, id, d.Disk})
			} else {
				r.noteIfCopy(d.Path, e.Name)
			}
		}
	}
	return all
}

// candidates returns the logs of each topic that has a directory which the catalog
// does not expect.
func (r *Root) candidates(all []partitionDir) (map[string][]candidate, error) {
	unexpected := map[string]bool{}
	for _, s := range all {
		if t, _ := r.Catalog.Find(s.topic); t.Deleting || !t.expects(s) {
			unexpected[s.topic] = true
		}
	}
	logs := map[string][]candidate{}
	for _, s := range all {
		if !unexpected[s.topic] {
			continue
		}
		found, err := inspect(r.fsys, s.path())
		switch {
		case err != nil && r.maySkip(s, err):
			r.noteCopy(s.path(), fmt.Sprintf("%s does not list it, and it cannot be read: %v", FileName, err))
		case err != nil:
			return nil, err
		case found.isLog:
			logs[s.topic] = append(logs[s.topic], candidate{s, found})
		}
	}
	return logs, nil
}

// expects reports whether the entry lists that partition on that disk.
func (t Topic) expects(s partitionDir) bool { return t.lists(s.id) && t.Placed[s.id] == s.disk.ID }

// adoptionOrder puts a topic before any copy of it, since the first to be adopted
// gets the id that they share: by how far the logs reach, and then the shorter name.
func adoptionOrder(logs map[string][]candidate) []string {
	reach := map[string]int64{}
	for name, candidates := range logs {
		for _, c := range candidates {
			if c.state != nil {
				reach[name] = max(reach[name], c.state.Recovery.Offset)
			}
		}
	}
	reach[StateTopic] = math.MaxInt64
	return slices.SortedFunc(maps.Keys(logs), func(a, b string) int {
		return cmp.Or(cmp.Compare(reach[b], reach[a]), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	})
}

// adopt makes a topic's entry list those partitions, each on the disk where it is.
func (r *Root) adopt(name string, partitions []candidate, newID func() ID) error {
	t, listed := r.Catalog.Find(name)
	if t.Deleting {
		if !slices.ContainsFunc(partitions, func(c candidate) bool { return c.topicID() != (ID{}) && c.topicID() != t.ID }) {
			return nil
		}
		// The catalog is an older copy, and this is the name's next topic.
		r.Catalog.Remove(name)
		t, listed = Topic{}, false
	}
	logs := map[int]ID{}
	var unlisted, moved bool
	for _, c := range partitions {
		if disk, twice := logs[c.id]; twice {
			first, _ := r.found(disk)
			return fmt.Errorf("%w: both %s and %s hold %s; move one of them away",
				logerr.ErrConflict, first.Path, c.disk.Path, DirName(name, c.id))
		}
		logs[c.id] = c.disk.ID
		if t.lists(c.id) {
			moved = moved || !t.expects(c.partitionDir)
			continue
		}
		unlisted = true
		if !c.isOurs {
			r.foreign[sidefile.TopicPartition{Topic: name, Partition: c.id}] = true
		}
		if !listed && t.ID == (ID{}) {
			t.ID = c.topicID()
		}
	}
	if !unlisted && !moved {
		return nil
	}
	if !listed {
		t.Name, t.Settings.Sync = name, config.SyncAlways
		if t.ID == (ID{}) {
			t.ID = newID()
		}
	}
	if unlisted {
		t = t.holding(slices.AppendSeq(slices.Clone(t.Existing()), maps.Keys(logs)))
	}
	r.put(t.Place(logs))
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
	isLog     bool // and not just somebody's folder with a number in its name
	isOurs    bool
	isBrokers bool            // it has a broker's files
	segments  []string        // the names of the log files, oldest first
	state     *sidefile.State // nil if it is missing or garbled
}

// topicID is zero if unknown.
func (d directory) topicID() ID {
	if d.state == nil {
		return ID{}
	}
	return d.state.Topic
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
		d.isBrokers = d.isBrokers || e.Name == sidefile.EpochCheckpoint || e.Name == sidefile.PartitionMetadata
		if suffix == segment.Log {
			d.segments = append(d.segments, e.Name)
		}
	}
	file, err := sidefile.ReadState(fsys, path)
	if err != nil {
		return d, err
	}
	if state, ok := file.State(); ok {
		d.isLog, d.isOurs, d.state = true, true, &state
	}
	return d, nil
}
