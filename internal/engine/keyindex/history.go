package keyindex

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// History yields the records with key, newest first.
func (f Finder) History(key []byte) iter.Seq2[batch.Record, error] {
	return func(yield func(batch.Record, error) bool) {
		if f.indexed() {
			f.history(key, yield)
		} else {
			scanHistory(f.View, key, yield)
		}
	}
}

// Latest returns the first record that History yields.
func (f Finder) Latest(key []byte) (batch.Record, error) {
	for rec, err := range f.History(key) {
		return rec, err
	}
	return batch.Record{}, notFoundError{f.View}
}

// notFoundError is cheap to make, since a miss is no rare thing.
type notFoundError struct{ v *view.View }

func (e notFoundError) Error() string {
	return fmt.Sprintf("%v: %v: no record has that key", e.v, logerr.ErrNotFound)
}

func (notFoundError) Unwrap() error { return logerr.ErrNotFound }

func hasKey(rec *batch.Record, key []byte) bool {
	return rec.Key != nil && key != nil && string(rec.Key) == string(key)
}

func (f Finder) history(key []byte, yield func(batch.Record, error) bool) {
	if key == nil {
		return
	}
	v, getter := f.View, f.View.NewGetter()
	defer getter.Release()
	found := candidates{finder: f, key: key}
	for limit, yielded := int64(txn.MaxOffset), false; ; {
		version, start := v.Version(), v.Start()
		changed := func() bool { return version != v.Version() }
		overtaken := func() bool { return !yielded && (changed() || start != v.Start()) }
		offset, err := found.newestBelow(limit, version)
		if err == nil && offset < start && !overtaken() {
			return
		}
		var rec batch.Record
		if err == nil && offset >= start {
			rec, err = getter.Get(offset)
		}
		switch gone := errors.Is(err, logerr.ErrNotFound) || errors.Is(err, logerr.ErrOutOfRange); {
		case overtaken():
			limit = txn.MaxOffset // what has just removed this record may have a newer one
			continue
		case err != nil && !gone:
			yield(batch.Record{}, err)
			return
		case err == nil && hasKey(&rec, key):
			yielded = true
			if !yield(rec, nil) {
				return
			}
		}
		limit = offset
		if errors.Is(err, logerr.ErrOutOfRange) {
			continue
		}
		// The rest of the batch is at hand, and would be read again for each of its records.
		earlier, base := getter.Earlier(offset, func(rec *batch.Record) bool { return hasKey(rec, key) })
		for _, rec := range slices.Backward(earlier) {
			if changed() || rec.Offset < v.Start() {
				base = limit
				break
			}
			limit, yielded = rec.Offset, true
			if !yield(rec, nil) {
				return
			}
		}
		limit = base
		if overtaken() {
			limit = txn.MaxOffset
		}
	}
}

// scanHistory is History without an index.
func scanHistory(v *view.View, key []byte, yield func(batch.Record, error) bool) {
	newest, err := batch.Record{Offset: -1}, error(nil)
	// During a scan the key's newest record can be removed while a newer one arrives
	// behind the scan's back. That takes a roll or a new start, so after either the
	// arrivals are scanned too.
	for floor, again := int64(0), true; again && err == nil; {
		start, end := v.Bounds()
		err = scanKey(v, key, view.Newest, floor, func(rec batch.Record) bool { newest = rec; return false })
		startNow, endNow := v.Bounds()
		// An open transaction holds the end below any number of rolls, with no arrivals.
		rolled := endNow != end && v.SegmentOf(txn.MaxOffset).Base > end
		floor, again = end, startNow != start || rolled
	}
	if err == nil && newest.Offset >= 0 && yield(newest, nil) && newest.Offset > 0 {
		err = scanKey(v, key, newest.Offset-1, 0, func(rec batch.Record) bool { return yield(rec, nil) })
	}
	if err != nil {
		yield(batch.Record{}, err)
	}
}

// scanKey visits the records with key from an offset down to floor, or to the start
// wherever that has moved, until visit returns false.
func scanKey(v *view.View, key []byte, from, floor int64, visit func(batch.Record) bool) error {
	for rec, err := range v.Backward(from, view.ReadOptions{}) {
		if gone, ok := errors.AsType[*logerr.RangeError](err); ok && gone.Offset < gone.Start {
			break
		} else if err != nil {
			return err
		}
		if rec.Offset < floor || hasKey(&rec, key) && !visit(view.Clone(&rec)) {
			break
		}
	}
	return nil
}
