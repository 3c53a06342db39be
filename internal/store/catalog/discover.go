package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// Root is what a store's directories hold.
type Root struct {
	// Catalog includes the partitions and disks that furrow.json does not list,
	// because Kafka made them or the file is an older copy. Changed says that it
	// is not what is stored.
	Catalog Catalog
	Changed bool

	// KafkaFiles are the files that show Kafka to have been here since Furrow
	// last was. With any, every partition that it may have written to is imported.
	KafkaFiles []string

	// Strayed are the partitions that a broker has set aside, with their directories' names.
	// BrokerNotes tell of those, and of what else it has done to the store's topics.
	Strayed     map[sidefile.TopicPartition]string
	BrokerNotes []string

	Dirs   []Dir    // those found, the main one first
	Fresh  []string // named, and not yet the store's
	Absent []Absence
	Copies []Copy

	fsys           vfs.FS
	garbled        func(path string, cause error) error
	probeErrs      map[string]error                 // why a path is not among Dirs
	forgotten      []Disk                           // known only from the main directory's marker
	foreign        map[sidefile.TopicPartition]bool // unlisted, and with no trace of Furrow
	untouched      map[sidefile.TopicPartition]bool // no broker has appended to them
	recoveryPoints sidefile.Checkpoint
}

// Source returns what recovery needs to know about one of the topic's
// partitions, in a directory home that Kafka has not touched.
func (t Topic) Source(fsys vfs.FS, home string, id int) recovery.Source {
	return recovery.Source{
		FS: fsys, Path: filepath.Join(home, DirName(t.Name, id)), Topic: t.Name,
		ID: sidefile.Identity{Topic: t.ID, Partition: int32(id)}, HasGaps: t.Gaps,
	}
}

// Source returns what recovery needs to know about a partition.
func (r *Root) Source(t Topic, id int, live bool) recovery.Source {
	source := t.Source(r.fsys, r.Catalog.Home(r.Dirs[0].Path, t, id), id)
	tp := sidefile.TopicPartition{Topic: t.Name, Partition: id}
	home, _ := r.found(t.Placed[id])
	source.Path = filepath.Join(filepath.Dir(source.Path), r.DirName(t.Name, id))
	if len(r.KafkaFiles) > 0 && home.IsMain() && !r.untouched[tp] || r.foreign[tp] {
		source.Kafka = &recovery.Import{RecoveryPoint: r.recoveryPoints[tp]}
	}
	_, hasState := r.Catalog.Find(StateTopic)
	source.HasTransactions = hasState || t.Gaps
	source.Start, source.Live = home.starts[tp], live
	return source
}

// Discover reads a store's main directory and its extra ones, which it looks for
// where they were and in named. It fails if one that is needed is absent. Topics
// that nothing gives an id get newID's.
func Discover(fsys vfs.FS, dir string, named []string, newID func() ID) (*Root, error) {
	root, err := discover(fsys, dir, named, newID, func(_ string, cause error) error { return cause })
	if err != nil {
		return nil, err
	}
	if err := root.Complete(); err != nil {
		return nil, err
	}
	return root, root.classifyNamed(named)
}

// Salvage is Discover for a store that may be damaged. It tells garbled of each
// file that it cannot parse, and goes on without it unless that fails. It also
// goes on without the directories that are absent.
func Salvage(fsys vfs.FS, dir string, garbled func(path string, cause error) error) (*Root, error) {
	return discover(fsys, dir, nil, NewID, garbled)
}

