package audit

import (
	"bytes"
	"cmp"
	"io"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// replacementSuffix ends the name of a segment's replacement. Recovery and Kafka both
// remove such a file, should it be left behind.
const replacementSuffix = segment.Log + recovery.CleanedSuffix

// Repair keeps every intact batch at its offset, moves all other bytes to .lost
// files, whose paths it returns, and records the lost offsets as a gap, in which
// it puts the markers that intact batches lack. The caller holds the store's lock, and has not opened the partition.
//
// After a crash every intact batch is still readable, and Repair can be run again.
func (f *Findings) Repair() (lost []string, err error) {
	m := repairer{Findings: f, fsys: f.plan.Source.FS}
	if len(f.Losses())+len(f.markers) > 0 {
		if err := m.repair(); err != nil {
			return m.lost, err
		}
	}
	// Without damage too, since an earlier run may have died just before this.
	return m.lost, vfs.SyncDir(m.fsys, f.plan.Source.Path)
}

func (m *repairer) repair() error {
	if err := m.plan.FinishSwaps(); err != nil {
		return err
	}
	m.assignMarkers()
	if err := m.prepare(); err != nil {
		return err
	}
	if err := vfs.SyncDir(m.fsys, m.plan.Source.Path); err != nil {
		return err
	}
	// The state comes before the new segments. Its recovery point moves to an
	// empty segment at the end, away from positions that are about to change,
	// and without the gap a batch that follows one would look damaged.
	state := m.plan.NewState()
	state.GapsBelow, state.Recovery, state.FirstAppendTime = min(m.gapsBelow, m.end), sidefile.Point{Offset: m.end, Segment: m.end}, 0
	state.BatchBounds = state.Join(m.beyond.BatchBounds)
	if offset, ok := m.beyond.FirstOpenTxn.Offset(); ok {
		state.FirstOpenTxn.Note(offset)
	}
	for _, added := range m.markers {
		state.Note(added.encode(state.Broker))
	}
	for _, d := range m.Losses() {
		state.GapsBelow = max(state.GapsBelow, d.Next)
	}
	// An unfinished tail becomes a gap too, if an empty segment has outlived it.
	for _, seg := range m.segments {
		for _, d := range seg.damage {
			state.GapsBelow = max(state.GapsBelow, min(d.Next, m.end))
		}
	}
	if err := m.plan.StateFile.SaveTwice(state); err != nil {
		return err
	}
	return m.install()
}

type repairer struct {
	*Findings
	fsys vfs.FS
	lost []string
}

func (m *repairer) path(base int64, suffix string) string {
	return filepath.Join(m.plan.Source.Path, segment.Name(base, suffix))
}

// prepare does all that leaves the log reading as it did.
func (m *repairer) prepare() error {
	for _, seg := range m.strays {
		log := m.path(seg.Base, segment.Log)
		to, err := recovery.LostName(m.fsys, log, 0)
		if err == nil {
			err = m.fsys.Rename(log, to)
		}
		if err != nil {
			return err
		}
		m.lost = append(m.lost, to)
	}
	for _, seg := range m.segments {
		if seg.unsynced && !seg.missing {
			if err := recovery.Rewrite(m.fsys, m.path(seg.base, segment.Log), 0, seg.size); err != nil {
				return err
			}
		}
		if !seg.isReplaced() {
			continue
		}
		if err := m.listAborts(seg); err != nil {
			return err
		}
		if err := m.setAside(seg); err != nil {
			return err
		}
		if err := m.writeReplacement(seg); err != nil {
			return err
		}
	}
	if err := vfs.Touch(m.fsys, m.path(m.end, segment.Log)); err != nil {
		return err
	}
	return m.plan.StateFile.Touch()
}

func (m *repairer) setAside(seg finding) error {
	log := m.path(seg.base, segment.Log)
	for _, bad := range seg.bad {
		if bad.padding {
			continue
		}
		to, err := recovery.LostName(m.fsys, log, bad.from)
		if err == nil {
			err = recovery.SetAside(m.fsys, log, to, bad.from, bad.to-bad.from)
		}
		if err != nil {
			return err
		}
		m.lost = append(m.lost, to)
	}
	return nil
}

// assignMarkers gives each marker to the segment that its offset is in.
func (m *repairer) assignMarkers() {
	i := 0
	for _, added := range m.markers {
		for i+1 < len(m.segments) && m.segments[i+1].base <= added.offset {
			i++
		}
		m.segments[i].markers = append(m.segments[i].markers, added)
	}
}

// listAborts makes a segment's .txnindex agree with its replacement. Given an entry without
// its marker, Kafka's consumers would pass over the producer's later transactions too.
func (m *repairer) listAborts(seg finding) error {
	path := m.path(seg.base, sidefile.TxnIndexSuffix)
	old, err := sidefile.ReadAborts(m.fsys, path)
	if err != nil {
		return vfs.IgnoreWrongKind(err)
	}
	aborts := slices.DeleteFunc(slices.Clone(old), func(a sidefile.Abort) bool {
		return slices.ContainsFunc(seg.damage, func(d *logerr.CorruptError) bool { return d.First <= a.Marker && a.Marker < d.Next }) ||
			slices.ContainsFunc(seg.markers, func(added marker) bool { return added.offset == a.Marker })
	})
	for _, added := range seg.markers {
		if p := added.piece; added.outcome == batch.Abort {
			aborts = append(aborts, sidefile.Abort{Producer: p.producer.ID, First: p.first, Marker: added.offset, Stable: added.gap.oldestOpen})
		}
	}
	slices.SortStableFunc(aborts, func(a, b sidefile.Abort) int { return cmp.Compare(a.Marker, b.Marker) })
	if slices.Equal(aborts, old) {
		return nil
	}
	return vfs.Replace(m.fsys, path, sidefile.MarshalAborts(aborts))
}

// edit puts some bytes in place of a range of a segment.
type edit struct {
	from, to int64
	bytes    []byte
}

// edits returns the changes to a segment in order, and last an empty one at its end.
func (m *repairer) edits(seg finding) (all []edit) {
	for _, added := range seg.markers {
		position := seg.size
		if added.gap.resume.segment == seg.base {
			position = added.gap.resume.position
		}
		all = append(all, edit{position, position, added.encode(m.plan.Broker)})
	}
	for _, bad := range seg.bad {
		all = append(all, edit{from: bad.from, to: bad.to})
	}
	slices.SortStableFunc(all, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	return append(all, edit{from: seg.size})
}

func (m *repairer) writeReplacement(seg finding) error {
	if seg.missing {
		return m.writeEdited(seg, bytes.NewReader(nil))
	}
	return vfs.With(m.fsys, m.path(seg.base, segment.Log), vfs.Read, func(old vfs.File) error { return m.writeEdited(seg, old) })
}

func (m *repairer) writeEdited(seg finding, old io.ReaderAt) error {
	return vfs.With(m.fsys, m.path(seg.base, replacementSuffix), vfs.CreateNew, func(file vfs.File) error {
		out, from := io.NewOffsetWriter(file, 0), int64(0)
		for _, e := range m.edits(seg) {
			kept := io.MultiReader(io.NewSectionReader(old, from, e.from-from), bytes.NewReader(e.bytes))
			if _, err := io.CopyN(out, kept, e.from-from+int64(len(e.bytes))); err != nil {
				return err
			}
			from = e.to
		}
		return file.Sync()
	})
}

// install replaces the segments, and removes the seals that tell of the loss.
func (m *repairer) install() error {
	for _, seg := range m.segments {
		if seg.isReplaced() {
			if err := m.fsys.Rename(m.path(seg.base, replacementSuffix), m.path(seg.base, segment.Log)); err != nil {
				return err
			}
		} else if len(seg.damage) == 0 {
			continue
		}
		for _, suffix := range []string{sidefile.SealSuffix, segment.Index, segment.TimeIndex} {
			if err := vfs.IgnoreMissing(m.fsys.Remove(m.path(seg.base, suffix))); err != nil {
				return err
			}
		}
	}
	return nil
}
