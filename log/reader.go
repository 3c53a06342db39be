package log

import (
	"context"
	"iter"
	"slices"

	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/quota"
)

// ReadOptions says how to read. With the zero ReadOptions, a reader returns
// committed records that are the caller's to keep, and stops at damage.
type ReadOptions struct {
	// Reuse reads without allocating. Records, and the slice that holds them,
	// are then valid only until the reader's next call.
	Reuse bool

	// Uncommitted includes the records of aborted and open transactions.
	Uncommitted bool

	// DurableOnly returns only what a power cut cannot take back. In a read-only
	// store that is what the writer has recorded as synced, about a second late.
	DurableOnly bool

	// DropBehind is for a long scan of old data. It reads well ahead, and takes
	// what it has passed out of the page cache, so that the scan does not push
	// out what other readers need.
	DropBehind bool

	// MaxBytes is about the most that one call reads. A larger batch is still
	// read whole. The default is 32 KiB, or 128 KiB with Reuse.
	MaxBytes int

	// OnDamage is told of each stretch of offsets that cannot be read. If it
	// returns true the reader goes on after the stretch. Otherwise, as by
	// default, the reader returns the error and stays where it is.
	OnDamage func(*CorruptError) (skip bool)

	// Quota limits the rate of reading. Follow waits for it before each record,
	// and Fetch before it returns those of one read. A wait that the context ends
	// loses no record, and the next call waits only for the rest. Poll and
	// [Partition.Backward] count against it but never wait. The default is none.
	Quota *quota.Quota
}

func (o ReadOptions) forEngine() view.ReadOptions {
	return view.ReadOptions{
		Reuse: o.Reuse, Uncommitted: o.Uncommitted, DurableOnly: o.DurableOnly,
		DropBehind: o.DropBehind, MaxBytes: o.MaxBytes, OnDamage: o.OnDamage,
	}
}

// Reader reads a partition's records in order. It holds no file between calls,
// so it needs no closing, and lets go of its buffers within a second of waiting.
// It is not safe for concurrent use.
//
// Records that are read together share their memory, so one that is kept for
// long holds on to as much as [ReadOptions.MaxBytes]; copy it to avoid that.
type Reader struct {
	engine *view.Reader
	reuse  bool
	unread []Record // fetched by a call that ended before it handed them over
	pace   readPace
}

// NewReader returns a reader that starts at an offset, [Oldest] or [Newest]. An
// offset outside the bounds is [ErrOutOfRange] at the first read.
func (p *Partition) NewReader(from int64, opts ReadOptions) *Reader {
	return &Reader{engine: p.engine.NewReader(from, opts.forEngine()), reuse: opts.Reuse, pace: readPace{quota: opts.Quota}}
}

// Poll returns the next records, or none at the end. It waits neither for records nor
// for [ReadOptions.Quota], but may for a commit that is under way.
func (r *Reader) Poll() ([]Record, error) {
	r.rewind()
	recs, err := r.engine.Poll()
	if r.pace.quota != nil {
		r.pace.count(recs)
	}
	return r.own(recs, err)
}

// Fetch returns the next records, waiting for at least one, or ctx's error. It
// is woken by the append; only in a read-only store does it look again and
// again, at most 50 ms apart.
func (r *Reader) Fetch(ctx context.Context) ([]Record, error) {
	r.rewind()
	recs, err := r.engine.Fetch(ctx)
	if r.pace.quota != nil && len(recs) > 0 {
		if err := r.pace.wait(ctx, recs); err != nil {
			r.unread = recs
			return nil, err
		}
	}
	return r.own(recs, err)
}

func (r *Reader) own(recs []Record, err error) ([]Record, error) {
	if len(recs) == 0 {
		return nil, err
	}
	if r.reuse {
		return recs, nil
	}
	return slices.Clone(recs), nil
}

// Wait returns once the reader is not at the end, or with ctx's error. Unlike Fetch
// it also returns for a gap, a marker or aborted records, so that a caller can keep
// [Reader.Offset] up to date: the next Poll may move on and return nothing.
func (r *Reader) Wait(ctx context.Context) error {
	r.rewind()
	return r.engine.Wait(ctx)
}

// Follow yields the records one by one, and waits for more. An error is the last
// thing that it yields; when ctx ends, that is ctx's error. After the loop is
// left, the reader stands behind the last record yielded.
func (r *Reader) Follow(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		// What the last loop has left is not read again, which would take its whole batch.
		if len(r.unread) > 0 && (ctx.Err() != nil || !r.engine.IsCurrent(r.unread[0].Offset)) {
			r.rewind()
		}
		for {
			for len(r.unread) > 0 {
				if r.pace.quota != nil {
					if err := r.pace.wait(ctx, r.unread[:1]); err != nil {
						yield(Record{}, err)
						return
					}
				}
				rec := &r.unread[0]
				r.unread = r.unread[1:]
				if !yield(*rec, nil) {
					return
				}
			}
			var err error
			r.unread = nil // or its array would stay alive during the wait
			r.unread, err = r.engine.Fetch(ctx)
			if err != nil {
				yield(Record{}, err)
				return
			}
		}
	}
}

// CaughtUp reports whether the reader has returned every record that there is for it
// now. A record's offset cannot tell that, since markers, aborted records and gaps may
// lie between the last one and the end. It may be called within [Reader.Follow]'s loop.
// It looks ahead, which under [ReadOptions.Reuse] counts as a call. If that fails it
// returns false, and leaves the error for the next read.
func (r *Reader) CaughtUp() bool {
	if len(r.unread) > 0 {
		return false
	}
	var err error
	r.unread, err = r.engine.Poll()
	return err == nil && len(r.unread) == 0
}

// rewind takes the engine back to the first record that nobody has seen.
func (r *Reader) rewind() {
	if len(r.unread) > 0 {
		r.engine.Rewind(r.unread[0].Offset)
	}
	r.unread = nil
}

// Offset returns the offset from which the next call reads.
func (r *Reader) Offset() int64 {
	if len(r.unread) > 0 {
		return r.unread[0].Offset
	}
	return r.engine.Offset()
}

// SetOffset moves the reader to an offset, [Oldest] or [Newest].
func (r *Reader) SetOffset(offset int64) {
	r.unread, r.pace.counted = nil, 0
	r.engine.SetOffset(offset)
}
