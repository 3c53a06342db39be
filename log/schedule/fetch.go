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
	reader := p.NewReader(log.Oldest, log.ReadOptions{Reuse: true, MaxBytes: ownBatchBytes})
	var recs []log.Record
	for _, i := range order {
		offset := refs[i].offset
		for len(recs) > 0 && recs[0].Offset < offset {
			recs = recs[1:]
		}
		var err error
		if len(recs) == 0 {
			reader.SetOffset(offset)
			recs, err = reader.Poll()
		}
		if err != nil && !errors.Is(err, log.ErrOutOfRange) {
			return nil, err
		}
		if len(recs) == 0 || recs[0].Offset != offset {
			continue
		}
		rec := recs[0]
		rec.Value = bytes.Clone(rec.Value)
		items[i], err = decodeItem(&rec)
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(items, func(it item) bool { return it.size == 0 }), nil
}

// dropSuperseded removes the items that were replaced or cancelled in the part of the log
// that the index has read.
func (x *index) dropSuperseded(items []item) ([]item, error) {
	kept := items[:0]
	for i := range items {
		current, err := x.isCurrent(&items[i])
		if err != nil {
			return nil, err
		}
		if current {
			kept = append(kept, items[i])
		}
	}
	return kept, nil
}

func (x *index) isCurrent(it *item) (bool, error) {
	if it.id == "" || it.offset >= x.tail.from {
		return true, nil
	}
	for rec, err := range x.p.History([]byte(it.id)) {
		if err != nil || rec.Offset < x.read {
			return rec.Offset == it.offset, err
		}
	}
	return false, nil
}
