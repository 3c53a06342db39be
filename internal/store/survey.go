package store

import (
	"log/slog"
	"sync"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
)

// surveyed is a topic whose recovery is planned.
type surveyed struct {
	entry catalog.Topic
	cfg   Config
	plans []*recovery.Plan // those of entry.Existing
}

// discover reads the directories. A store that holds the main one's lock takes the others'
// here, before it reads a log.
func (s *diskSet) discover(newID func() catalog.ID) (*catalog.Root, error) {
	root, err := catalog.Discover(s.env.FS, s.main, s.named, newID)
	if err != nil {
		return nil, err
	}
	return root, s.attach(root)
}

// survey plans the recovery of every topic that skip does not rule out. It changes no file.
func survey(fsys vfs.FS, root *catalog.Root, readOnly bool, skip func(catalog.Topic) bool) ([]surveyed, error) {
	var topics []surveyed
	journals := sync.OnceValues(func() (journal.Contents, error) { return readJournals(fsys, root, readOnly) })
	for _, entry := range root.Catalog.Topics() {
		if entry.Deleting || len(entry.Existing()) == 0 || skip(entry) {
			continue
		}
		cfg, err := configOf(entry)
		if err != nil {
			return nil, err
		}
		t := surveyed{entry: entry, cfg: cfg}
		contents, err := journals()
		if err != nil {
			return nil, err
		}
		for _, id := range entry.Existing() {
			source := root.Source(entry, id, readOnly)
			source.Journal = contents[source.ID]
			plan, err := recovery.Survey(source)
			if err != nil {
				return nil, err
			}
			t.plans = append(t.plans, plan)
		}
		topics = append(topics, t)
	}
	return topics, nil
}

func warnOfCopies(logger *slog.Logger, root *catalog.Root) {
	for _, note := range root.BrokerNotes {
		logger.Warn("a Kafka broker has changed the store", "change", note)
	}
	for _, c := range root.Copies {
		logger.Warn("a directory looks like a copy of a partition", "directory", c.Path, "reason", c.Reason)
	}
}
