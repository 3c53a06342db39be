package log

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/store/catalog"
)

// EnsureTopic creates the topic, or makes cfg its whole Config: a field left
// zero goes back to its default. The change is durable on return.
//
// A name has 1 to 249 ASCII letters, digits, '.', '_' and '-', as in Kafka.
//
// A broker may hold only some of a topic's partitions. So for a topic that Kafka
// wrote, the first cfg.Partitions gives the count, and the missing partitions are
// created empty.
//
// A change of settings works on a full disk, so a lower RetainBytes can drain it.
func (s *Store) EnsureTopic(name string, cfg Config) (*Topic, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(s.writable(), catalog.CheckName(name), cfg.validate()); err != nil {
		return nil, fmt.Errorf("topic %q: %w", name, err)
	}
	if err := s.ensure(name, cfg); err != nil {
		return nil, fmt.Errorf("topic %q: %w", name, err)
	}
	return s.topics[name], nil
}

func (s *Store) ensure(name string, cfg Config) error {
	old, exists := s.catalog.Find(name)
	if old.Deleting {
		if err := s.finish(old); err != nil {
			return err
		}
		old, exists = catalog.Topic{}, false
	}
	t := s.topics[name]
	// Partitions that could not be added earlier must not hold up the settings.
	onlySettings := t != nil && (cfg.Partitions == 0 || cfg.Partitions == t.Config().Partitions || cfg.Partitions == len(old.All())-len(old.Strays()) && len(old.Strays()) > 0)
	entry := old
	entry.Settings, entry.Gaps = cfg.stored(), old.Gaps || cfg.Compact || name == catalog.StateTopic // which older releases compact
	switch {
	case !exists:
		if err := s.catalog.CheckNew(name); err != nil {
			return err
		}
		entry.Name, entry.ID, entry.Partitions, entry.Creating = name, catalog.NewID(), max(cfg.Partitions, 1), true
	case cfg.Partitions == 0:
	case cfg.Partitions == old.Partitions || onlySettings:
		entry.Guessed = false
	case old.Partitions > 0 && !old.Guessed:
		return fmt.Errorf("%w: its partition count is %d, not %d", ErrConflict, old.Partitions, cfg.Partitions)
	case cfg.Partitions <= slices.Max(old.All()):
		return fmt.Errorf("%w: it has a partition %d, so its count is not %d", ErrConflict, slices.Max(old.All()), cfg.Partitions)
	default:
		entry.Partitions, entry.Held, entry.Creating, entry.Guessed = cfg.Partitions, old.Existing(), true, false
	}
	if entry.Creating && !old.Creating {
		var err error
		if entry, err = s.place(entry, old.All()); err != nil {
			return err
		}
	}
	if entry.Creating || entry.Settings != old.Settings || entry.Guessed != old.Guessed || s.unsure {
		write := s.replace
		if onlySettings || name == catalog.StateTopic {
			write = s.env.Space.Replace
		}
		if err := s.record(s.catalog.With(entry), write); err != nil {
			return err
		}
	}
	if t != nil {
		was := t.shape.Load()
		cfg.Partitions = was.config.Partitions
		for _, p := range was.partitions {
			p.engine.Configure(cfg.effective())
		}
		t.shape.Store(&shape{cfg, was.partitions})
		if cfg.Sync != was.config.Sync || cfg.SyncInterval != was.config.SyncInterval {
			// What was appended under the old promise does not wait for the new.
			// A partition that fails has logged it, and says so at its next append.
			parallel.Each(was.partitions, (*Partition).Sync)
		}
	}
	if onlySettings {
		return nil
	}
	return s.finish(entry)
}

// record saves the catalog. After a failure the file may hold either version.
func (s *Store) record(c catalog.Catalog, write func(path string, data []byte) error) error {
	data, err := c.Marshal()
	if err == nil {
		err = write(s.path(catalog.FileName), data)
	}
	s.unsure = err != nil
	if err == nil {
		s.catalog = c
	}
	s.env.Space.Refill()
	return err
}

