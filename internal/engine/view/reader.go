package view

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// ReadOptions is the part of log.ReadOptions that the engine heeds.
type ReadOptions struct {
	Reuse       bool
	Uncommitted bool
	DurableOnly bool
	DropBehind  bool
	MaxBytes    int
	OnDamage    func(*logerr.CorruptError) (skip bool)
}

const (
	// A reader starts with small reads, in case it wants little, and doubles
	// them up to the most. Memory that the caller keeps comes in pieces that
	// the allocator has a size class for.
	minRead       = 8 << 10
	maxReadOwned  = 32<<10 - batch.HeaderSize
	maxReadReused = 128 << 10

	// maxRecords bounds what one call returns, however many a batch holds.
	maxRecords = 4096
)

// Reader reads records in order. It is not safe for concurrent use.
type Reader struct {
	Cursor
	generation         *Generation // the last in which its offset was known to be good
	version            int64       // of the view, before the last Poll
	opts               ReadOptions
	stop               int64 // it reads nothing from here on
	oldest, unobserved bool  // see Unobserved
	maxRecords         int   // records in one call
	batch              batch.Batch
	decoder            batch.Decoder // in the middle of batch, if it has more
	records            []batch.Record
	ahead              *lookahead // nil until a transaction needs it
	pages              pages
	last               lastBatch
	hasBuffers         bool
	expiry             <-chan time.Time // see buffersExpired
}

// lastBatch is the batch that the last call of nextBatch came to, if any.
type lastBatch struct {
	batch.Batch
	visible bool // it is neither a marker nor aborted
}

// NewReader returns a reader at offset from, which is checked at each read.
func (v *View) NewReader(from int64, opts ReadOptions) *Reader {
	r := new(Reader)
	r.reset(v, from, opts)
	return r
}

func (r *Reader) reset(v *View, from int64, opts ReadOptions) {
	if opts.MaxBytes <= 0 {
		opts.MaxBytes = maxReadOwned
		if opts.Reuse {
			opts.MaxBytes = maxReadReused
		}
	}
	r.v, r.opts, r.stop, r.maxRecords, r.scan.Keep = v, opts, math.MaxInt64, maxRecords, !opts.Reuse
	r.SetOffset(from)
}

// SetOffset moves the reader. Oldest and Newest mean the bounds as they are now.
func (r *Reader) SetOffset(offset int64) {
	r.oldest = offset == Oldest
	if offset == Oldest || offset == Newest {
		r.v.Refresh()
	}
	r.generation = r.v.Generation()
	switch offset {
	case Oldest:
		offset = r.v.Start()
	case Newest:
		offset = r.visible(txn.MaxOffset)
	}
	r.Rewind(offset)
}

// Rewind moves the reader back to a record that it has returned, in the log as
// it was then.
func (r *Reader) Rewind(offset int64) {
	r.MoveTo(offset)
	r.batch, r.last, r.ahead, r.scan.ReadSize = nil, lastBatch{}, nil, min(minRead, r.opts.MaxBytes)
}

// SkipTo says that no record below an offset is wanted. The reader moves ahead to it,
// unless it is in the middle of a batch, which it might have to read again.
func (r *Reader) SkipTo(offset int64) {
	if offset > r.offset && r.batch == nil {
		r.Rewind(offset)
	}
}

// visible returns the end of what the reader may see, were it all on disk. It waits
// for a round only if that stands in the way of the offset wanted.
func (r *Reader) visible(wanted int64) int64 {
	if r.opts.Uncommitted {
		return r.v.End()
	}
	if stable := r.v.Stable(); wanted < stable {
		return stable
	}
	return r.v.awaitStable()
}

// limit returns how far the reader may read.
func (r *Reader) limit(wanted int64) int64 {
	if r.opts.DurableOnly {
		return min(r.visible(wanted), r.v.Durable())
	}
	return r.visible(wanted)
}

// StopAt keeps the reader from reading from an offset on.
func (r *Reader) StopAt(offset int64) { r.stop = offset }

