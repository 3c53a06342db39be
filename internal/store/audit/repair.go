package audit

import (
	"io"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// replacementSuffix ends the name of a segment's replacement. Recovery and Kafka both
// remove such a file, should it be left behind.
const replacementSuffix = segment.Log + recovery.CleanedSuffix

// Repair keeps every intact batch at its offset, moves all other bytes to .lost
// files, whose paths it returns, and records the lost offsets as a gap. The
// caller holds the store's lock, and has not opened the partition.
//
// After a crash every intact batch is still readable, and Repair can be run again.
func (f *Findings) Repair() (lost []string, err error) {
	m := repairer{Findings: f, fsys: f.plan.Source.FS}
	if len(f.Losses()) > 0 {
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
		if len(seg.bad) == 0 && !seg.missing {
			continue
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

func (m *repairer) writeReplacement(seg finding) error {
	if seg.missing {
		return vfs.Touch(m.fsys, m.path(seg.base, replacementSuffix))
	}
	return vfs.With(m.fsys, m.path(seg.base, segment.Log), vfs.Read, func(old vfs.File) error {
		return vfs.With(m.fsys, m.path(seg.base, replacementSuffix), vfs.CreateNew, func(file vfs.File) error {
			out, from := io.NewOffsetWriter(file, 0), int64(0)
			for _, bad := range append(seg.bad, extent{from: seg.size}) {
				if _, err := io.CopyN(out, io.NewSectionReader(old, from, bad.from-from), bad.from-from); err != nil {
					return err
				}
				from = bad.to
			}
			return file.Sync()
		})
	})
}

// install replaces the segments, and removes the seals that tell of the loss.
func (m *repairer) install() error {
	for _, seg := range m.segments {
		if len(seg.bad) > 0 || seg.missing {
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
