package store

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/store/catalog"
)

// journalSet is the journals of a writable store's directories. A nil one has none. It is
// not safe for concurrent use.
type journalSet struct {
	env          *partition.Env
	maxFileBytes int64
	byDir        map[string]*journal.Journal
}

func newJournalSet(env *partition.Env, opts Options) *journalSet {
	if opts.ReadOnly || opts.NoJournal {
		return nil
	}
	maxFileBytes := int64(64 << 20)
	if opts.MaxBytes > 0 {
		maxFileBytes = min(maxFileBytes, opts.MaxBytes/128)
	}
	return &journalSet{env: env, maxFileBytes: maxFileBytes, byDir: map[string]*journal.Journal{}}
}

// add makes the journals of the store's directories.
func (s *journalSet) add(dirs []string) {
	if s == nil {
		return
	}
	for _, dir := range dirs {
		s.byDir[dir] = journal.New(journal.Config{
			FS: s.env.FS, Dir: dir, Logger: s.env.Logger, MaxFileBytes: s.maxFileBytes, GrowBytes: s.env.FS.MapWindow(dir),
		})
	}
}

// of returns the journal of one of them, or nil.
func (s *journalSet) of(dir string) *journal.Journal {
	if s == nil {
		return nil
	}
	return s.byDir[dir]
}

// start lets the journals be used, once the last writer's are gone.
func (s *journalSet) start() {
	if s == nil {
		return
	}
	for _, j := range s.byDir {
		j.Start()
	}
}

func (s *journalSet) close() {
	if s == nil {
		return
	}
	for _, j := range s.byDir {
		j.Close()
	}
}

// readJournals returns what the last writer has left in the store's journals. For a
// reader beside a writer that is nothing, since the page cache has it all.
func readJournals(fsys vfs.FS, root *catalog.Root, live bool) (journal.Contents, error) {
	dirs := dirsWithJournal(root)
	if len(dirs) == 0 {
		return nil, nil
	}
	if live {
		if locked, err := fsys.Locked(filepath.Join(root.Dirs[0].Path, lockName)); locked || err != nil {
			return nil, err
		}
	}
	return journal.Read(fsys, dirs)
}

func dirsWithJournal(root *catalog.Root) (dirs []string) {
	for _, d := range root.Dirs {
		if slices.ContainsFunc(journal.Names[:], d.Has) {
			dirs = append(dirs, d.Path)
		}
	}
	return dirs
}

// stateLogLast puts topics in the order of their replay. The journal may hold a decision
// that it has not synced, and that must not reach the disk before its transaction's batches.
func stateLogLast[T any](topics []T, name func(T) string) []T {
	i := slices.IndexFunc(topics, func(t T) bool { return name(t) == catalog.StateTopic })
	if i < 0 {
		return topics
	}
	return slices.Concat(topics[:i], topics[i+1:], topics[i:i+1])
}

// retireJournals removes the last writer's journals, which have been replayed. If a part
// of them could not be, it sets them aside instead, and returns their new paths.
func retireJournals(fsys vfs.FS, root *catalog.Root, unreplayed bool) (lost []string, err error) {
	for _, dir := range dirsWithJournal(root) {
		if unreplayed {
			var paths []string
			paths, err = setJournalAside(fsys, dir)
			lost = append(lost, paths...)
		} else {
			err = journal.Remove(fsys, dir)
		}
		if err != nil {
			return lost, err
		}
	}
	return lost, nil
}

func setJournalAside(fsys vfs.FS, dir string) (lost []string, err error) {
	for _, name := range journal.Names {
		path := filepath.Join(dir, name)
		to, err := recovery.LostName(fsys, path, 0)
		if err == nil {
			err = fsys.Rename(path, to)
		}
		if vfs.IgnoreMissing(err) != nil {
			return lost, err
		}
		if err == nil {
			lost = append(lost, to)
		}
	}
	return lost, vfs.SyncDir(fsys, dir)
}

// replayStrays comes before the partitions that a broker has set aside get their names
// back. After a crash they would pass for the broker's, in which nothing is replayed.
// The state log never does.
func replayStrays(fsys vfs.FS, root *catalog.Root) error {
	contents, err := readJournals(fsys, root, false)
	if err != nil {
		return err
	}
	for tp := range root.Strayed {
		if tp.Topic == catalog.StateTopic {
			continue
		}
		entry, _ := root.Catalog.Find(tp.Topic)
		source := root.Source(entry, tp.Partition, false)
		source.FS, source.Journal = fsys, contents[source.ID]
		if _, err := recovery.ReplayOnly(source); err != nil {
			return err
		}
	}
	return nil
}

// replayJournals is for a repair, which must find all records in the segments.
func replayJournals(fsys vfs.FS, root *catalog.Root) (lost []string, err error) {
	contents, err := readJournals(fsys, root, false)
	if err != nil {
		return nil, err
	}
	anyUnreplayed := false
	for _, entry := range stateLogLast(root.Catalog.Topics(), func(t catalog.Topic) string { return t.Name }) {
		for _, id := range entry.Existing() {
			source := root.Source(entry, id, false)
			source.Journal = contents[source.ID]
			unreplayed, failure := recovery.ReplayOnly(source)
			anyUnreplayed, err = anyUnreplayed || unreplayed, errors.Join(err, failure)
		}
		if err != nil {
			return nil, err
		}
	}
	return retireJournals(fsys, root, anyUnreplayed)
}
