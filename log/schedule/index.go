package schedule

import (
	"cmp"
	"container/heap"
	"errors"
	"maps"
	"slices"

	"github.com/furrow/furrow/log"
)

// index finds the pending entries by time: through runs for most of the log, and the
// tail for its end. A run still lists the entries that have since been replaced or
// cancelled. An index only reads the log, and is not safe for concurrent use.
type index struct {
	p    *log.Partition
	low  int64 // no entry below this offset is pending
	runs []run // by offset
	tail *tail

	ahead   map[int64]bool // the entries that were finished before their turn in a run
	damaged map[int64]bool // the offsets of the runs' blocks that have been found missing

	repeats *repeats // nil until a large batch needs it

	reader   *log.Reader
	read     int64          // the offset up to which the tail goes
	finished map[int64]bool // the entries from there on that are known to be finished with
	idsRead  int64          // counts the records that may have ended an entry of a run
}

// loadIndex returns the index as the log has it below end, with the tail still to be read.
// Nothing below low is pending.
func loadIndex(p *log.Partition, low, end int64) (*index, error) {
	saved, since, err := readCheckpoint(p, end)
	if err != nil {
		return nil, err
	}
	x := &index{p: p, runs: saved.runs, tail: newTail(0), finished: map[int64]bool{}, ahead: map[int64]bool{}, damaged: map[int64]bool{}}
	if len(x.runs) > 0 {
		x.tail.from = x.runs[len(x.runs)-1].to
	}
	start, _ := p.Bounds()
	x.apply(progress{low: max(saved.low, start, low)})
	for _, done := range slices.Backward(since) {
		x.apply(done)
		for _, offset := range done.tail {
			x.finished[offset] = true
		}
	}
	x.read = x.tail.from
	maps.DeleteFunc(x.finished, func(offset int64, _ bool) bool { return offset < x.read })
	x.reader = p.NewReader(x.read, log.ReadOptions{Reuse: true})
	return x, nil
}

// readCheckpoint returns the last checkpoint below end, and the progress since, newest first.
func readCheckpoint(p *log.Partition, end int64) (checkpoint, []progress, error) {
	for start, _ := p.Bounds(); start < end; start, _ = p.Bounds() {
		saved, since, err := scanToCheckpoint(p, end)
		// A start that moves ends the scan, even if it has not got that far.
		if gone, ok := errors.AsType[*log.RangeError](err); !ok || gone.Offset >= gone.Start {
			return saved, since, err
		}
	}
	return checkpoint{}, nil, nil
}

func scanToCheckpoint(p *log.Partition, end int64) (saved checkpoint, since []progress, _ error) {
	for rec, err := range p.Backward(end-1, log.ReadOptions{}) {
		switch {
		case err != nil:
			return saved, nil, err
		case kindOf(&rec) == kindCheckpoint:
			saved, err = decodeCheckpoint(&rec)
			return saved, since, err
		case kindOf(&rec) == kindProgress:
			done, err := decodeProgress(&rec)
			if err != nil {
				return saved, nil, err
			}
			since = append(since, done)
		}
	}
	return saved, since, nil
}

// readMore adds some of the records below end to the tail.
func (x *index) readMore(end int64) error {
	// A gap in the offsets is a transaction's marker, which came with a batch's header.
	const transactionBytes = 140
	recs, err := x.reader.Poll()
	if gone, ok := errors.AsType[*log.RangeError](err); ok && gone.Offset < gone.Start {
		x.apply(progress{low: gone.Start})
		x.read = gone.Start
		x.reader.SetOffset(gone.Start)
		maps.DeleteFunc(x.finished, func(offset int64, _ bool) bool { return offset < x.read })
		return nil
	} else if err != nil {
		return err
	}
	for i := 0; i < len(recs) && recs[i].Offset < end; i++ {
		if recs[i].Offset > x.read {
			x.tail.readBytes += transactionBytes
		}
		if err := x.take(&recs[i]); err != nil {
			return err
		}
		x.read = recs[i].Offset + 1
	}
	reached := min(x.reader.Offset(), end)
	if reached > x.read {
		x.tail.readBytes += transactionBytes
		x.read = reached
	}
	if x.reader.Offset() > end {
		x.reader.SetOffset(end)
	}
	return nil
}

