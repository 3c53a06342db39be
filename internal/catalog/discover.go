package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/recovery"
	"github.com/furrow/furrow/internal/sidefile"
	"github.com/furrow/furrow/internal/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// Root is what a store's directory holds.
type Root struct {
	// Catalog includes the partitions that furrow.json does not list, because
	// Kafka made them or the file is an older copy. Changed says that it is
	// not what is stored.
	Catalog Catalog
	Changed bool

	// KafkaFiles are the files that show Kafka to have been here since Furrow
	// last was. With any, every partition is imported.
	KafkaFiles []string

	fsys                   vfs.FS
	dir                    string
	foreign                map[sidefile.TopicPartition]bool // unlisted, and with no trace of Furrow
	recoveryPoints, starts sidefile.Checkpoint
}

// Source returns what recovery needs to know about one of the topic's
// partitions, in a store at root that Kafka has not touched.
func (t Topic) Source(fsys vfs.FS, root string, id int) recovery.Source {
	return recovery.Source{
		FS: fsys, Path: filepath.Join(root, DirName(t.Name, id)), Topic: t.Name,
		ID: sidefile.Identity{Topic: t.ID, Partition: int32(id)}, HasGaps: t.Gaps,
	}
}

// Source returns what recovery needs to know about a partition.
func (r *Root) Source(t Topic, id int, live bool) recovery.Source {
	source := t.Source(r.fsys, r.dir, id)
	tp := sidefile.TopicPartition{Topic: t.Name, Partition: id}
	if len(r.KafkaFiles) > 0 || r.foreign[tp] {
		source.Kafka = &recovery.Import{RecoveryPoint: r.recoveryPoints[tp]}
	}
	source.Start, source.Live = r.starts[tp], live
	return source
}

// Discover reads a store's root. Topics that nothing gives an id get newID's.
func Discover(fsys vfs.FS, dir string, newID func() ID) (*Root, error) {
	return discover(fsys, dir, newID, func(_ string, cause error) error { return cause })
}

// Salvage is Discover for a store that may be damaged. It tells garbled of each
// file that it cannot parse, and goes on without it unless that fails.
func Salvage(fsys vfs.FS, dir string, garbled func(path string, cause error) error) (*Root, error) {
	return discover(fsys, dir, NewID, garbled)
}

func discover(fsys vfs.FS, dir string, newID func() ID, garbled func(string, error) error) (*Root, error) {
	excuse := func(name string, err error) error {
		if errors.Is(err, logerr.ErrCorrupt) {
			return garbled(filepath.Join(dir, name), err)
		}
		return err
	}
	// The listing comes first. A live writer records a topic before it makes
	// the directories, so then none that it is making seems unlisted.
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", logerr.ErrNotFound, err)
	}
	if err != nil {
		return nil, err
	}
	stored, found, err := Load(fsys, dir)
	if err := excuse(FileName, err); err != nil {
		return nil, err
	}
	root := &Root{Catalog: stored, Changed: !found, fsys: fsys, dir: dir, foreign: map[sidefile.TopicPartition]bool{}}
	if !found {
		root.Catalog.Store = newID()
	}
	unlisted := map[string][]int{}
	for _, e := range entries {
		if e.Name == sidefile.RecoveryCheckpoint || e.Name == sidefile.CleanShutdown {
			root.KafkaFiles = append(root.KafkaFiles, e.Name)
		}
		if name, id, ok := ParseDirName(e.Name); ok && e.IsDir {
			if t, _ := stored.Find(name); id >= t.Partitions && !slices.Contains(t.Held, id) || t.Deleting {
				unlisted[name] = append(unlisted[name], id)
			}
		}
	}
	for name, ids := range unlisted {
		if err := root.adopt(name, ids, newID); err != nil {
			return nil, err
		}
	}
	root.starts, err = sidefile.ReadCheckpoint(fsys, filepath.Join(dir, sidefile.StartCheckpoint))
	if len(root.KafkaFiles)+len(root.foreign) == 0 {
		if errors.Is(err, logerr.ErrCorrupt) {
			err = nil // it is only a second copy of what the state files say
		}
		return root, err
	}
	if err := excuse(sidefile.StartCheckpoint, err); err != nil {
		return nil, err
	}
	root.markGaps()
	root.recoveryPoints, err = sidefile.ReadCheckpoint(fsys, filepath.Join(dir, sidefile.RecoveryCheckpoint))
	return root, excuse(sidefile.RecoveryCheckpoint, err)
}

// markGaps allows for Kafka's cleaner having run on any topic.
func (r *Root) markGaps() {
	for _, t := range r.Catalog.Topics {
		if !t.Gaps && len(r.KafkaFiles) > 0 {
			t.Gaps = true
			r.Catalog, r.Changed = r.Catalog.With(t), true
		}
	}
}

// adopt adds the directories that hold a log to their topic's entry.
func (r *Root) adopt(name string, ids []int, newID func() ID) error {
	t, listed := r.Catalog.Find(name)
	var adopted []int
	for _, id := range ids {
		found, err := inspect(r.fsys, filepath.Join(r.dir, DirName(name, id)))
		if err != nil {
			return err
		}
		if t.Deleting && found.topic != (ID{}) && found.topic != t.ID {
			// The catalog is an older copy, and this is the name's next topic.
			r.Catalog = r.Catalog.Without(name)
			return r.adopt(name, ids, newID)
		}
		if !found.isLog || t.Deleting {
			continue
		}
		adopted = append(adopted, id)
		if !found.isOurs {
			r.foreign[sidefile.TopicPartition{Topic: name, Partition: id}] = true
		}
		if !listed && t.ID == (ID{}) {
			t.ID = found.topic
		}
	}
	if len(adopted) == 0 {
		return nil
	}
	if !listed {
		if t.Name, t.Settings.Sync = name, "always"; t.ID == (ID{}) {
			t.ID = newID()
		}
	}
	t.Held = slices.Sorted(slices.Values(slices.Concat(t.Existing(), adopted)))
	t.Partitions, t.Creating, t.Gaps = 0, false, true
	if n := len(t.Held); t.Held[n-1] == n-1 && n <= MostPartitions {
		t.Partitions, t.Held, t.Guessed = n, nil, true
	}
	r.Catalog, r.Changed = r.Catalog.With(t), true
	return nil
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
