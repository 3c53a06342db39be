package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// create is ensure for a topic that is not open. That includes one whose creation has failed.
func (s *topicSet) create(name string, cfg Config) error {
	entry, _ := s.catalog.Find(name)
	t := s.topics[name]
	if t == nil || entry.Deleting {
		return s.ensure(name, cfg)
	}
	t.startUpkeep()
	return nil
}

// ensure creates a topic, or changes its Config.
func (s *topicSet) ensure(name string, cfg Config) error {
	old, exists := s.catalog.Find(name)
	if old.Deleting {
		if err := s.finishDelete(old); err != nil {
			return err
		}
		exists = false
	}
	if !exists {
		if err := s.catalog.CheckNew(name); err != nil {
			return err
		}
		old = catalog.Topic{}
	}
	t := s.topics[name]
	// Partitions that could not be added earlier must not hold up the settings.
	onlySettings := t != nil && keepsCount(old, t.Layout().Config.Partitions, cfg.Partitions)
	entry, err := ensuredEntry(old, name, cfg, onlySettings)
	if err != nil {
		return err
	}
	if entry.Creating && !old.Creating {
		entry, err = s.place(entry, old.All())
		if err != nil {
			return err
		}
	}
	if entry.Creating || entry.Settings != old.Settings || entry.Guessed != old.Guessed || s.catalog.topicsInDoubt() {
		replace := s.replace
		if onlySettings || name == catalog.StateTopic {
			replace = s.env.Space.Replace
		}
		if err := s.catalog.put(entry, replace); err != nil {
			return err
		}
	}
	if t != nil {
		warnOfChanges(s.env.Logger, name, old.Settings, cfg.Settings)
		t.configure(cfg.Settings)
	}
	if onlySettings || !entry.Creating {
		return nil
	}
	return s.finishCreate(entry)
}

// keepsCount reports whether asking for want partitions leaves an open topic with those it has.
func keepsCount(entry catalog.Topic, open, want int) bool {
	strays := len(entry.Strays())
	return want == 0 || want == open || strays > 0 && want == len(entry.All())-strays
}

// ensuredEntry returns the entry that gives a topic that Config. For a new topic, old is zero.
func ensuredEntry(old catalog.Topic, name string, cfg Config, onlySettings bool) (catalog.Topic, error) {
	entry := old
	entry.Settings = cfg.Settings
	entry.Gaps = old.Gaps || cfg.Compact || name == catalog.StateTopic // which older releases compact
	switch {
	case old.Name == "":
		entry.Name, entry.ID, entry.Partitions, entry.Creating = name, catalog.NewID(), max(cfg.Partitions, 1), true
	case cfg.Partitions == 0:
	case cfg.Partitions == old.Partitions || onlySettings:
		entry.Guessed = false
	case old.Partitions > 0 && !old.Guessed:
		return old, fmt.Errorf("%w: its partition count is %d, not %d", logerr.ErrConflict, old.Partitions, cfg.Partitions)
	case cfg.Partitions <= slices.Max(old.All()):
		return old, fmt.Errorf("%w: it has a partition %d, so its count is not %d", logerr.ErrConflict, slices.Max(old.All()), cfg.Partitions)
	default:
		entry = growing(entry, cfg.Partitions)
	}
	return entry, nil
}

// growing returns the entry of a topic that is on its way to count partitions.
func growing(entry catalog.Topic, count int) catalog.Topic {
	entry.Partitions, entry.Held, entry.Creating, entry.Guessed = count, entry.Existing(), true, false
	return entry
}

// configure gives the partitions settings that the catalog has recorded.
func (t *Topic) configure(settings config.Settings) {
	old := t.Layout()
	cfg := Config{old.Config.Partitions, settings}
	for _, p := range old.Partitions {
		p.writable.Configure(settings)
	}
	t.layout.Store(&Layout{cfg, old.Partitions})
	if cfg.Sync != old.Config.Sync || cfg.SyncInterval != old.Config.SyncInterval {
		// What was appended under the old promise does not wait for the new.
		// A partition that fails has logged it, and says so at its next append.
		parallel.Each(old.Partitions, func(p *Partition) error { return p.Sync() })
	}
}

func (s *topicSet) addPartitions(t *Topic, n int) error {
	old, _ := s.catalog.Find(t.Name)
	count := t.Layout().Config.Partitions
	switch {
	case s.topics[t.Name] != t:
		return logerr.ErrClosed
	case n < 1:
		return fmt.Errorf("%w: cannot add %d partitions", logerr.ErrInvalid, n)
	case count == 0:
		return fmt.Errorf("%w: only some of its partitions are here; give EnsureTopic their count", logerr.ErrInvalid)
	case n > catalog.MaxPartitions-count:
		return limitError{fmt.Sprintf("%d partitions and %d more are over %d", count, n, catalog.MaxPartitions), logerr.ErrTooLarge}
	case count+n < old.Partitions:
		return fmt.Errorf("%w: an earlier call that failed is still to add %d partitions", logerr.ErrConflict, old.Partitions-count)
	}
	entry, err := s.place(growing(old, count+n), old.All())
	if err != nil {
		return err
	}
	if err := s.catalog.put(entry, s.replace); err != nil {
		return err
	}
	return s.finishCreate(entry)
}

// finishCreate creates the partitions that a recorded entry still lacks.
func (s *topicSet) finishCreate(entry catalog.Topic) error {
	cfg, err := configOf(entry)
	if err != nil {
		return err
	}
	var added []*Partition
	for _, id := range entry.All() {
		if _, held := slices.BinarySearch(entry.Held, id); !held {
			added = append(added, &Partition{Topic: entry.Name, ID: id, store: s.store})
		}
	}
	errs := parallel.Each(added, func(p *Partition) error {
		engine, err := s.createPartition(entry, p.ID, cfg)
		if err == nil {
			p.attach(engine)
		}
		return err
	})
	err = cmp.Or(errs...)
	for _, dir := range s.homes(entry) {
		if err == nil {
			err = vfs.SyncDir(s.env.FS, dir)
		}
	}
	entry.Creating, entry.Held = false, nil
	if err == nil {
		err = s.catalog.put(entry, s.env.Space.Replace)
	}
	if err != nil {
		return errors.Join(err, closeAll(slices.DeleteFunc(added, func(p *Partition) bool { return p.Engine == nil })))
	}

	t := s.topics[entry.Name]
	if t == nil {
		t = &Topic{Name: entry.Name, ID: entry.ID}
		s.topics[t.Name], s.byID[t.ID] = t, t
	} else {
		warnOfMovedKeys(s.env.Logger, t, cfg)
		added = append(added, t.Layout().Partitions...)
		slices.SortFunc(added, func(a, b *Partition) int { return a.ID - b.ID })
	}
	t.layout.Store(&Layout{cfg, added})
	return nil
}

// createPartition is the recovery of a directory that may be empty, so it also
// finishes an earlier attempt, and overwrites nothing.
func (s *topicSet) createPartition(entry catalog.Topic, id int, cfg Config) (*partition.Partition, error) {
	source := entry.Source(s.env.FS, s.home(entry, id), id)
	source.New = true
	if err := s.env.FS.Mkdir(source.Path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	plan, err := recovery.Survey(source)
	if err != nil {
		return nil, err
	}
	return partition.Open(s.disks.envFor(entry, id), plan, cfg.Settings)
}
