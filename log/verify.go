package log

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/audit"
	"github.com/furrow/furrow/internal/store/catalog"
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
// error matches [ErrCorrupt].
func Verify(ctx context.Context, dir string, opts VerifyOptions) (Report, error) {
	report, err := examine(ctx, dir, examination{progress: opts.Progress})
	if n := len(report.Damage); err == nil && n > 1 {
		err = fmt.Errorf("%w (and %d more)", report.Damage[0], n-1)
	} else if err == nil && n == 1 {
		err = report.Damage[0]
	}
	if err != nil {
		err = fmt.Errorf("verify %s: %w", dir, err)
	}
	return report, err
}

// Repair makes a damaged store readable from end to end, and reports what that
// gave up. Every intact batch stays at its offset, and the lost offsets become a
// gap. Damaged bytes move to .lost files, which nothing deletes.
//
// Where a power cut has left a hole in the unsynced tail, [Open] would cut the log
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
	report, err := examine(ctx, dir, examination{progress: opts.Progress, mend: !opts.DryRun, needsAll: true})
	if err != nil {
		err = fmt.Errorf("repair %s: %w", dir, err)
	}
	return report, err
}

// examination is a run of Verify or Repair.
type examination struct {
	*Store
	Report
	mend        bool
	needsAll    bool // of the disks
	done, total int64
	progress    func(done, total int64)
}

func examine(ctx context.Context, dir string, e examination) (Report, error) {
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	s, err := newStore(dir, Options{ReadOnly: true})
	if err != nil {
		return Report{}, err
	}
	e.Store = s
	if e.mend {
		if err = s.lockDir(s.dir); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w: %w", ErrNotFound, err)
		}
	}
	if err == nil {
		err = errors.Join(e.run(ctx), s.release())
	}
	return e.Report, err
}

func (e *examination) run(ctx context.Context) error {
	if err := e.settleBackup(); err != nil {
		return err
	}
	root, err := catalog.Salvage(e.env.FS, e.dir, e.garbled)
	if err != nil {
		return err
	}
	if err := e.absences(root); err != nil {
		return err
	}
	for _, c := range root.Copies {
		e.Notes = append(e.Notes, fmt.Sprintf("%s looks like a copy of a partition: %s", c.Path, c.Reason))
	}
	if err := e.attach(root); err != nil {
		return err
	}
	if err := e.measure(root); err != nil {
		return err
	}
	for _, entry := range root.Catalog.Topics {
		for _, id := range entry.Existing() {
			if entry.Deleting {
				break
			}
			if err := e.partition(ctx, root, entry, id); err != nil {
				return err
			}
		}
	}
	if e.mend && len(e.Damage) > 0 {
		return root.Catalog.Save(e.env.FS, e.dir)
	}
	return nil
}

// absences reports the disks that are missing and of which nothing more is known.
// The others are reported with each of their partitions.
func (e *examination) absences(root *catalog.Root) error {
	if e.needsAll {
		return root.Complete()
	}
	for _, a := range root.Absent {
		if err := a.Err(); !errors.Is(err, ErrCorrupt) {
			return err
		}
		if len(a.Partitions) == 0 {
			e.Damage = append(e.Damage, &CorruptError{File: a.Path, Reason: a.Reason()})
		}
	}
	return nil
}

// garbled deals with a file in the root that cannot be parsed.
func (e *examination) garbled(path string, cause error) error {
	reason := strings.TrimPrefix(cause.Error(), fmt.Sprintf("%s: %v: ", path, ErrCorrupt))
	e.Damage = append(e.Damage, &CorruptError{File: path, Reason: reason})
	if !e.mend {
		return nil
	}
	lost, err := recovery.LostName(e.env.FS, path, 0)
	if err == nil {
		err = e.env.FS.Rename(path, lost)
	}
	if err == nil && strings.HasSuffix(path, sidefile.RecoveryCheckpoint) {
		err = vfs.Touch(e.env.FS, path) // it still says that Kafka has been here
	}
	e.SetAside = append(e.SetAside, lost)
	return err
}

func (e *examination) measure(root *catalog.Root) error {
	if e.progress == nil {
		e.progress = func(_, _ int64) {}
		return nil
	}
	for _, entry := range root.Catalog.Topics {
		for _, id := range entry.Existing() {
			size, err := logBytes(e.env.FS, root.Source(entry, id, true).Path)
			if err != nil {
				return err
			}
			e.total += size
		}
	}
	return nil
}

func (e *examination) partition(ctx context.Context, root *catalog.Root, entry catalog.Topic, id int) error {
	e.Partitions++
	source := root.Source(entry, id, true)
	for _, a := range root.Absent {
		if a.ID == entry.Placed[id] {
			e.Damage = append(e.Damage, &CorruptError{Topic: entry.Name, Partition: id, File: source.Path, Reason: a.Reason()})
			return nil
		}
	}
	plan, err := recovery.Survey(source)
	if errors.Is(err, recovery.ErrGone) {
		e.Damage = append(e.Damage, &CorruptError{Topic: entry.Name, Partition: id, File: source.Path, Reason: "the partition is gone"})
		return e.restart(root.Catalog, entry.Placed[id], source)
	}
	if err != nil {
		return err
	}
	found, err := audit.Inspect(ctx, plan, e.env.Dir(plan), func(bytes int64) {
		e.done += bytes
		e.progress(e.done, max(e.done, e.total))
	})
	if err != nil {
		return err
	}
	e.Segments, e.Records, e.Bytes = e.Segments+found.Segments, e.Records+found.Records, e.Bytes+found.Bytes
	e.Notes = append(e.Notes, found.Notes...)
	if !e.mend {
		e.Damage, e.Notes = append(e.Damage, found.Damage...), append(e.Notes, found.HoleNotes()...)
		return nil
	}
	losses := found.Losses()
	e.Damage = append(e.Damage, losses...)
	entry, _ = root.Catalog.Find(entry.Name)
	if len(losses) > 0 && !entry.Gaps {
		entry.Gaps = true
		root.Catalog = root.Catalog.With(entry)
		if err := root.Catalog.Save(e.env.FS, e.dir); err != nil {
			return err
		}
	}
	lost, err := found.Mend()
	e.SetAside = append(e.SetAside, lost...)
	return err
}

// restart makes an empty partition in place of one that is gone.
func (e *examination) restart(c catalog.Catalog, disk catalog.ID, source recovery.Source) error {
	if !e.mend {
		return nil
	}
	if err := vfs.MkdirAll(e.env.FS, source.Path); err != nil {
		return err
	}
	source.New, source.Live = true, false
	plan, err := recovery.Survey(source)
	if err != nil {
		return err
	}
	if err := plan.Apply(nil); err != nil {
		return err
	}
	// Replacing a file beside it syncs the new directory's name: the marker on an
	// extra disk, and later the catalog in the main one.
	if d, extra := c.Disk(disk); extra {
		return c.Mark(e.env.FS, d)
	}
	return nil
}
