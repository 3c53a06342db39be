package log

import (
	"context"
	"fmt"

	"github.com/furrow/furrow/internal/store"
)

// Report is what [Verify] or [Repair] found.
type Report struct {
	Partitions, Segments int
	Records, Bytes       int64 // those that are intact

	// Damage lists what cannot be read. An entry without a Topic is a disk, or a
	// file in the store's root; one whose File is a directory is a whole partition.
	Damage []*CorruptError

	// Notes describe what is not damage and is set right by itself, such as an
	// index to be rebuilt or the unsynced tail that a crash leaves, holes included.
	// They also name any copy of a partition that lies in the store.
	Notes []string

	// SetAside lists the .lost files to which Repair moved bytes.
	SetAside []string
}

// VerifyOptions says how to verify a store. The zero VerifyOptions is fine.
type VerifyOptions struct {
	// Progress is told, now and then, how many of the store's log bytes have
	// been read. The default is to tell nobody.
	Progress func(done, total int64)
}

// RepairOptions says how to repair a store. The zero RepairOptions is fine.
type RepairOptions struct {
	// DryRun reports what would be given up, and changes nothing.
	DryRun bool

	// Progress is as in [VerifyOptions].
	Progress func(done, total int64)
}

// Verify reads and decodes every batch of the store in dir, and checks the files
// around them. It changes nothing, and works beside a live writer and on a store
// too damaged to open. If it finds damage, the report lists all of it and the
// error matches [ErrCorrupt]. What a live writer removes or rewrites meanwhile is
// no damage, though the report's counts may then leave it out.
func Verify(ctx context.Context, dir string, opts VerifyOptions) (Report, error) {
	report, err := store.Examine(ctx, dir, store.ExamineOptions{Progress: opts.Progress})
	if n := len(report.Damage); err == nil && n > 1 {
		err = fmt.Errorf("%w (and %d more)", report.Damage[0], n-1)
	} else if err == nil && n == 1 {
		err = report.Damage[0]
	}
	if err != nil {
		err = fmt.Errorf("verify %s: %w", dir, err)
	}
	return Report(report), err
}

// Repair makes a damaged store readable from end to end, and reports what that
// gave up. Every intact batch stays at its offset, and the lost offsets become a
// gap. Damaged bytes move to .lost files, which nothing deletes.
//
// Where a power cut has left a hole in the unsynced tail, [Open] would end the log
// there. Repair keeps the batches after it, and lists the hole as damage given up.
// To Verify and a dry run, such a hole is only a note.
//
// A partition that is gone starts again, empty and at offset 0. Without a
// readable furrow.json, topics get the default settings. The store must be
// closed, or the error is [ErrLocked]. An interrupted repair can be run again.
//
// A missing disk may only be unmounted, so Repair gives up none of its partitions
// and fails as [Open] does.
func Repair(ctx context.Context, dir string, opts RepairOptions) (Report, error) {
	report, err := store.Examine(ctx, dir, store.ExamineOptions{Progress: opts.Progress, Repair: !opts.DryRun, NeedAllDisks: true})
	if err != nil {
		err = fmt.Errorf("repair %s: %w", dir, err)
	}
	return Report(report), err
}