// StopAtEnd keeps the reader from going beyond the present end.
func (r *Reader) StopAtEnd() { _, r.stop = r.v.Bounds() }

// Unobserved says that nobody has seen the reader's offset. If it was put at
// Oldest, its first read then starts at the start even if that has moved.
func (r *Reader) Unobserved() { r.unobserved = true }

// Poll returns the next records, or none at the end. The slice is valid until
// the next call, and with Reuse so are the bytes.
func (r *Reader) Poll() ([]batch.Record, error) {
	unobserved := r.unobserved && r.oldest
	r.unobserved, r.version = false, r.v.Version()
	for relisted := 0; ; {
		end, err := r.End()
		if err == nil {
			from := r.offset
			r.records, err = r.collect(r.records[:0], end)
			if failure := r.v.source.Confirm(); failure != nil || r.generation.Ended() {
				// What was read may be from after a truncation.
				r.Rewind(from)
				if failure != nil {
					return nil, failure
				}
				continue
			}
			if err == nil {
				return r.records, nil
			}
		}
		if start := r.v.Start(); unobserved && r.offset < start {
			r.SetOffset(start)
			continue
		}
		if r.v.relisted(&relisted, &err) {
			continue
		}
		damage, ok := errors.AsType[*logerr.CorruptError](err)
		if !ok || r.opts.OnDamage == nil {
			return nil, err
		}
		next := damage.Next
		damage.First = max(damage.First, r.offset)
		if !r.opts.OnDamage(damage) {
			return nil, err
		}
		r.MoveTo(next)
		relisted = 0
	}
}

// IsCurrent reports whether the last Poll's records from an offset on are still as
// another read would find them.
func (r *Reader) IsCurrent(offset int64) bool {
	v := r.v
	if v.CheckOpen() != nil || v.dir.ReadOnly { // whose writer does not tell
		return false
	}
	return !r.generation.Ended() && r.version == v.Version() && offset >= v.Start()
}

// MaxRelistings is how often a read-only store lists a directory for one read.
const MaxRelistings = 16

// relisted reports whether a read that has failed is worth another try, because
// the writer of a read-only store may have moved its files since they were listed.
func (v *View) relisted(tries *int, err *error) bool {
	if !v.dir.ReadOnly || *tries == MaxRelistings || errors.Is(*err, logerr.ErrOutOfRange) || errors.Is(*err, logerr.ErrTruncated) {
		return false
	}
	before := v.Segments()
	if failure := v.source.Relist(); failure != nil {
		*err = failure
		return false
	}
	*tries++
	return *tries == 1 || !slices.Equal(before, v.Segments())
}

// End checks the reader's offset and returns how far it may read.
func (r *Reader) End() (int64, error) {
	v := r.v
	if err := v.CheckOpen(); err != nil {
		return 0, err
	}
	if v.dir.ReadOnly && r.offset >= r.limit(-1) && r.offset != r.stop {
		if err := v.source.Refresh(); err != nil {
			return 0, err
		}
	}
	for {
		if err := r.followTruncations(); err != nil {
			return 0, err
		}
		limit, start, end := r.limit(r.offset), v.Start(), v.End()
		if r.generation.Ended() {
			continue
		}
		if r.offset < start || r.offset > end {
			return 0, v.OutOfRange(r.offset, start, end)
		}
		return min(limit, r.stop), nil
	}
}

// followTruncations fails, until the reader is moved, if the log has been truncated behind it.
func (r *Reader) followTruncations() error {
	for next := r.generation.next.Load(); next != nil; next = next.next.Load() {
		if r.offset > next.truncatedAt {
			return r.v.dir.Name(fmt.Errorf("%w: it was truncated at offset %d, and the reader is at %d", logerr.ErrTruncated, next.truncatedAt, r.offset))
		}
		r.generation = next
		r.Rewind(r.offset)
	}
	return nil
}

