package store

import (
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

func (s *topicSet) delete(name string) error {
	entry, ok := s.catalog.Find(name)
	if !ok || name == catalog.StateTopic {
		return logerr.ErrNotFound
	}
	// Closing comes first: once the deletion may be recorded, no append may be
	// acknowledged.
	if t := s.topics[name]; t != nil {
		// A failed partition may be deleted too.
		_ = s.keeper.BetweenRounds(func(txn.NoRound) error { return closeAll(t.Layout().Partitions) })
		delete(s.topics, name)
		delete(s.byID, t.ID)
	}
	entry.Deleting = true
	s.catalog.Put(entry) // even if it cannot be recorded yet
	if err := s.catalog.put(entry, s.env.Space.Replace); err != nil {
		return err
	}
	return s.finishDelete(entry)
}

// finishDelete records a deletion if need be, and then removes the directories and the entry.
func (s *topicSet) finishDelete(entry catalog.Topic) error {
	if err := s.catalog.flush(); err != nil {
		return err
	}
	for _, id := range entry.All() {
		path := s.partitionPath(entry, id)
		// On a disk that has been unmounted, the directory only seems to be gone.
		if err := s.disks.anchors.check(path); err != nil {
			return err
		}
		if err := vfs.RemoveAll(s.env.FS, path); err != nil {
			return err
		}
	}
	for _, dir := range s.homes(entry) {
		if err := s.renewStarts(dir, entry.Name, entry.All(), s.env.Space.Replace); err != nil {
			return err
		}
		if err := vfs.SyncDir(s.env.FS, dir); err != nil {
			return err
		}
	}
	s.usage.changes += len(entry.All())
	if err := s.catalog.remove(entry.Name); err != nil {
		return err
	}
	_ = s.keeper.ForgetTopic(entry.ID) // no topic gets that id again, and the next Open forgets it too
	return nil
}
