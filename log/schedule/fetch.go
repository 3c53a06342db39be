package schedule

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/furrow/furrow/log"
)

// ownBatchBytes is the size of the batches in the schedule's topic. It is small, because to
// read one entry is to read its whole batch.
const ownBatchBytes = 4 << 10

// fetch reads the entries that refs stand for, and returns them in the same order. It leaves
// out those that are no longer in the log.
func fetch(p *log.Partition, refs []ref) ([]item, error) {
	order := make([]int, len(refs))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(refs[a].offset, refs[b].offset) })

	items := make([]item, len(refs))
	from := seeker{reader: p.NewReader(log.Oldest, log.ReadOptions{Reuse: true, MaxBytes: ownBatchBytes})}
	for _, i := range order {
		rec, found, err := from.get(refs[i].offset)
		if err != nil {
			return nil, err
		}
		if !found {
			continue
		}
		rec.Value = bytes.Clone(rec.Value)
		items[i], err = decodeItem(&rec)
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(items, func(it item) bool { return it.size == 0 }), nil
}

// seeker reads records at rising offsets, and no batch twice.
type seeker struct {
	reader *log.Reader
	rest   []log.Record // of the last read
}

// get returns a record that is valid until the next call.
func (s *seeker) get(offset int64) (rec log.Record, found bool, err error) {
	const near = 16 // so many offsets are cheaper to read through than to seek over
	for {
		for len(s.rest) > 0 && s.rest[0].Offset < offset {
			s.rest = s.rest[1:]
		}
		if len(s.rest) > 0 {
			return s.rest[0], s.rest[0].Offset == offset, nil
		}
		at := s.reader.Offset()
		readOn := at <= offset && at >= offset-near
		if !readOn {
			s.reader.SetOffset(offset)
		}
		s.rest, err = s.reader.Poll()
		switch {
		case err != nil && !errors.Is(err, log.ErrOutOfRange):
			return rec, false, err
		case len(s.rest) > 0:
		case readOn && at < offset:
			s.reader.SetOffset(offset)
		default:
			return rec, false, nil
		}
	}
}

// dropSuperseded removes the items that were replaced or cancelled in the part of the log
// that the index has read, or finished before their turn.
func (x *index) dropSuperseded(items []item) ([]item, error) {
	mayRepeat, err := x.suspects(items)
	if err != nil {
		return nil, err
	}
	kept := items[:0]
	for i := range items {
		current := !x.ahead[items[i].offset]
		if current && x.isInDoubt(&items[i]) && mayRepeat(items[i].id) {
			current, err = x.isCurrent(&items[i])
		}
		if err != nil {
			return nil, err
		}
		if current {
			kept = append(kept, items[i])
		}
	}
	return kept, nil
}

// isInDoubt reports whether an item may be superseded although the index has it.
func (x *index) isInDoubt(it *item) bool { return it.id != "" && it.offset < x.tail.from }

// manyIDs is the size of a batch from which it pays to avoid looking up each ID.
const manyIDs = 128

// suspects returns what tells, of the IDs of items, those that have to be looked up.
func (x *index) suspects(items []item) (func(id string) bool, error) {
	all, lookups := func(string) bool { return true }, 0
	for i := range items {
		if x.isInDoubt(&items[i]) {
			lookups++
		}
	}
	if lookups < manyIDs {
		return all, nil
	}
	if x.repeats == nil || x.repeats.room < 0 {
		x.repeats = newRepeats(x.p, x.low, x.read)
	}
	caughtUp, err := x.repeats.advance(x.read, lookups)
	if !caughtUp {
		return all, err
	}
	return x.repeats.mayHave, nil
}

func (x *index) isCurrent(it *item) (bool, error) {
	for rec, err := range x.p.History([]byte(it.id)) {
		if err != nil || rec.Offset < x.read {
			return rec.Offset == it.offset, err
		}
	}
	return false, nil
}
