package log

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/store/backup"
	"github.com/furrow/furrow/internal/store/catalog"
)

// BackupOptions says how to back up a store. The zero BackupOptions is fine.
type BackupOptions struct {
	// Progress is told, now and then, how many of the store's log bytes have been
	// copied or kept. It counts from 0 again if the backup has to start over. It
	// must not wait for a [Partition.Compact]. The default is to tell nobody.
	Progress func(done, total int64)
}

// BackupReport is what [Store.Backup] did. It counts the bytes of log files, and
// not those of indexes and other small files.
type BackupReport struct {
	Copied int64 // written by this backup
	Kept   int64 // there from an earlier one
}

// Backup makes dir a copy of the store as it is at one moment during the call: its
// topics, records, transactions, group offsets and producer sequences. It is durable
// on return, and opens as a store. A later Backup to the same directory copies only
// what has changed. However a Backup ends, dir opens as the last one that finished,
// or as this one; if there is neither, [Open] fails with [ErrCorrupt].
//
// Appends, commits and reads go on. Retention and compaction of a partition wait
// until it is copied. Cutting its end or deleting its topic before then makes the
// backup start over, and after a few times fail with [ErrConflict]. Segments that
// [DropOldest] deletes before then are missing from the copy, even if the copy's
// groups have yet to consume them.
//
// The directory must be missing, empty, or a backup of this store that has taken no
// appends or commits since; anything else is [ErrConflict]. It is [ErrLocked] while
// a writer or another Backup has it, and [ErrInvalid] inside the store. A read-only
// store cannot be backed up, since only its writer can hold it still.
func (s *Store) Backup(ctx context.Context, dir string, opts BackupOptions) (BackupReport, error) {
	if opts.Progress == nil {
		opts.Progress = func(_, _ int64) {}
	}
	tally, err := s.backUp(ctx, dir, opts.Progress)
	if err != nil {
		return BackupReport{}, fmt.Errorf("back up to %s: %w", dir, err)
	}
	return BackupReport(tally), nil
}

func (s *Store) backUp(ctx context.Context, dir string, progress func(done, total int64)) (tally backup.Tally, err error) {
	const mostTries = 5
	if err := ctx.Err(); err != nil {
		return tally, err
	}
	target, err := s.claimBackup(dir)
	if err != nil {
		return tally, err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	try := func() (backup.Tally, error) {
		captures := map[*Partition]*partition.Capture{}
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
	for range mostTries {
		if tally, err = try(); !errors.Is(err, partition.ErrCaptureLost) {
			return tally, err
		}
	}
	return tally, fmt.Errorf("%w: gave up after %d tries: %w", ErrConflict, mostTries, err)
}

func (s *Store) claimBackup(dir string) (*backup.Target, error) {
	s.mu.Lock()
	err, id, own := s.writable(), s.catalog.Store, s.directories()
	s.mu.Unlock()
	switch {
	case errors.Is(err, ErrReadOnly):
		return nil, fmt.Errorf("%w: only the writer can hold a store still; call Backup there, or open the store for writing", err)
	case err != nil:
		return nil, err
	case dir == "":
		return nil, fmt.Errorf("%w: the directory has no name", ErrInvalid)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	for _, home := range own {
		if rel, err := filepath.Rel(withoutLinks(home), withoutLinks(dir)); err == nil && filepath.IsLocal(rel) {
			return nil, fmt.Errorf("%w: that is the store's own directory %s, or inside it", ErrInvalid, home)
		}
	}
	return backup.Claim(vfs.For(dir), dir, id)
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
func (s *Store) snapshot(captures map[*Partition]*partition.Capture) (backup.Snapshot, error) {
	// Preparing a capture may read the log, so as little of that as can be is left
	// for when mu is held. That is also when a failure counts.
	s.mu.Lock()
	early := partitionsOf(slices.Collect(maps.Values(s.topics)))
	s.mu.Unlock()
	for _, p := range early {
		if c, err := p.engine.Capture(); err == nil {
			captures[p] = c
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writable(); err != nil {
		return backup.Snapshot{}, err
	}
	snapshot := backup.Snapshot{Catalog: catalog.Catalog{Store: s.catalog.Store, Epoch: s.catalog.Epoch}}
	var all []*partition.Capture
	exists := map[[16]byte]bool{}
	for _, entry := range s.catalog.Topics {
		t := s.topics[entry.Name]
		if t == nil {
			continue // its creation or deletion is unfinished
		}
		snapshot.Catalog.Topics, exists[t.id] = append(snapshot.Catalog.Topics, standalone(entry)), true
		for _, p := range t.shape.Load().partitions {
			if captures[p] == nil {
				c, err := p.engine.Capture()
				if err != nil {
					return backup.Snapshot{}, err
				}
				captures[p] = c
			}
			all = append(all, captures[p])
			snapshot.Parts = append(snapshot.Parts, backup.Part{
				TopicPartition: sidefile.TopicPartition{Topic: t.name, Partition: p.id}, Capture: captures[p],
			})
		}
	}
	strays := s.keeper.Still(func(topic [16]byte) bool { return exists[topic] }, func() { partition.Take(all) })
	for i, part := range snapshot.Parts {
		snapshot.Parts[i].Owed = part.Capture.Owed()
		if part.Topic == catalog.StateTopic {
			snapshot.Parts[i].Owed += strays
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

// settleBackup deals with a backup into the store's directory that was interrupted.
// Without the lock, it only changes how the directory is seen.
func (s *Store) settleBackup() (err error) {
	if len(s.locks) > 0 {
		return backup.Settle(vfs.For(s.dir), s.dir)
	}
	s.env.FS, err = backup.View(s.env.FS, s.dir)
	return err
}
