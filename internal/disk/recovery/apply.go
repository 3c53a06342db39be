package recovery

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// LostSuffix ends the name of a file of bytes that were taken out of the log.
// Nothing ever deletes one.
const LostSuffix = ".lost"

// Apply carries the plan out, and saves the log's end as the recovery point.
// After a crash at any step, a new survey comes to the same log. It tells saved
// where each part of the torn tail went.
func (p *Plan) Apply(saved func(torn TornRange, path string)) error {
	if err := p.Replay(p.Source.FS); err != nil {
		return err
	}
	if err := p.makeEndDurable(); err != nil {
		return err
	}
	if p.clean() {
		return nil
	}
	if err := p.FinishSwaps(); err != nil {
		return err
	}
	if err := p.arrangeNames(saved); err != nil {
		return err
	}
	// The names come first: while a torn batch is still there, no survey can
	// take the segments after it for part of the log. This also covers the
	// segments that the last writer created and did not live to sync.
	if err := vfs.SyncDir(p.Source.FS, p.Source.Path); err != nil {
		return err
	}
	for _, t := range p.tails {
		if err := Rewrite(p.Source.FS, p.Source.path(Segment{t.base, segment.Log}), t.from, t.to); err != nil {
			return err
		}
	}
	return p.StateFile.Save(p.NewState())
}

// makeEndDurable syncs a last segment that needs nothing else. The last writer may have
// died between shortening it and syncing that, which leaves no trace,
// and a power cut would bring the removed bytes back.
func (p *Plan) makeEndDurable() error {
	last := p.Segments[len(p.Segments)-1]
	if p.create || p.LastSegmentShort || last.Suffix != segment.Log || slices.ContainsFunc(p.tails, func(t unsyncedTail) bool { return t.base == last.Base }) {
		return nil
	}
	return vfs.With(p.Source.FS, p.Source.path(last), vfs.Write, func(f vfs.File) error { return f.Sync() })
}

// FinishSwaps is the first step of Apply. It gives the segments their plain names.
func (p *Plan) FinishSwaps() error {
	if err := p.renames.apply(p.Source, p.StateFile); err != nil {
		return err
	}
	for _, list := range [][]Segment{p.Segments, p.AfterBreak} {
		for i := range list {
			list[i].Suffix = segment.Log
		}
	}
	return nil
}

// arrangeNames sets the torn tail aside, removes what describes it, and creates
// the files that are missing.
func (p *Plan) arrangeNames(saved func(TornRange, string)) error {
	fsys, end := p.Source.FS, p.End.Segment
	for _, torn := range p.TornTail {
		from := p.Source.path(Segment{torn.Base, segment.Log})
		to, err := LostName(fsys, from, torn.Position)
		if err != nil {
			return err
		}
		if torn.Base > end {
			err = fsys.Rename(from, to)
		} else {
			err = SetAside(fsys, from, to, torn.Position, torn.Length)
			if errors.Is(err, logerr.ErrFull) {
				to, err = p.leaveInPlace(torn, to)
			}
		}
		if err != nil {
			return err
		}
		saved(torn, to)
	}
	for _, name := range p.obsolete {
		if err := p.Source.change([]change{{from: name}}); err != nil {
			return err
		}
	}
	if p.create {
		if err := vfs.Touch(fsys, p.Source.path(Segment{p.End.Segment, segment.Log})); err != nil {
			return err
		}
	}
	return p.StateFile.Touch()
}

// leaveInPlace deals with a part of the torn tail for whose copy there is no room,
// and returns where its bytes are. They stay behind the segment's last batch, where
// no reader looks once the log goes on in a new segment.
func (p *Plan) leaveInPlace(torn TornRange, lost string) (string, error) {
	fsys, log := p.Source.FS, p.Source.path(Segment{torn.Base, segment.Log})
	if err := vfs.IgnoreMissing(fsys.Remove(lost)); err != nil {
		return "", err
	}
	i := slices.IndexFunc(p.tails, func(t unsyncedTail) bool { return t.base == torn.Base })
	if torn.Base == p.End.Offset { // it has no batch, and the new segment needs its name
		p.create = true
		return lost, fsys.Rename(log, lost)
	}
	p.tails[i].to = torn.Position + torn.Length
	if torn.Base == p.End.Segment {
		p.beginAt(p.End.Offset)
	}
	return log, nil
}

// LostName returns an unused name for the bytes of a log file from position on.
func LostName(fsys vfs.FS, log string, position int64) (string, error) {
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s.%d%s", log, position, LostSuffix)
		if n > 1 {
			name = fmt.Sprintf("%s.%d-%d%s", log, position, n, LostSuffix)
		}
		if taken, err := vfs.Exists(fsys, name); err != nil || !taken {
			return name, err
		}
	}
}

// SetAside copies part of a file to a new one, and syncs that.
func SetAside(fsys vfs.FS, from, to string, position, length int64) error {
	return vfs.With(fsys, from, vfs.Read, func(src vfs.File) error {
		return vfs.With(fsys, to, vfs.CreateNew, func(dst vfs.File) error {
			if _, err := io.CopyN(io.NewOffsetWriter(dst, 0), io.NewSectionReader(src, position, length), length); err != nil {
				return err
			}
			return dst.Sync()
		})
	})
}

// Rewrite makes a file end at to, and its bytes from from on durable. A sync
// alone would not do: after a failed one, pages read back well and count as
// clean although they never reached the disk.
func Rewrite(fsys vfs.FS, path string, from, to int64) error {
	return vfs.With(fsys, path, vfs.Write, func(f vfs.File) error {
		if err := vfs.WriteTail(f, nil, to); err != nil {
			return err
		}
		if n := to - from; n > 0 {
			buffer := make([]byte, min(n, 1<<20))
			_, err := io.CopyBuffer(io.NewOffsetWriter(f, from), io.NewSectionReader(f, from, n), buffer)
			if errors.Is(err, logerr.ErrFull) && isOnDisk(f, from, n) {
				return nil
			}
			if err != nil {
				return err
			}
		}
		return f.Sync()
	})
}

// isOnDisk stands in for a rewrite where that takes space, and there is none. It syncs
// a range, takes it out of the page cache, and requires the disk to give the same bytes.
func isOnDisk(f vfs.File, off, n int64) bool {
	checksum := func() (uint32, error) {
		sum := crc32.NewIEEE()
		_, err := io.CopyN(sum, io.NewSectionReader(f, off, n), n)
		return sum.Sum32(), err
	}
	cached, err := checksum()
	if err != nil {
		return false
	}
	if err := f.Sync(); err != nil {
		return false
	}
	if err := vfs.Evict(f); err != nil {
		return false
	}
	stored, err := checksum()
	return err == nil && stored == cached
}
