package log

import (
	"context"
	"fmt"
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
// until it is copied. Truncating its end or deleting its topic before then makes the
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
	tally, err := s.inner.Backup(ctx, dir, opts.Progress)
	if err != nil {
		return BackupReport{}, fmt.Errorf("back up to %s: %w", dir, err)
	}
	return BackupReport(tally), nil
}
