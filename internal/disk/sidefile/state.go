package sidefile

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// StateName is the name of the state file in a partition's directory.
const StateName = "furrow.state"

const (
	stateTag = "FSTA"

	// slotStride keeps the two slots in different disk blocks.
	slotStride = 4096
)

// Point is a place in a log, between two batches.
type Point struct {
	Offset   int64 // of the next record
	Segment  int64 // the base offset of the segment that holds Position
	Position int64
}

// Identity says which partition a state file belongs to.
type Identity struct {
	Topic     [16]byte
	Partition int32
}

// State is what a partition must remember and cannot derive from its segments.
type State struct {
	Identity
	Start int64 // the first offset

	// Recovery is the recovery point: all before it is known to be on disk.
	Recovery Point

	// GapsBelow bounds the offsets that may be absent without being lost,
	// because they are compacted or were written by Kafka.
	GapsBelow int64

	// Truncations counts the truncations of the log's end, and TruncatedTo is
	// where the last one was. Raising the count commits the files prepared for it.
	Truncations, TruncatedTo int64

	// Cleaned is the offset below which compaction has left each key once, and
	// DeleteHorizon when the first tombstone there may go, or 0.
	Cleaned, DeleteHorizon int64

	// FirstAppendTime is when the recovery point's segment got its first record, or 0.
	// Times are in Unix milliseconds.
	FirstAppendTime int64

	// FirstOpenTxn is the first offset of the oldest transaction whose marker is not
	// before the recovery point.
	FirstOpenTxn MinOffset

	// ForeignBelow bounds the first offsets of the transactions that were copied
	// from another store, and so are not this one's to end.
	ForeignBelow int64

	BatchBounds

	// Repacked is the offset below which segments have been repacked.
	Repacked int64

	// Purged is the offset below which no record has replaced a value that is still in a
	// segment or the journal. The records from there on were committed after PurgeTime.
	Purged, PurgeTime int64

	Broker Broker
}

// withoutPoint leaves out the recovery point, and what a scan from an earlier one would find again.
func (s State) withoutPoint() State {
	s.Recovery, s.FirstAppendTime, s.FirstOpenTxn, s.BatchBounds, s.Broker.MirroredBelow = Point{}, 0, 0, BatchBounds{}, 0
	return s
}

type slot struct {
	Sequence uint64 // even in the first slot and odd in the second
	State
}

func (s slot) plausible() bool {
	r := s.Recovery
	return s.Start >= 0 && s.Start <= r.Offset && r.Segment >= 0 && r.Segment <= r.Offset &&
		r.Position >= 0 && r.Position <= math.MaxInt32 && (r.Position == 0) == (r.Segment == r.Offset)
}

// StateFile is a partition's state file: two checksummed slots, overwritten in
// turn and in place, so that saving needs no free space and a torn write leaves
// the state before it. It is not safe for concurrent use.
type StateFile struct {
	fsys       vfs.FS
	path       string
	newest     slot
	valid      bool
	unsettled  bool // as read, the other slot differed in more than the recovery point
	duplicated bool // the other slot says the same, so at least one of them is on disk
	durable    bool // this process has seen the newest slot synced
}

