package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/capture"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/store/backup"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// Backup makes dir a copy of the store as it is at one moment during the call.
func (s *Store) Backup(ctx context.Context, dir string, progress func(done, total int64)) (tally backup.Tally, err error) {
	const maxTries = 5
	if err := ctx.Err(); err != nil {
		return tally, err
	}
	target, err := s.claimBackup(dir)
	if err != nil {
		return tally, err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	try := func() (backup.Tally, error) {
		captures := map[*Partition]*capture.Capture{}
		defer func() {
			for _, c := range captures {
				c.Release()
			}
		}()
		snapshot, err := s.snapshot(captures)
		if err != nil {
			return backup.Tally{}, err
		}
		return target.Write(ctx, snapshot, progress)
	}
	for range maxTries {
		tally, err = try()
		if !errors.Is(err, capture.ErrLost) {
			return tally, err
		}
	}
	return tally, fmt.Errorf("%w: gave up after %d tries: %w", logerr.ErrConflict, maxTries, err)
}

func (s *Store) claimBackup(dir string) (*backup.Target, error) {
	var id catalog.ID
	var own []string
	var mode vfs.Perm
	err := s.Topics.change(func(set *topicSet) error {
		id, own, mode = set.catalog.Store, set.disks.paths(), set.disks.mode
		return nil
	})
	switch {
	case errors.Is(err, logerr.ErrReadOnly):
		return nil, fmt.Errorf("%w: only the writer can hold a store still; call Backup there, or open the store for writing", err)
	case err != nil:
		return nil, err
	case dir == "":
		return nil, fmt.Errorf("%w: the directory has no name", logerr.ErrInvalid)
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for _, home := range own {
		if rel, err := filepath.Rel(withoutLinks(home), withoutLinks(dir)); err == nil && filepath.IsLocal(rel) {
			return nil, fmt.Errorf("%w: that is the store's own directory %s, or inside it", logerr.ErrInvalid, home)
		}
	}
	target, err := backup.Claim(mode.For(dir), dir, id)
	if err == nil {
		restrict(s.env.Logger, dir, mode)
	}
	return target, err
}

// withoutLinks follows the symbolic links in as much of a path as exists.
func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(withoutLinks(parent), filepath.Base(path))
	}
	return path
}

// snapshot captures all partitions at one moment. It leaves what it has captured in
// captures, for the caller to release.
func (s *Store) snapshot(captures map[*Partition]*capture.Capture) (snapshot backup.Snapshot, err error) {
	// Preparing a capture may read the log, so as little of that as can be is left
	// for when the registry is locked. That is also when a failure counts.
	for _, p := range s.Topics.allPartitions() {
		c, err := p.writable.Captures.Begin()
		if err == nil {
			captures[p] = c
		}
	}
	err = s.Topics.change(func(set *topicSet) error {
		snapshot, err = set.snapshot(captures)
		return err
	})
	return snapshot, err
}

func (s *topicSet) snapshot(captures map[*Partition]*capture.Capture) (backup.Snapshot, error) {
	snapshot := backup.Snapshot{Catalog: catalog.Catalog{Store: s.catalog.Store, Epoch: s.catalog.Epoch, FileMode: s.catalog.FileMode}}
	var all []*capture.Capture
	exists := map[[16]byte]bool{}
	for _, entry := range s.catalog.Topics() {
		t := s.topics[entry.Name]
		if t == nil {
			continue // its creation or deletion is unfinished
		}
		exists[t.ID] = true
		snapshot.Catalog.Put(standalone(entry))
		for _, p := range t.Layout().Partitions {
			if captures[p] == nil {
				c, err := p.writable.Captures.Begin()
				if err != nil {
					return backup.Snapshot{}, err
				}
				captures[p] = c
			}
			all = append(all, captures[p])
			snapshot.Parts = append(snapshot.Parts, backup.Part{
				TopicPartition: sidefile.TopicPartition{Topic: t.Name, Partition: p.ID}, Capture: captures[p],
			})
		}
	}
	strays := s.keeper.PauseCommits(func(topic [16]byte) bool { return exists[topic] }, func(turn txn.Turn) { capture.Take(turn, all) })
	for i, part := range snapshot.Parts {
		snapshot.Parts[i].PendingOffsets = part.PendingMarkers()
		if part.Topic == catalog.StateTopic {
			snapshot.Parts[i].PendingOffsets += strays
		}
	}
	return snapshot, nil
}

// standalone returns a topic's entry for a store in one directory, with the
// partitions that exist and no work left to do.
func standalone(entry catalog.Topic) catalog.Topic {
	entry.Placed = nil
	if entry.Creating {
		entry.Partitions, entry.Creating = entry.Count(), false
		if entry.Partitions > 0 {
			entry.Held = nil
		}
	}
	return entry
}
