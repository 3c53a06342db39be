package segfile

import (
	"errors"
	"math"

	"github.com/furrow/furrow/index"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// flushEvery is how many entries gather in the heap before they are written.
const flushEvery = 512

// indexes is a segment's two indexes and how far they reach. Segment.indexMu
// guards it, except that the builder is the appender's once it has attached.
type indexes struct {
	dir  *Dir
	base int64

	offsets, times table
	builder        index.Builder

	size, next int64 // the position and offset indexed so far, until attached
	arrival    int64
	damaged    bool
	compacted  bool
	attached   bool

	saved sidefile.Seal // what the files are known to say
	// inMemory keeps the files untouched: they are not ours, or they are the
	// evidence that data is missing.
	inMemory bool
}

func (x *indexes) release() {
	if x != nil {
		x.offsets.release()
		x.times.release()
	}
}

func (x *indexes) inHeap() bool { return len(x.offsets.pending) > 0 }

// observe counts the batch at position, and reports whether it is due an index entry.
func (x *indexes) observe(position int64, b batch.Batch) bool {
	last := b.NextOffset() - 1 - x.base
	if last > math.MaxInt32 || position > math.MaxInt32 { // no writer makes such a segment
		x.damaged = true
		return false
	}
	return x.builder.Observe(position, last, b.MaxTimestamp())
}

func (x *indexes) addEntry(position int64, b batch.Batch) {
	x.offsets.pending = x.builder.AppendOffset(x.offsets.pending, position, b.NextOffset()-1-x.base)
	x.times.pending = x.builder.AppendTime(x.times.pending)
	if !x.inMemory && len(x.offsets.pending)%(flushEvery*index.OffsetEntrySize) == 0 {
		_ = x.flush() // the entries stay pending, and save reports a lasting failure
	}
}

// finish adds the entry with which a closed time index ends.
func (x *indexes) finish() { x.times.pending = x.builder.AppendTime(x.times.pending) }

func (x *indexes) flush() error { return errors.Join(x.offsets.flush(), x.times.flush()) }

func (x *indexes) seal() sidefile.Seal {
	return sidefile.Seal{
		Base: x.base, Next: x.next, Size: x.size, Arrival: x.arrival, Builder: x.builder,
		Offsets: x.offsets.entries(), Times: x.times.entries(), Damaged: x.damaged, Compacted: x.compacted,
	}
}

// save writes the indexes and their seal. They can be derived again, so a
// failure is only logged.
func (x *indexes) save(seal sidefile.Seal) {
	x.saved.Builder.Interval = seal.Builder.Interval // a new setting alone is no reason to write
	if x.inMemory || seal == x.saved {
		return
	}
	err := x.flush()
	if err == nil {
		x.offsets.pending, x.times.pending = nil, nil
		err = vfs.With(x.dir.FS, x.dir.File(x.base, sidefile.SealSuffix), vfs.Create, func(f vfs.File) error {
			return vfs.WriteTail(f, seal.Marshal(), 0)
		})
	}
	if err != nil {
		x.dir.Logger.Warn("cannot save a segment's indexes; they will be rebuilt", "segment", x.dir.File(x.base, segment.Log), "error", err)
		return
	}
	x.saved = seal
}