// finish carries out the creation or deletion that an entry records.
func (s *Store) finish(entry catalog.Topic) error {
	switch {
	case entry.Deleting:
		return s.erase(entry)
	case entry.Creating:
		return s.create(entry)
	default:
		return nil
	}
}

func (s *Store) create(entry catalog.Topic) error {
	config, err := configOf(entry)
	if err != nil {
		return err
	}
	var added []*Partition
	for _, id := range entry.All() {
		if !slices.Contains(entry.Held, id) {
			added = append(added, &Partition{id: id, topic: entry.Name, store: s})
		}
	}
	err = cmp.Or(parallel.Each(added, func(p *Partition) (err error) {
		p.engine, err = s.createPartition(entry, p.id, config)
		return err
	})...)
	for _, dir := range s.homes(entry) {
		if err == nil {
			err = vfs.SyncDir(s.env.FS, dir)
		}
	}
	entry.Creating, entry.Held = false, nil
	if err == nil {
		err = s.record(s.catalog.With(entry), s.env.Space.Replace)
	}
	if err != nil {
		return errors.Join(err, closeAll(slices.DeleteFunc(added, func(p *Partition) bool { return p.engine == nil })))
	}

	t := s.topics[entry.Name]
	if t == nil {
		t = &Topic{store: s, name: entry.Name, id: entry.ID}
		s.topics[t.name] = t
	} else {
		added = append(added, t.shape.Load().partitions...)
		slices.SortFunc(added, func(a, b *Partition) int { return a.id - b.id })
	}
	t.shape.Store(&shape{config, added})
	return nil
}

// createPartition is the recovery of a directory that may be empty, so it also
// finishes an earlier attempt, and overwrites nothing.
func (s *Store) createPartition(entry catalog.Topic, id int, config Config) (*partition.Partition, error) {
	source := entry.Source(s.env.FS, s.home(entry, id), id)
	source.New = true
	if err := s.env.FS.Mkdir(source.Path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	plan, err := recovery.Survey(source)
	if err != nil {
		return nil, err
	}
	return partition.Open(s.envFor(entry, id), plan, config.effective())
}

// DeleteTopic deletes the topic and all its records, durably. Calls on the
// [Topic] and its partitions return [ErrClosed] from then on, even if the
// deletion fails; calling DeleteTopic again then retries it. It works on a full
// disk.
func (s *Store) DeleteTopic(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.delete(name); err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	return nil
}

func (s *Store) delete(name string) error {
	if err := s.writable(); err != nil {
		return err
	}
	entry, ok := s.catalog.Find(name)
	if !ok || name == catalog.StateTopic {
		return ErrNotFound
	}
	// Closing comes first: once the deletion may be recorded, no append may be
	// acknowledged.
	if t := s.topics[name]; t != nil {
		// A failed partition may be deleted too.
		_ = s.keeper.BetweenRounds(func() error { return closeAll(t.shape.Load().partitions) })
		delete(s.topics, name)
	}
	entry.Deleting = true
	s.catalog, s.unsure = s.catalog.With(entry), true
	return s.erase(entry)
}

func (s *Store) erase(entry catalog.Topic) error {
	if s.unsure {
		if err := s.record(s.catalog, s.env.Space.Replace); err != nil {
			return err
		}
	}
	for _, id := range entry.All() {
		if err := vfs.RemoveAll(s.env.FS, s.partitionPath(entry, id)); err != nil {
			return err
		}
	}
	for _, dir := range s.homes(entry) {
		if err := s.saveStartsIn(dir, s.env.Space.Replace); err != nil {
			return err
		}
		if err := vfs.SyncDir(s.env.FS, dir); err != nil {
			return err
		}
	}
	if err := s.record(s.catalog.Without(entry.Name), s.env.Space.Replace); err != nil {
		return err
	}
	_ = s.keeper.ForgetTopic(entry.ID) // no topic gets that id again, and the next Open forgets it too
	return nil
}

func (s *Store) replace(path string, data []byte) error { return vfs.Replace(s.env.FS, path, data) }
