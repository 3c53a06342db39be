package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/store/audit"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// Report is what an examination found, as log.Report describes it.
type Report struct {
	Partitions, Segments int
	Records, Bytes       int64
	Damage               []*logerr.CorruptError
	Notes                []string
	SetAside             []string
}

// ExamineOptions says how to examine a store. The zero value verifies it.
type ExamineOptions struct {
	Repair       bool
	NeedAllDisks bool                    // fail if one is missing, and do not report it as damage
	Progress     func(done, total int64) // may be nil
}

// examination is a run of Examine.
type examination struct {
	ExamineOptions
	Report
	env         *partition.Env
	disks       *diskSet
	journals    journal.Contents
	done, total int64
}

// Examine reads all of the store in dir without opening it, and repairs it if asked to.
func Examine(ctx context.Context, dir string, opts ExamineOptions) (Report, error) {
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	dir, err := absolute(dir)
	if err != nil {
		return Report{}, err
	}
	readOnly := Options{ReadOnly: true}
	if opts.Repair {
		readOnly.FileMode = storedMode(dir)
	}
	env, disks, err := newEnv(dir, readOnly)
	if err != nil {
		return Report{}, err
	}
	s := assemble(env, disks, readOnly)
	e := examination{ExamineOptions: opts, env: env, disks: disks}
	err = e.run(ctx)
	return e.Report, errors.Join(err, s.Close())
}

func (e *examination) run(ctx context.Context) error {
	if e.Repair {
		err := e.disks.lock(e.disks.main)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: %w", logerr.ErrNotFound, err)
		} else if err != nil {
			return err
		}
	}
	if err := e.disks.recoverBackup(); err != nil {
		return err
	}
	root, err := catalog.Salvage(e.env.FS, e.disks.main, e.garbled)
	if err != nil {
		return err
	}
	root.Catalog.FileMode = cmp.Or(root.Catalog.FileMode, e.disks.mode)
	if err := e.absences(root); err != nil {
		return err
	}
	for _, c := range root.Copies {
		e.Notes = append(e.Notes, fmt.Sprintf("%s looks like a copy of a partition: %s", c.Path, c.Reason))
	}
	e.Notes = append(e.Notes, root.BrokerNotes...)
	if err := e.disks.attach(root); err != nil {
		return err
	}
	if err := e.takeJournals(root); err != nil {
		return err
	}
	if err := e.measure(root); err != nil {
		return err
	}
	for _, entry := range root.Catalog.Topics() {
		for _, id := range entry.Existing() {
			if entry.Deleting {
				break
			}
			known := len(e.Damage)
			err := e.partition(ctx, root, entry, id)
			if (err != nil || len(e.Damage) > known) && e.deletedSince(entry) {
				e.Damage = e.Damage[:known]
				break
			}
			if err != nil {
				return err
			}
		}
	}
	if e.Repair && len(e.Damage) > 0 {
		return root.Catalog.Save(e.env.FS, e.disks.main)
	}
	return nil
}

// deletedSince reports whether a live writer has deleted a topic that was listed at first.
func (e *examination) deletedSince(listed catalog.Topic) bool {
	if e.Repair {
		return false
	}
	root, err := catalog.Salvage(e.env.FS, e.disks.main, func(_ string, cause error) error { return cause })
	if err != nil {
		return false
	}
	now, found := root.Catalog.Find(listed.Name)
	madeAnew := now.ID != listed.ID && !root.Changed // a topic that is not on record gets a new id at each look
	return !found || now.Deleting || madeAnew
}

// takeJournals replays the journals for a repair, and otherwise only reads them.
func (e *examination) takeJournals(root *catalog.Root) (err error) {
	if !e.Repair {
		e.journals, err = readJournals(e.env.FS, root, true)
		return err
	}
	lost, err := replayJournals(e.env.FS, root)
	e.SetAside = append(e.SetAside, lost...)
	if err != nil {
		return err
	}
	return root.RestoreStrayed()
}

// absences reports the disks that are missing and of which nothing more is known.
// The others are reported with each of their partitions.
func (e *examination) absences(root *catalog.Root) error {
	if e.NeedAllDisks {
		return root.Complete()
	}
	for _, a := range root.Absent {
		if err := a.Err(); !errors.Is(err, logerr.ErrCorrupt) {
			return err
		}
		if len(a.Partitions) == 0 {
			e.Damage = append(e.Damage, &logerr.CorruptError{File: a.Path, Reason: a.Reason()})
		}
	}
	return nil
}

// garbled deals with a file in the root that cannot be parsed.
func (e *examination) garbled(path string, cause error) error {
	reason := cause.Error()
	if malformed, ok := errors.AsType[*vfs.MalformedError](cause); ok {
		reason = malformed.Reason
	}
	e.Damage = append(e.Damage, &logerr.CorruptError{File: path, Reason: reason})
	if !e.Repair {
		return nil
	}
	lost, err := recovery.LostName(e.env.FS, path, 0)
	if err == nil {
		err = e.env.FS.Rename(path, lost)
	}
	if err == nil && filepath.Base(path) == sidefile.RecoveryCheckpoint {
		err = vfs.Touch(e.env.FS, path) // it still says that Kafka has been here
	}
	e.SetAside = append(e.SetAside, lost)
	return err
}

func (e *examination) measure(root *catalog.Root) error {
	if e.Progress == nil {
		e.Progress = func(_, _ int64) {}
		return nil
	}
	for _, entry := range root.Catalog.Topics() {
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
	source.Journal = e.journals[source.ID]
	for _, a := range root.Absent {
		if a.ID == entry.Placed[id] {
			e.Damage = append(e.Damage, &logerr.CorruptError{Topic: entry.Name, Partition: id, File: source.Path, Reason: a.Reason()})
			return nil
		}
	}
	plan, err := recovery.Survey(source)
	if errors.Is(err, recovery.ErrGone) {
		e.Damage = append(e.Damage, &logerr.CorruptError{Topic: entry.Name, Partition: id, File: source.Path, Reason: "the partition is gone"})
		return e.restart(root.Catalog, entry.Placed[id], source)
	}
	if err != nil {
		return err
	}
	found, err := audit.Inspect(ctx, plan, e.env.Dir(plan), func(bytes int64) {
		e.done += bytes
		e.Progress(e.done, max(e.done, e.total))
	})
	if err != nil {
		return err
	}
	e.Segments, e.Records, e.Bytes = e.Segments+found.Segments, e.Records+found.Records, e.Bytes+found.Bytes
	e.Notes = append(e.Notes, found.Notes...)
	if !e.Repair {
		damage, err := audit.Confirm(ctx, source, e.env.Dir, found.Damage)
		e.Damage, e.Notes = append(e.Damage, damage...), append(e.Notes, found.HoleNotes()...)
		return err
	}
	losses := found.Losses()
	e.Damage = append(e.Damage, losses...)
	entry, _ = root.Catalog.Find(entry.Name)
	if len(losses) > 0 && !entry.Gaps {
		entry.Gaps = true
		root.Catalog.Put(entry)
		if err := root.Catalog.Save(e.env.FS, e.disks.main); err != nil {
			return err
		}
	}
	lost, err := found.Repair()
	e.SetAside = append(e.SetAside, lost...)
	return err
}

// restart makes an empty partition in place of one that is gone.
func (e *examination) restart(c catalog.Catalog, disk catalog.ID, source recovery.Source) error {
	if !e.Repair {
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
