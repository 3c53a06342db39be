package capture

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/furrow/furrow/index"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// File is a file of a copy: the first Size bytes of From.
type File struct {
	Name string
	From io.ReaderAt
	Size int64

	// Two files of one name that share a Tag or a Stamp begin with the same bytes,
	// unless it is empty. A Tag outlasts appends, and a Stamp outlasts the process.
	Tag, Stamp string
}

// FileOf returns a file that holds data.
func FileOf(name string, data []byte) File {
	return File{Name: name, From: bytes.NewReader(data), Size: int64(len(data))}
}

// Size returns the size of the captured log files.
func (c *Capture) Size() (total int64, err error) {
	for _, seg := range c.log.Segments {
		size, err := c.sizeOf(seg)
		if err != nil && !seg.Retired() {
			return 0, c.explain(err)
		}
		total += size
	}
	return total, nil
}

func (c *Capture) sizeOf(seg *segfile.Segment) (int64, error) {
	end := c.log.State.Recovery
	if seg.Base != end.Segment {
		span, err := seg.Span()
		return span.End, err
	}
	if c.log.Short {
		return 0, seg.Describe(&logerr.CorruptError{First: seg.Base, Next: end.Offset, Reason: "the newest segment has lost data"})
	}
	return end.Position, nil
}

// Files passes put each file of a directory that holds the captured partition, and
// returns its state and its first segment's base. If segments have been dropped
// since the capture, the start is after them.
func (c *Capture) Files(put func(File) error) (state sidefile.State, base int64, err error) {
	if err := c.makeDurable(); err != nil {
		return state, 0, c.explain(err)
	}
	state, base = c.log.State, txn.MaxOffset
	// Newest first, so that all that has been passed on stays part of the log.
	for _, seg := range slices.Backward(c.log.Segments) {
		file, release, err := seg.Borrow()
		if err != nil && seg.Retired() {
			break
		} else if err == nil {
			err = c.putSegment(seg, file, put)
			release()
		}
		if err != nil {
			return state, 0, c.explain(err)
		}
		base = seg.Base
	}
	var rest []File
	if base == txn.MaxOffset {
		base = state.Recovery.Offset
		state.Recovery = sidefile.Point{Offset: base, Segment: base}
		rest = append(rest, FileOf(segment.Name(base, segment.Log), nil))
	}
	state.Start = max(state.Start, base)
	if state.Recovery.Position == 0 {
		state.FirstAppendTime = 0
	}
	if len(c.log.Producers) > 0 {
		txn.SortProducers(c.log.Producers)
		producers := sidefile.Producers{Identity: state.Identity, Next: state.Recovery.Offset, All: c.log.Producers}
		rest = append(rest, FileOf(sidefile.ProducersName, producers.Marshal()))
	}
	for _, f := range append(rest, FileOf(sidefile.StateName, state.Marshal())) {
		if err := put(f); err != nil {
			return state, 0, c.explain(err)
		}
	}
	return state, base, c.check()
}

func (c *Capture) putSegment(seg *segfile.Segment, file vfs.File, put func(File) error) error {
	info, err := file.Info()
	if err != nil {
		return err
	}
	size, err := c.sizeOf(seg)
	if err != nil && seg.Retired() {
		size, err = info.Size, nil // its name went before its size was known
	}
	if err != nil {
		return err
	}
	// A damaged segment must not take the place of a good copy.
	next := c.log.State.Recovery.Offset
	if seg.Base != c.log.State.Recovery.Segment {
		next = seg.Limit()
		err = seg.CheckEnd(segment.Span{End: size, Offset: seg.Base, Limit: next, GapsBelow: math.MaxInt64})
	}
	if err == nil && info.Size < size {
		err = seg.Describe(&logerr.CorruptError{Position: info.Size, First: seg.Base, Next: next, Reason: "the segment was shortened"})
	}
	if err == nil {
		err = put(File{segment.Name(seg.Base, segment.Log), file, size, c.source.tag(seg), c.stamp(info)})
	}
	if err != nil || size == 0 {
		return err
	}
	return c.putCompanions(seg, sidefile.Seal{Base: seg.Base, Next: next, Size: size, Arrival: info.ModTime.UnixMilli()}, put)
}

func (c *Capture) stamp(info vfs.Info) string {
	return fmt.Sprintf("%s:%d", info.Stamp(), c.log.State.Truncations)
}

// putCompanions passes on the files that describe the part of seg that bare covers.
func (c *Capture) putCompanions(seg *segfile.Segment, bare sidefile.Seal, put func(File) error) error {
	seal, indexed, err := c.sealOf(seg, bare)
	if err != nil {
		return err
	}
	if indexed {
		err = c.putIndex(seg.Base, segment.Index, int64(seal.Offsets.Count)*index.OffsetEntrySize, put)
	}
	if indexed && err == nil {
		err = c.putIndex(seg.Base, segment.TimeIndex, int64(seal.Times.Count)*index.TimeEntrySize, put)
	}
	if err != nil {
		return err
	}
	aborts, err := view.ListedAborts(c.dir, bare.Next, seg)
	if err == nil && len(aborts) > 0 {
		err = put(FileOf(segment.Name(seg.Base, sidefile.TxnIndexSuffix), sidefile.MarshalAborts(aborts)))
	}
	if err != nil {
		return err
	}
	return put(FileOf(segment.Name(seg.Base, sidefile.SealSuffix), seal.Marshal()))
}

// sealOf returns a seal in any case, since a copy's modification time is not when
// its records arrived.
func (c *Capture) sealOf(seg *segfile.Segment, bare sidefile.Seal) (seal sidefile.Seal, indexed bool, err error) {
	last := seg.Base == c.log.State.Recovery.Segment
	if last && c.log.Seal != nil {
		return *c.log.Seal, true, nil
	}
	seal, ok, err := sidefile.ReadSeal(c.dir.FS, c.dir.File(seg.Base, sidefile.SealSuffix), seg.Base)
	if err != nil || ok && seal.Size == bare.Size {
		return seal, true, err
	}
	if last {
		bare.Arrival = cmp.Or(c.log.Arrival, bare.Arrival)
	} else if arrival, err := seg.Arrival(time.Now().UnixMilli()); err == nil {
		bare.Arrival = arrival
	}
	// No empty index has this checksum, so the copy builds its own, and until then no
	// search by time passes over the segment.
	bare.Offsets.CRC, bare.Builder.MaxTimestamp = 1, math.MaxInt64
	return bare, false, nil
}

// putIndex passes on what there is of an index. The seal shows if that is wrong.
func (c *Capture) putIndex(base int64, suffix string, size int64, put func(File) error) error {
	file, err := c.dir.FS.Open(c.dir.File(base, suffix), vfs.Read)
	if err != nil {
		return vfs.IgnoreMissing(err)
	}
	defer vfs.CloseQuietly(file)
	info, err := file.Info()
	if err == nil {
		err = put(File{Name: segment.Name(base, suffix), From: file, Size: min(size, info.Size), Stamp: c.stamp(info)})
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil // it is being rebuilt, and the copy does the same
	}
	return err
}