func discover(fsys vfs.FS, dir string, named []string, newID func() ID, garbled func(string, error) error) (*Root, error) {
	// The listing comes first. A live writer records a topic before it makes
	// the directories, so then none that it is making seems unlisted.
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", logerr.ErrNotFound, err)
	}
	if err != nil {
		return nil, err
	}
	r := &Root{
		Dirs: []Dir{{Disk: Disk{Path: dir}, entries: entries}},
		fsys: fsys, garbled: garbled, probeErrs: map[string]error{}, foreign: map[sidefile.TopicPartition]bool{},
	}
	if err := r.load(named, newID); err != nil {
		return nil, err
	}
	for _, name := range []string{sidefile.CleanShutdown, sidefile.RecoveryCheckpoint} {
		if r.Dirs[0].Has(name) {
			r.KafkaFiles = append(r.KafkaFiles, name)
		}
	}
	if err := r.followBroker(); err != nil {
		return nil, err
	}
	if err := r.adoptAll(newID); err != nil {
		return nil, err
	}
	r.noteAbsences()
	return r, r.readCheckpoints()
}

// load reads the catalog, and finds the extra directories.
func (r *Root) load(named []string, newID func() ID) error {
	main := r.Dirs[0]
	var own marker
	var marked bool
	var err error
	if main.Has(MarkerName) {
		own, marked, err = readMarker(r.fsys, main.Path)
		if err != nil {
			return err
		}
	}
	if own.Disk != (ID{}) {
		return fmt.Errorf("%w: it is an extra directory of store %v; open that store's main one", logerr.ErrInvalid, own.Store)
	}
	s, err := load(r.fsys, main.Path)
	if err := r.reportIfGarbled(main.Path, FileName, err); err != nil {
		return err
	}
	r.Catalog, r.Changed = s.Catalog, !s.found
	if !s.found && marked {
		r.Catalog.Store = own.Store
	} else if !s.found {
		r.Catalog.Store = newID()
	}
	if own.Store != r.Catalog.Store {
		own.Others = nil
	}
	if err := r.locate(named, own.Others); err != nil {
		return err
	}
	if s.found && len(r.Dirs) > 1 {
		// These listings too must come before the catalog that they are held against.
		s, err = load(r.fsys, main.Path)
		if err != nil {
			return err
		}
		r.Catalog = s.Catalog
	}
	if err := r.reportIfGarbled(main.Path, ChangesName, s.damage); err != nil {
		return err
	}
	for _, d := range r.Dirs[1:] {
		if stored, _ := r.Catalog.Disk(d.ID); stored != d.Disk {
			r.Catalog, r.Changed = r.Catalog.WithDisk(d.Disk), true
		}
	}
	return nil
}

// put gives a topic an entry other than the stored one.
func (r *Root) put(t Topic) {
	r.Catalog.Put(t)
	r.Changed = true
}

func (r *Root) reportIfGarbled(dir, name string, err error) error {
	if errors.Is(err, logerr.ErrCorrupt) {
		return r.garbled(filepath.Join(dir, name), err)
	}
	return err
}

func (r *Root) readCheckpoints() (err error) {
	imports := len(r.KafkaFiles)+len(r.foreign) > 0
	for i, d := range r.Dirs {
		r.Dirs[i].starts, err = sidefile.ReadCheckpoint(r.fsys, filepath.Join(d.Path, sidefile.StartCheckpoint))
		if !imports && errors.Is(err, logerr.ErrCorrupt) {
			continue // it is only a second copy of what the state files say
		}
		if err := r.reportIfGarbled(d.Path, sidefile.StartCheckpoint, err); err != nil {
			return err
		}
	}
	if !imports {
		return nil
	}
	r.markGaps()
	main := r.Dirs[0].Path
	r.recoveryPoints, err = sidefile.ReadCheckpoint(r.fsys, filepath.Join(main, sidefile.RecoveryCheckpoint))
	return r.reportIfGarbled(main, sidefile.RecoveryCheckpoint, err)
}

// markGaps allows for Kafka's cleaner having run on any topic.
func (r *Root) markGaps() {
	for _, t := range r.Catalog.Topics() {
		if !t.Gaps && len(r.KafkaFiles) > 0 {
			t.Gaps = true
			r.put(t)
		}
	}
}
