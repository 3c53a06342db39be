package log

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/store/catalog"
)

const lockName = ".lock"

// Open opens the store in dir, which it creates unless opts.ReadOnly is set.
// The directory may be one that Kafka wrote. After a crash, Open recovers each
// partition by reading only what was not yet known to be on disk.
//
// It fails with [ErrLocked] while another writer has the store open, and with
// [ErrCorrupt] while a disk that holds a partition is missing; see [Options.Dirs].
func Open(dir string, opts Options) (*Store, error) {
	s, err := open(dir, opts)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	return s, nil
}

func open(dir string, opts Options) (*Store, error) {
	main, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	opts.Dirs, err = extraDirs(main, opts.Dirs)
	if err != nil {
		return nil, err
	}
	var missing []string
	if len(opts.Dirs) > 0 { // only they can be refused once the directory is made
		missing = missingDirs(main)
	}
	s, err := newStore(dir, opts)
	if err != nil {
		return nil, err
	}
	err = s.open()
	if errors.Is(err, ErrInvalid) && !opts.ReadOnly {
		for _, created := range missing {
			_ = vfs.For(created).Remove(created) // one that is not empty stays
		}
	}
	return s, err
}

// missingDirs returns dir and its parents, as far as they do not exist.
func missingDirs(dir string) (missing []string) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if there, err := vfs.Exists(vfs.For(dir), dir); there || err != nil {
			break
		}
		missing = append(missing, dir)
	}
	return missing
}

// open holds mu against what it starts in the background.
func (s *Store) open() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.env.ReadOnly {
		err = s.openReadOnly()
	} else {
		err = s.takeOver()
	}
	if err != nil {
		s.closed = true
		_ = s.release() // the first error is the one that matters
	}
	return err
}

func (s *Store) openReadOnly() error {
	if err := s.settleBackup(); err != nil {
		return err
	}
	root, err := s.loadTopics()
	if err != nil {
		return err
	}
	s.warnOfCopies(root)
	return nil
}

