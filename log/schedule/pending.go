package schedule

import (
	"errors"
	"iter"
	"slices"

	"github.com/furrow/furrow/log"
)

// Pending yields the entries that are still to be delivered, in the order of time. Each has
// in At when it is due next or, after its topic has refused it, when it is tried again. An
// error is the last thing that it yields. Entries that are added, changed or delivered during
// the loop may or may not be yielded; all others are, once.
//
// It writes nothing, and holds up no other call. In a read-only store, which has no key
// index, it first reads the whole schedule, and holds the pending IDs in memory.
func (s *Scheduler) Pending() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		p, err := s.partition()
		if errors.Is(err, log.ErrNotFound) {
			return
		}
		l := listing{p: p, last: ref{at: -1}, yield: yield}
		if err == nil && errors.Is(s.store.Update(func(*log.Tx) error { return nil }), log.ErrReadOnly) {
			l.newest = map[string]int64{}
		}
		for overtaken := true; overtaken && err == nil; {
			overtaken, err = l.resume()
		}
		if err != nil {
			yield(Entry{}, explain(err))
		}
	}
}

// listing is the state of a loop over Pending.
type listing struct {
	p     *log.Partition
	yield func(Entry, error) bool
	last  ref   // that was yielded
	start int64 // of the log, when the snapshot was taken

	newest  map[string]int64 // in a read-only store, the offset of each ID's pending entry
	scanned int64            // the offset up to which that goes
}

// resume yields the entries after the last, as the log has them now. It reports whether it
// had to stop because the start of the log was removed meanwhile.
func (l *listing) resume() (overtaken bool, _ error) {
	const batchBytes = 64 << 10
	x, err := l.snapshot()
	if err != nil {
		return false, err
	}
	for {
		refs, done, err := x.earliest(never, batchBytes)
		if err != nil {
			return false, err
		}
		items, err := l.pending(x, slices.DeleteFunc(refs, func(r ref) bool { return !l.last.before(r) }))
		if err != nil {
			return false, err
		}
		start, _ := l.p.Bounds()
		if start > l.start {
			return true, nil
		}
		if len(done.runs)+len(done.tail) == 0 {
			return false, nil
		}
		x.apply(done)
		for i := range items {
			l.last = items[i].ref
			if !l.yield(items[i].entry(), nil) {
				return false, nil
			}
		}
	}
}

func (l *listing) snapshot() (*index, error) {
	// A read-only store looks for what the writer has added when a reader is at the end.
	if _, err := l.p.NewReader(log.Newest, log.ReadOptions{}).Poll(); err != nil {
		return nil, err
	}
	start, end := l.p.Bounds()
	l.start = start
	if err := l.scanIDs(end); err != nil {
		return nil, err
	}
	x, err := loadIndex(l.p, start, end)
	for err == nil && x.read < end {
		err = x.readMore(end)
	}
	return x, err
}

func (l *listing) scanIDs(end int64) error {
	reader := l.p.NewReader(l.scanned, log.ReadOptions{Reuse: true})
	for l.newest != nil && reader.Offset() < end {
		recs, err := reader.Poll()
		if gone, ok := errors.AsType[*log.RangeError](err); ok && gone.Offset < gone.Start {
			reader.SetOffset(gone.Start)
		} else if err != nil {
			return err
		}
		for i := 0; i < len(recs) && recs[i].Offset < end; i++ {
			rec := &recs[i]
			if rec.Key != nil && kindOf(rec) == kindEntry {
				l.newest[string(rec.Key)] = rec.Offset
			} else {
				delete(l.newest, string(rec.Key))
			}
		}
	}
	l.scanned = end
	return nil
}

func (l *listing) pending(x *index, refs []ref) ([]item, error) {
	items, err := fetch(l.p, refs)
	if err != nil {
		return nil, err
	}
	if l.newest == nil {
		return x.dropSuperseded(items)
	}
	return slices.DeleteFunc(items, func(it item) bool {
		offset, ok := l.newest[it.id]
		return x.ahead[it.offset] || it.id != "" && (!ok || offset != it.offset)
	}), nil
}
