package store

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/store/catalog"
)

// topicSet keeps the open topics, the catalog and the directories in step. It is not safe
// for concurrent use: the [Registry] owns it.
type topicSet struct {
	store  *Store // for the partitions
	env    *partition.Env
	keeper *state.Keeper // nil when read-only

	disks   *diskSet
	catalog catalogFile
	topics  map[string]*Topic
	byID    map[[16]byte]*Topic // the same topics
	retired []*Topic            // replaced in a read-only store, and perhaps still being read

	savedStarts map[string]sidefile.Checkpoint // by directory, where it is known
	usage       diskUsage
	stamp       catalog.Stamp // from before a read-only store's last reload
}

// sorted leaves out the state topic.
func (s *topicSet) sorted() []*Topic {
	all := slices.SortedFunc(maps.Values(s.topics), byName)
	return slices.DeleteFunc(all, func(t *Topic) bool { return t.Name == catalog.StateTopic })
}

func byName(a, b *Topic) int { return strings.Compare(a.Name, b.Name) }

// stateLog returns nil until the store has needed one.
func (s *topicSet) stateLog() *Partition {
	if t := s.topics[catalog.StateTopic]; t != nil {
		return t.Layout().Partitions[0]
	}
	return nil
}

// home returns the one of the store's directories that holds a partition.
func (s *topicSet) home(entry catalog.Topic, id int) string {
	return s.catalog.Home(s.disks.main, entry, id)
}

// homes returns those that hold any of a topic's.
func (s *topicSet) homes(entry catalog.Topic) []string {
	ids := entry.All()
	return slices.DeleteFunc(s.disks.paths(), func(dir string) bool {
		return !slices.ContainsFunc(ids, func(id int) bool { return s.home(entry, id) == dir })
	})
}

func (s *topicSet) partitionPath(entry catalog.Topic, id int) string {
	return filepath.Join(s.home(entry, id), catalog.DirName(entry.Name, id))
}

func (s *topicSet) replace(path string, data []byte) error { return vfs.Replace(s.env.FS, path, data) }

// foldCatalog only logs a failure, since the changes are as safe where they are.
func (s *topicSet) foldCatalog() {
	if err := s.catalog.fold(); err != nil {
		s.env.Logger.Warn("cannot fold "+catalog.ChangesName+" into "+catalog.FileName, "store", s.disks.main, "error", err)
	}
}

// openTopic opens a surveyed topic's partitions and adds it to the set.
func (s *topicSet) openTopic(found surveyed) error {
	t := &Topic{Name: found.entry.Name, ID: found.entry.ID}
	var partitions []*Partition
	for i, id := range found.entry.Existing() {
		engine, err := partition.Open(s.disks.envFor(found.entry, id), found.plans[i], found.cfg.Settings)
		if err != nil {
			return errors.Join(err, closeAll(partitions))
		}
		p := &Partition{Topic: t.Name, ID: id, store: s.store}
		p.attach(engine)
		partitions = append(partitions, p)
	}
	if found.entry.Creating {
		found.cfg.Partitions = found.entry.Count()
	}
	t.layout.Store(&Layout{found.cfg, partitions})
	s.topics[t.Name], s.byID[t.ID] = t, t
	return nil
}

// close ends the commits, then the partitions, and unlocks the directories last.
func (s *topicSet) close() error {
	if s.keeper != nil {
		s.keeper.Close()
	}
	err := closeAll(partitionsOf(slices.AppendSeq(s.retired, maps.Values(s.topics))))
	s.disks.journals.close()
	s.env.Cleaner.Scheduler.Close()
	s.env.Space.Close()
	return errors.Join(err, s.disks.unlock())
}