// collect appends the records of one read from the file. It returns records or
// an error, never both: an error that follows records is met again next time.
func (r *Reader) collect(recs []batch.Record, end int64) ([]batch.Record, error) {
	for weight := 0; len(recs) < r.maxRecords && weight < r.opts.MaxBytes && r.offset < end; {
		if r.batch == nil && len(recs) > 0 {
			n, bytes := r.readSingles(recs[len(recs):min(cap(recs), r.maxRecords)], end, r.opts.MaxBytes-weight)
			if n > 0 {
				recs, weight = recs[:len(recs)+n], weight+bytes
				continue
			}
		}
		if r.batch == nil {
			if ok, err := r.nextBatch(end, len(recs) > 0); !ok {
				return recs, errUnless(len(recs) > 0, err)
			}
		}
		had, bytes := len(recs), r.decoder.Len()
		if had == cap(recs) {
			recs = slices.Grow(recs, min(r.batch.Count(), r.maxRecords-had))
		}
		n, err := r.decoder.Read(recs[had:min(cap(recs), r.maxRecords)])
		recs = recs[:had+n]
		if n > 0 {
			r.offset, weight = recs[had+n-1].Offset+1, weight+bytes-r.decoder.Len()
		}
		if err == nil && !r.decoder.More() {
			r.offset, r.batch = r.scan.Offset, nil
		}
		if r.offset > end {
			for len(recs) > had && recs[len(recs)-1].Offset >= end {
				recs = recs[:len(recs)-1]
			}
			r.batch = nil
			r.MoveTo(end)
		} else if err != nil {
			return recs, errUnless(len(recs) > 0, r.abandon(err))
		}
	}
	return recs, nil
}

// readSingles decodes the run of single appends that comes next in the buffer, if there
// is one, and returns how many records that makes, and their bytes.
func (r *Reader) readSingles(recs []batch.Record, end int64, maxBytes int) (n, bytes int) {
	scan := &r.scan
	if !r.buffered() || scan.Offset != r.offset {
		return 0, 0
	}
	if scan.Limit != 0 {
		end = min(end, scan.Limit)
	}
	data, _ := scan.Peek() // it is buffered
	room := min(int64(len(recs)), max(end-r.offset, 0))
	n, size := r.decoder.ReadSingles(recs[:room], data[:min(len(data), maxBytes)], r.offset)
	r.offset += int64(n)
	scan.Position, scan.Offset = scan.Position+int64(size), r.offset
	return n, size - n*batch.HeaderSize
}

func errUnless(haveRecords bool, err error) error {
	if haveRecords {
		return nil
	}
	return err
}

// nextBatch starts the decoder on the next batch that has data for this reader.
// With records already collected, it neither reads nor overwrites anything.
func (r *Reader) nextBatch(end int64, haveRecords bool) (bool, error) {
	if !haveRecords && r.opts.Reuse {
		r.decoder.Recycle()
	}
	r.last, r.hasBuffers = lastBatch{}, true
	for {
		reads := !haveRecords && !r.buffered()
		b, err := r.next(end, haveRecords)
		if b == nil {
			return false, err
		}
		if reads {
			r.pages.advise(&r.Cursor, r.opts)
			r.scan.ReadSize = min(2*r.scan.ReadSize, r.opts.MaxBytes)
		}
		if b.IsControl() || b.IsTransactional() {
			switch outcome, err := r.outcomeOf(b); {
			case err != nil:
				r.segment = nil
				return false, err
			case outcome != txn.Committed:
				r.offset, r.last = r.scan.Offset, lastBatch{Batch: b}
				continue
			}
		}
		r.batch, r.last = b, lastBatch{b, true}
		if err = r.decoder.Reset(b); err == nil && b.BaseOffset() < r.offset {
			err = r.decoder.Skip(r.offset)
		}
		if err != nil {
			return false, r.abandon(err)
		}
		return true, nil
	}
}

func (r *Reader) abandon(cause error) error {
	b := r.batch
	r.batch = nil
	return r.Malformed(b, cause)
}
