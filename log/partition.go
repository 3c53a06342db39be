package log

import (
	"context"
	"io"
	"iter"
	"math"
	"time"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/internal/store"
)

// Offsets that stand for a partition's bounds wherever a read takes one. They
// are far from -1, so that a slip in arithmetic is [ErrOutOfRange] and not a
// silent skip.
const (
	Oldest int64 = math.MinInt64 + iota // the start
	Newest                              // the end: only what is appended from now on
)

// Partition is one ordered log. It is safe for concurrent use, and readers do
// not take the append lock. The records that its methods return are the caller's
// to keep. They leave out aborted transactions, and end before the first that is open.
type Partition struct {
	store  *Store
	inner  *store.Partition
	engine *partition.Partition // inner's, for the calls that need nothing else
}

// partition returns the same Partition for p every time.
func (s *Store) partition(p *store.Partition) *Partition {
	return store.Public(&p.Handle, func() *Partition { return &Partition{store: s, inner: p, engine: p.Engine} })
}

// ID returns the partition's number within its topic.
func (p *Partition) ID() int { return p.inner.ID }

// String returns the topic's name and the id, such as "orders-0".
func (p *Partition) String() string { return p.engine.String() }

// Append stores recs at consecutive offsets and returns the first. It is
// atomic: after any crash all of them are there or none. It keeps no reference
// to recs. With no records it returns the next offset.
//
// After any error but [ErrFailed], none of the records is stored.
func (p *Partition) Append(recs ...Record) (first int64, err error) {
	return p.inner.Append(writer.Condition{}, recs)
}

// AppendAt is [Partition.Append] on the condition that the first record gets
// offset next. Otherwise it stores nothing, and returns a [*ConflictError] with
// the true next offset.
func (p *Partition) AppendAt(next int64, recs ...Record) error {
	_, err := p.inner.Append(writer.Condition{Set: true, Next: next}, recs)
	return err
}

// AppendOnce is [Partition.Append] for a caller that may have to repeat itself,
// as after a crash. A repeat of one of the producer's last five appends stores
// nothing and returns the first offset as before, also after a restart and after
// the records are gone. The records themselves are not compared.
//
// The producer is a number of the caller's choice, from 0 to below 2⁶². The
// sequence is how many records it has appended to this partition before: 0 at
// first, then that plus len(recs). Any other is a [*SequenceError]. A producer that
// appends nothing for seven days may be forgotten, and starts again from 0.
func (p *Partition) AppendOnce(producer, sequence int64, recs ...Record) (first int64, err error) {
	return p.inner.AppendWith(func(w *partition.Writable) (int64, error) { return w.AppendOnce(producer, sequence, recs) })
}

// Sync returns once every append that returned before the call is on disk.
func (p *Partition) Sync() error { return p.inner.Sync() }

// Bounds returns the first offset, and the end: where a reader that has caught
// up stands, which is before any open transaction. They are equal when the
// partition is empty.
func (p *Partition) Bounds() (start, end int64) { return p.engine.Bounds() }

// Get returns the record at offset. The error is [ErrOutOfRange] outside the
// bounds, and [ErrNotFound] for an offset that holds no record, as compaction
// and transactions leave them. It checks the record's whole batch, so read a run
// of records with [Partition.Records].
func (p *Partition) Get(offset int64) (Record, error) { return p.engine.Get(offset) }

// Records yields the records from an offset to the end as it is when the loop
// starts. An error is the last thing that it yields.
func (p *Partition) Records(from int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		r := p.engine.NewReader(from, view.ReadOptions{})
		r.StopAtEnd()
		r.Unobserved()
		for {
			recs, err := r.Poll()
			if err != nil {
				yield(Record{}, err)
			}
			for i := range recs {
				if !yield(recs[i], nil) {
					return
				}
			}
			if len(recs) == 0 {
				return
			}
		}
	}
}

// Follow yields the records from an offset on, and waits for more; see
// [Reader.Follow]. [Newest] means the end as it is when Follow is called.
func (p *Partition) Follow(ctx context.Context, from int64) iter.Seq2[Record, error] {
	if from == Newest {
		_, from = p.Bounds()
	}
	return func(yield func(Record, error) bool) {
		r := p.NewReader(from, ReadOptions{})
		r.engine.Unobserved()
		r.Follow(ctx)(yield)
	}
}

// Backward yields the record at an offset and those before it, newest first.
// From [Newest] it starts at the last record. An error is the last thing that it
// yields. Of opts it heeds Uncommitted, DurableOnly and OnDamage. It counts what
// it yields against Quota, but has no context and so does not wait.
func (p *Partition) Backward(from int64, opts ReadOptions) iter.Seq2[Record, error] {
	backward := p.engine.Backward(from, opts.forEngine())
	if opts.Quota == nil {
		return backward
	}
	return func(yield func(Record, error) bool) {
		for rec, err := range backward {
			if err == nil {
				opts.Quota.Count(1, payloadBytes(&rec))
			}
			if !yield(rec, err) {
				return
			}
		}
	}
}

// OffsetAt returns the offset of the first record whose Time is t or later,
// whether or not its transaction committed, or [ErrNotFound]. Times need not be
// in order. Like a record's Time, t counts in whole milliseconds.
func (p *Partition) OffsetAt(t time.Time) (int64, error) {
	const latest = math.MaxInt64/1000 - 1
	switch seconds := t.Unix(); {
	case seconds < 0:
		return p.engine.OffsetAt(0)
	case seconds > latest:
		return p.engine.OffsetAt(math.MaxInt64)
	default:
		return p.engine.OffsetAt(t.UnixMilli())
	}
}

// CopyTo sends whole stored batches to w, raw and unchecked, and returns the
// offset to go on from. To a socket or a file on Linux, the bytes do not pass
// through the process.
//
// It starts with the batch that holds from, which may begin earlier, and stops at the end
// that [Partition.Bounds] gives, or before the batch that would take it over maxBytes. It
// always sends the first batch, however large. After an error, w may have received more
// than the offset returned accounts for. [Partition.AppendBatches] takes what it sends.
func (p *Partition) CopyTo(w io.Writer, from, maxBytes int64) (next int64, err error) {
	return p.engine.CopyTo(w, from, maxBytes)
}