func (s *Store) warnOfCopies(root *catalog.Root) {
	for _, c := range root.Copies {
		s.env.Logger.Warn("a directory looks like a copy of a partition", "directory", c.Path, "reason", c.Reason)
	}
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

// surveyed is a topic whose recovery is planned.
type surveyed struct {
	entry  catalog.Topic
	config Config
	plans  []*recovery.Plan // those of entry.Existing
}

// survey plans the recovery of every topic that skip does not rule out. A store
// that holds the main directory's lock takes the others' before it reads a log.
func (s *Store) survey(newID func() catalog.ID, skip func(catalog.Topic) bool) (*catalog.Root, []surveyed, error) {
	root, err := catalog.Discover(s.env.FS, s.dir, s.options.Dirs, newID)
	if err == nil {
		err = s.attach(root)
	}
	if err != nil {
		return nil, nil, err
	}
	if s.env.ReadOnly {
		s.catalog.Epoch = root.Catalog.Epoch
	}
	var topics []surveyed
	for _, entry := range root.Catalog.Topics {
		if entry.Deleting || len(entry.Existing()) == 0 || skip(entry) {
			continue
		}
		t := surveyed{entry: entry}
		t.config, err = configOf(entry)
		if err != nil {
			return nil, nil, err
		}
		for _, id := range entry.Existing() {
			plan, err := recovery.Survey(root.Source(entry, id, s.env.ReadOnly))
			if err != nil {
				return nil, nil, err
			}
			t.plans = append(t.plans, plan)
		}
		topics = append(topics, t)
	}
	return root, topics, nil
}

// openTopic opens a surveyed topic's partitions and adds it to the store.
func (s *Store) openTopic(found surveyed) error {
	t := &Topic{store: s, name: found.entry.Name, id: found.entry.ID}
	var partitions []*Partition
	var err error
	for i, id := range found.entry.Existing() {
		var engine *partition.Partition
		if engine, err = partition.Open(s.envFor(found.entry, id), found.plans[i], found.config.effective()); err != nil {
			return errors.Join(err, closeAll(partitions))
		}
		partitions = append(partitions, &Partition{id: id, topic: t.name, engine: engine, store: s})
	}
	if found.entry.Creating {
		found.config.Partitions = found.entry.Count()
	}
	t.shape.Store(&shape{found.config, partitions})
	s.topics[t.name] = t
	return nil
}

// takeOver locks the store and recovers it. All is planned before anything
// changes, so a store that is refused stays as it was.
func (s *Store) takeOver() error {
	fsys, all := s.env.FS, func(catalog.Topic) bool { return false }
	if err := s.refuseUntouched(); err != nil {
		return err
	}
	if err := s.lockDir(s.dir); err != nil {
		return err
	}
	if err := s.root.set(fsys, s.dir); err != nil {
		return err
	}
	if err := s.settleBackup(); err != nil {
		return err
	}
	root, topics, err := s.survey(catalog.NewID, all)
	if err != nil {
		return err
	}
	s.warnOfCopies(root)
	if err := s.claimFresh(root); err != nil {
		return err
	}
	if err := s.env.Space.Add(s.directories()); err != nil {
		return err
	}
	// The last writer may have died between changing a name here and syncing it.
	for _, dir := range s.directories() {
		if err := vfs.SyncDir(fsys, dir); err != nil {
			return err
		}
	}
	s.env.Epoch = nextEpoch(root, topics)
	for _, t := range topics {
		if err := s.openTopic(t); err != nil {
			return err
		}
	}
	if err := s.recordTakeover(root); err != nil {
		return err
	}
	if err := s.markDisks(); err != nil {
		return err
	}
	if err := s.forgetKafka(root.KafkaFiles); err != nil {
		return err
	}
	s.sweep(root.Dirs)
	for _, entry := range s.catalog.Topics {
		if err := s.finish(entry); err != nil {
			s.env.Logger.Warn("cannot finish creating or deleting a topic", "topic", entry.Name, "error", err)
		}
	}
	s.tellKafka()
	s.env.Space.Refill()
	defer s.env.Chores.Opened()
	return s.recoverState()
}

// refuseUntouched looks for a reason to refuse a directory that has no lock file
// yet, since even that file would be a change.
func (s *Store) refuseUntouched() error {
	hasLockFile := func() bool {
		there, _ := vfs.Exists(s.env.FS, s.path(lockName))
		return there
	}
	if hasLockFile() {
		return nil
	}
	_, _, err := s.survey(catalog.NewID, func(catalog.Topic) bool { return false })
	// A writer that has come since may have been caught halfway through marking its disks.
	if errors.Is(err, ErrFormat) || errors.Is(err, ErrInvalid) && !hasLockFile() {
		return err
	}
	return nil
}

// sweep removes what a crash has left of the replacement of a file.
func (s *Store) sweep(dirs []catalog.Dir) {
	for _, d := range dirs {
		for _, name := range []string{catalog.FileName, catalog.MarkerName, sidefile.StartCheckpoint} {
			if d.Has(name + vfs.ScratchSuffix) {
				_ = s.env.FS.Remove(filepath.Join(d.Path, name+vfs.ScratchSuffix)) // it does no harm where it is
			}
		}
	}
}

// forgetKafka removes Kafka's word on what is on disk, now that it is imported.
// Kafka then checks the whole log if it comes back, and so do we afterwards.
func (s *Store) forgetKafka(files []string) error {
	for _, name := range files {
		if err := s.env.FS.Remove(s.path(name)); err != nil {
			return err
		}
	}
	if len(files) == 0 {
		return nil
	}
	return vfs.SyncDir(s.env.FS, s.dir)
}

// reload brings a read-only store's topics up to date with its directory.
func (s *Store) reload() error {
	_, err := s.loadTopics()
	return err
}

// loadTopics is reload, and also returns what it found in the directories.
func (s *Store) loadTopics() (*catalog.Root, error) {
	noID := func() catalog.ID { return catalog.ID{} }
	current := func(entry catalog.Topic) bool {
		t := s.topics[entry.Name]
		return t != nil && (t.id == entry.ID || t.id == noID()) && len(t.shape.Load().partitions) == len(entry.Existing())
	}
	root, topics, err := s.survey(noID, current)
	if err != nil {
		// The writer may have deleted something between two of our looks.
		if root, topics, err = s.survey(noID, current); err != nil {
			return nil, err
		}
	}
	for name, t := range s.topics {
		entry, ok := root.Catalog.Find(name)
		if !ok || entry.Deleting || !current(entry) {
			delete(s.topics, name)
			s.retired = append(s.retired, t)
		} else if config, err := configOf(entry); err == nil && !entry.Creating {
			t.shape.Store(&shape{config, t.shape.Load().partitions})
		}
	}
	for _, t := range topics {
		if err := s.openTopic(t); err != nil {
			return nil, err
		}
		s.warnOfBreaks(t.plans)
	}
	return root, nil
}

// warnOfBreaks tells of logs that end early for readers, and that no writer is about
// to complete.
func (s *Store) warnOfBreaks(plans []*recovery.Plan) {
	for _, plan := range plans {
		if !plan.Broken {
			continue
		}
		if locked, err := s.env.FS.Locked(s.path(lockName)); err == nil && !locked {
			s.env.Logger.Warn("reads end at a torn or damaged tail, which the next writable open sets aside; verify shows what lies beyond",
				"partition", plan.Source.String(), "end", plan.End.Offset)
		}
	}
}