// ReadState reads the state file in a partition's directory, if there is one.
func ReadState(fsys vfs.FS, dir string) (*StateFile, error) {
	f := &StateFile{fsys: fsys, path: filepath.Join(dir, StateName)}
	data, err := vfs.ReadFile(fsys, f.path, slotStride+maxEnvelopeLen)
	if err != nil {
		return f, vfs.IgnoreMissing(err)
	}
	slots, err := intactSlots(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	if len(slots) > 0 {
		f.newest, f.valid = slots[0], true
	}
	if len(slots) > 1 {
		f.duplicated = slots[0].State == slots[1].State
		f.unsettled = slots[0].withoutPoint() != slots[1].withoutPoint()
	}
	return f, nil
}

// ParseState returns the newer of the intact slots in a state file's bytes.
func ParseState(data []byte) (State, bool, error) {
	slots, err := intactSlots(data)
	if len(slots) == 0 {
		return State{}, false, err
	}
	return slots[0].State, true, nil
}

// intactSlots returns the newer one first.
func intactSlots(data []byte) (slots []slot, err error) {
	for i := 0; i < 2 && i*slotStride < len(data); i++ {
		s, ok, err := unwrap[slot](stateTag, data[i*slotStride:])
		if err != nil {
			return nil, err
		}
		if ok && s.plausible() && s.Sequence%2 == uint64(i) {
			slots = append(slots, s)
		}
	}
	if len(slots) == 2 && int64(slots[1].Sequence-slots[0].Sequence) > 0 {
		slices.Reverse(slots)
	}
	return slots, nil
}

// State returns what was last saved, or false if the file is missing or both
// its slots are garbled.
func (f *StateFile) State() (State, bool) { return f.newest.State, f.valid }

// Unsettled reports whether the state that was read has a change, such as a new start, that
// only one slot holds. Its writer may not have synced it, and a power cut would then undo it.
func (f *StateFile) Unsettled() bool { return f.unsettled && !f.durable }

// SetFS has the file written through fsys from now on.
func (f *StateFile) SetFS(fsys vfs.FS) { f.fsys = fsys }

// Touch creates the file if it is missing, for the caller's next sync of the
// directory to make its name durable.
func (f *StateFile) Touch() error { return vfs.Touch(f.fsys, f.path) }

// Save makes state durable. After a failure it is safe to call again, since
// it then writes the whole of the same slot anew.
func (f *StateFile) Save(state State) error {
	return vfs.With(f.fsys, f.path, vfs.Create, func(file vfs.File) error {
		if !f.valid {
			// Blanking the second slot claims its space.
			_, err := file.WriteAt(make([]byte, maxEnvelopeLen), slotStride)
			first := slot{0, state}
			err = errors.Join(err, writeSlot(file, first))
			return f.commit(file, first, err)
		}
		// Until the newest slot is known to be on disk, the other one, which is about
		// to be overwritten, may be the only state there.
		if err := f.makeDurable(file); err != nil {
			return err
		}
		next := slot{f.newest.Sequence + 1, state}
		err := writeSlot(file, next)
		return f.commit(file, next, err)
	})
}

// MakeDurable makes the state that was read durable, which the process that wrote it
// may have failed to do.
func (f *StateFile) MakeDurable() error { return vfs.With(f.fsys, f.path, vfs.Write, f.makeDurable) }

func (f *StateFile) makeDurable(file vfs.File) error {
	if f.durable {
		return nil
	}
	err := writeSlot(file, f.newest)
	return f.commit(file, f.newest, err)
}

// SaveTwice puts state in both slots, unless they have it already. Then damage
// to either cannot bring back an earlier state.
func (f *StateFile) SaveTwice(state State) error {
	for !f.duplicated || f.newest.State != state {
		if err := f.Save(state); err != nil {
			return err
		}
	}
	return nil
}

func writeSlot(file vfs.File, s slot) error {
	_, err := file.WriteAt(wrap(stateTag, s), int64(s.Sequence%2)*slotStride)
	return err
}

// commit syncs the file and makes s the newest slot, unless writing s failed.
func (f *StateFile) commit(file vfs.File, s slot, writeErr error) error {
	f.duplicated = false
	if writeErr != nil {
		return writeErr
	}
	if err := file.Sync(); err != nil {
		return err
	}
	f.duplicated = f.valid && s.Sequence != f.newest.Sequence && s.State == f.newest.State
	f.newest, f.valid, f.durable = s, true, true
	return nil
}

// Marshal returns a whole state file, with s in both slots.
func (s State) Marshal() []byte {
	data := make([]byte, slotStride+maxEnvelopeLen)
	copy(data, wrap(stateTag, slot{0, s}))
	copy(data[slotStride:], wrap(stateTag, slot{1, s}))
	return data
}
