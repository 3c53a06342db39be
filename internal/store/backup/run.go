package backup

import (
	"context"
	"errors"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/capture"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/segment"
)

// Snapshot is a store as it was at one moment.
type Snapshot struct {
	Catalog catalog.Catalog // of a store in one directory
	Parts   []Part
}

// Part is one of its partitions.
type Part struct {
	sidefile.TopicPartition
	*capture.Capture

	// PendingOffsets is how many offsets a writable open of the copy will use up.
	PendingOffsets int64
}

// Tally counts the bytes of log files.
type Tally struct{ Copied, Kept int64 }

// run is one attempt to bring a target up to date.
type run struct {
	*Target
	Tally
	ctx      context.Context
	progress func(done, total int64)
	total    int64
	before   *manifest // what to go back to
	next     *manifest
	starts   sidefile.Checkpoint
	buffer   []byte
}

// Write makes the target a copy of the snapshot, and releases each capture once it
// is copied. After [capture.ErrLost] it can be called again.
func (t *Target) Write(ctx context.Context, snapshot Snapshot, progress func(done, total int64)) (Tally, error) {
	r := run{
		Target: t, ctx: ctx, progress: progress, starts: sidefile.Checkpoint{},
		next: &manifest{Store: t.store, Complete: true, Partitions: map[string]contents{}},
	}
	err := r.begin(snapshot.Parts)
	for i := 0; i < len(snapshot.Parts) && err == nil; i++ {
		err = r.copyPartition(snapshot.Parts[i])
	}
	if err == nil {
		err = r.commit(snapshot.Catalog)
	}
	if err != nil {
		// This gives space back. If it fails, it is left to the next claim or open.
		failure := t.recoverRun()
		if failure != nil && errors.Is(err, capture.ErrLost) {
			err = failure
		}
		return Tally{}, err
	}
	progress(r.Copied+r.Kept, r.Copied+r.Kept)
	return r.Tally, t.recoverRun()
}

// begin records the sizes of the files that may grow: those of each partition's
// last segment that holds anything.
func (r *run) begin(parts []Part) error {
	for _, part := range parts {
		size, err := part.Size()
		r.total += size
		if err != nil {
			return err
		}
	}
	r.before = &manifest{Store: r.store, Partitions: map[string]contents{}}
	for dir, last := range r.last.Partitions {
		newest, files := int64(0), map[string]file{}
		for name, f := range last.Files {
			if base, suffix, _ := segment.ParseName(name); suffix == segment.Log && f.Size > 0 {
				newest = max(newest, base)
			}
		}
		for _, suffix := range []string{segment.Log, segment.Index, segment.TimeIndex} {
			name := segment.Name(newest, suffix)
			if info, err := r.fsys.Stat(r.path(dir, name)); err == nil {
				files[name] = file{Size: info.Size}
			} else if vfs.IgnoreMissing(err) != nil {
				return err
			}
		}
		r.before.Partitions[dir] = contents{Files: files}
	}
	return r.savePending(r.before)
}

func (r *run) copyPartition(part Part) error {
	dir := catalog.DirName(part.Topic, part.Partition)
	if err := vfs.MkdirAll(r.fsys, r.path(dir)); err != nil {
		return err
	}
	last, files := r.last.Partitions[dir], map[string]file{}
	if last.Topic != part.ID().Topic {
		last = contents{}
	}
	state, base, err := part.Files(func(f capture.File) error {
		_, mayGrow := r.before.Partitions[dir].Files[f.Name]
		made, err := r.update(r.path(dir, f.Name), f, last.Files[f.Name], mayGrow)
		if err == nil {
			files[f.Name] = made
		}
		return err
	})
	part.Release()
	if err != nil {
		return err
	}
	r.next.Partitions[dir] = contents{state.Topic, state.Recovery.Offset + part.PendingOffsets, state.Truncations, files}
	if state.Start > base {
		r.starts[part.TopicPartition] = state.Start
	}
	return vfs.SyncDir(r.fsys, r.path(dir))
}

// commit makes the switch.
func (r *run) commit(c catalog.Catalog) error {
	data, err := c.Marshal()
	if err != nil {
		return err
	}
	for _, f := range []capture.File{
		capture.FileOf(catalog.FileName, data), capture.FileOf(sidefile.StartCheckpoint, r.starts.Marshal()),
	} {
		if _, err := r.stage(r.path(f.Name), f); err != nil {
			return err
		}
	}
	if !r.last.Complete {
		if err := vfs.SyncParents(r.fsys, r.root); err != nil {
			return err
		}
	}
	if err := vfs.SyncDir(r.fsys, r.root); err != nil {
		return err
	}
	return r.savePending(r.next)
}