func (x *index) take(rec *log.Record) error {
	kind := kindOf(rec)
	switch kind {
	case kindBlock, kindCheckpoint:
		return nil // cleaning would only write them again, so their size does not count
	case kindProgress, kindDelivered: // the index had the progress when it was loaded, or from its own keeper
	case kindEntry, kindCancelled:
		if rec.Key != nil {
			x.tail.supersede(rec.Key, rec.Offset)
			x.idsRead++
		}
	default:
		return errForeign(rec.Offset)
	}
	if kind == kindEntry && !x.finished[rec.Offset] {
		d := newDecoder(rec, kindEntry)
		x.tail.add(d.entryRef(rec))
		if err := d.err(); err != nil {
			return err
		}
	}
	delete(x.finished, rec.Offset)
	x.tail.readBytes += sizeOf(rec)
	return nil
}

// apply takes entries out of the index.
func (x *index) apply(done progress) {
	for _, moved := range done.runs {
		i, found := slices.BinarySearchFunc(x.runs, moved.from, func(r run, from int64) int { return cmp.Compare(r.from, from) })
		if found {
			x.runs[i].next, x.runs[i].pendingBytes, x.runs[i].head = moved.next, moved.pendingBytes, moved.head
		}
	}
	for _, offset := range done.tail {
		x.tail.finish(offset)
		if offset >= x.low && offset < x.tail.from {
			x.ahead[offset] = true
		}
	}
	if done.low > x.low {
		x.low = done.low
		x.runs = slices.DeleteFunc(x.runs, func(r run) bool { return r.to <= x.low })
		x.tail.dropBelow(x.low)
		maps.DeleteFunc(x.ahead, func(offset int64, _ bool) bool { return offset < x.low })
	}
}

// nextDue returns the time of the earliest ref, or never.
func (x *index) nextDue() (int64, error) {
	due := never
	if first, ok := x.tail.byTime.Min(); ok {
		due = first.at
	}
	for i := range x.runs {
		ok, err := x.runs[i].peek(x)
		if err != nil {
			return 0, err
		}
		if ok {
			due = min(due, x.runs[i].head[0].at)
		}
	}
	return due, nil
}

// A batch of entries has at most so many, and no more once it has this size.
const (
	maxBatchRefs  = 8 << 10
	maxBatchBytes = 1 << 20
)

// earliest returns a batch of the first refs that are due by a time, and the progress that
// finishes them. It leaves them in the index.
func (x *index) earliest(until, maxBytes int64) (refs []ref, done progress, _ error) {
	inTail := &run{head: x.tail.earliest(until, maxBatchRefs)}
	var moving []run
	for i := range x.runs {
		ok, err := x.runs[i].peek(x)
		if err != nil {
			return nil, done, err
		}
		if ok && x.runs[i].head[0].at <= until {
			moving = append(moving, x.runs[i])
		}
	}
	var heads runHeap
	if len(inTail.head) > 0 {
		heap.Push(&heads, inTail)
	}
	for i := range moving {
		heap.Push(&heads, &moving[i])
	}
	for bytes, n := int64(0), 0; len(heads) > 0 && n < maxBatchRefs && bytes < maxBytes; n++ {
		from := heads[0]
		r := from.pop()
		if from == inTail {
			done.tail = append(done.tail, r.offset)
		}
		if r.offset >= x.low {
			refs, bytes = append(refs, r), bytes+r.size
		}
		ok, err := from.peek(x)
		if err != nil {
			return nil, done, err
		}
		if ok && from.head[0].at <= until {
			heap.Fix(&heads, 0)
		} else {
			heap.Pop(&heads)
		}
	}
	done.low, done.runs = x.low, moving
	return refs, done, nil
}

// oldest returns the refs of the first run, or else of the tail, by offset, and the offset
// at which that ends.
func (x *index) oldest() (refs []ref, to int64, _ error) {
	if len(x.runs) == 0 {
		for _, s := range x.tail.slots {
			if s.pending {
				refs = append(refs, s.ref)
			}
		}
		return refs, x.read, nil
	}
	for first := x.runs[0]; ; {
		ok, err := first.peek(x)
		if !ok {
			slices.SortFunc(refs, byOffset)
			return refs, first.to, err
		}
		r := first.pop()
		if r.offset >= x.low {
			refs = append(refs, r)
		}
	}
}
