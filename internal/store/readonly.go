package store

import (
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/store/catalog"
)

func (s *topicSet) openReadOnly() error {
	if err := s.disks.recoverBackup(); err != nil {
		return err
	}
	root, err := s.reload()
	if err != nil {
		return err
	}
	warnOfCopies(s.env.Logger, root)
	return nil
}

// noID stands in for the id of a topic that no writer has given one yet.
func noID() catalog.ID { return catalog.ID{} }

// isCurrent reports whether the open topic of that name is the one that entry describes.
func (s *topicSet) isCurrent(root *catalog.Root, entry catalog.Topic) bool {
	t := s.topics[entry.Name]
	return t != nil && (t.ID == entry.ID || t.ID == noID()) &&
		slices.EqualFunc(t.Layout().Partitions, entry.Existing(), func(p *Partition, id int) bool {
			return filepath.Base(p.Engine.Dir().Path) == root.DirName(entry.Name, id)
		})
}

// surveyChanged surveys the topics that are not current.
func (s *topicSet) surveyChanged() (*catalog.Root, []surveyed, error) {
	root, err := s.disks.discover(noID)
	if err != nil {
		return nil, nil, err
	}
	s.catalog.Epoch = root.Catalog.Epoch
	topics, err := survey(s.env.FS, root, true, func(entry catalog.Topic) bool { return s.isCurrent(root, entry) })
	return root, topics, err
}

// reload brings a read-only store's topics up to date, and returns what its directories hold.
func (s *topicSet) reload() (*catalog.Root, error) {
	stamp := catalog.StampOf(s.env.FS, s.disks.main)
	s.stamp = catalog.Stamp{}
	root, topics, err := s.surveyChanged()
	if err != nil {
		// The writer may have deleted something between two of our reads.
		root, topics, err = s.surveyChanged()
	}
	if err != nil {
		return nil, err
	}
	for name, t := range s.topics {
		entry, ok := root.Catalog.Find(name)
		if !ok || entry.Deleting || !s.isCurrent(root, entry) {
			delete(s.topics, name)
			delete(s.byID, t.ID)
			s.retired = append(s.retired, t)
		} else if cfg, err := configOf(entry); err == nil && !entry.Creating {
			t.layout.Store(&Layout{cfg, t.Layout().Partitions})
		}
	}
	for _, t := range topics {
		if err := s.openTopic(t); err != nil {
			return nil, err
		}
		s.warnOfTornTails(t.plans)
	}
	s.stamp = stamp
	return root, nil
}

// isFresh reports whether a read-only store has that topic, and no reason to think that it has changed.
func (s *topicSet) isFresh(name string) bool {
	return s.topics[name] != nil && s.stamp.Matches(catalog.StampOf(s.env.FS, s.disks.main))
}

// warnOfTornTails tells of logs that end early for readers, and that no writer is about
// to complete.
func (s *topicSet) warnOfTornTails(plans []*recovery.Plan) {
	for _, plan := range plans {
		if !plan.Broken {
			continue
		}
		if locked, err := s.env.FS.Locked(s.disks.path(lockName)); err == nil && !locked {
			s.env.Logger.Warn("reads end at a torn or damaged tail, which the next writable open sets aside; verify shows what lies beyond",
				"partition", plan.Source.String(), "end", plan.End.Offset)
		}
	}
}
