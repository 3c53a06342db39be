package state

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Table is what the state partition says. It is not safe for concurrent use.
type Table struct {
	topics    map[[16]byte]map[string]map[int32]Progress // by topic id, group and partition
	decisions map[int64][]int64                          // by their first transactions
	bytes     int64                                      // about what the groups' records take
}

// NewTable returns an empty table.
func NewTable() *Table {
	return &Table{topics: map[[16]byte]map[string]map[int32]Progress{}, decisions: map[int64][]int64{}}
}

// Read returns the table that a state partition holds.
func Read(p *view.View) (*Table, error) {
	t := NewTable()
	for r := p.NewReader(view.Oldest, view.ReadOptions{Reuse: true}); ; {
		recs, err := r.Poll()
		if errors.Is(err, logerr.ErrOutOfRange) { // the writer has made a snapshot meanwhile
			t = NewTable()
			r.SetOffset(view.Oldest)
			continue
		}
		if len(recs) == 0 {
			return t, err
		}
		for i := range recs {
			if err := t.Apply(recs[i]); err != nil {
				return nil, fmt.Errorf("%v: offset %d: %w", p, recs[i].Offset, err)
			}
		}
	}
}

// Apply takes in the partition's next record.
func (t *Table) Apply(rec batch.Record) (err error) {
	const progressKey, decisionKey = 1 + 16 + 4, 1 + 8
	var numbers []int64
	if rec.Value != nil {
		if numbers, err = unpack(rec.Value); err != nil {
			return err
		}
	}
	switch key := rec.Key; {
	case len(key) > progressKey && key[0] == progressKind:
		at := place{string(key[progressKey:]), sidefile.Identity{Topic: [16]byte(key[1:]), Partition: int32(be.Uint32(key[17:]))}}
		if rec.Value == nil {
			t.remove(at)
			return nil
		}
		p, err := parseProgress(numbers)
		if err == nil {
			t.put(at, p)
		}
		return err
	case len(key) == decisionKey && key[0] == decisionKind:
		first := int64(be.Uint64(key[1:]))
		for i := range numbers {
			numbers[i] += first
		}
		t.decisions[first] = numbers
		if rec.Value == nil {
			delete(t.decisions, first)
		}
		return nil
	case len(key) > 0 && key[0] != progressKind && key[0] != decisionKind:
		return fmt.Errorf("%w: a record of kind %q is from a newer Furrow", logerr.ErrFormat, key[0])
	default:
		return errMalformed
	}
}

func (t *Table) put(at place, p Progress) {
	if t.topics[at.Topic] == nil {
		t.topics[at.Topic] = map[string]map[int32]Progress{}
	}
	groups := t.topics[at.Topic]
	if groups[at.group] == nil {
		groups[at.group] = map[int32]Progress{}
	}
	if old, ok := groups[at.group][at.Partition]; ok {
		t.bytes -= storedBytes(at, old)
	}
	t.bytes += storedBytes(at, p)
	groups[at.group][at.Partition] = p
}

func (t *Table) remove(at place) {
	if old, ok := t.Progress(at.group, at.Identity); ok {
		t.bytes -= storedBytes(at, old)
	}
	groups := t.topics[at.Topic]
	delete(groups[at.group], at.Partition)
	if len(groups[at.group]) == 0 {
		delete(groups, at.group)
	}
	if len(groups) == 0 {
		delete(t.topics, at.Topic)
	}
}

// clamp takes the groups back to the end of a partition.
func (t *Table) clamp(id sidefile.Identity, end int64) {
	for _, partitions := range t.topics[id.Topic] {
		if p, ok := partitions[id.Partition]; ok {
			partitions[id.Partition] = p.below(end)
		}
	}
}

// places returns the entries that match.
func (t *Table) places(match func(place) bool) (found []place) {
	for topic, groups := range t.topics {
		for group, partitions := range groups {
			for id := range partitions {
				if at := (place{group, sidefile.Identity{Topic: topic, Partition: id}}); match(at) {
					found = append(found, at)
				}
			}
		}
	}
	return found
}

// Progress returns a group's progress in a partition, if it has any.
func (t *Table) Progress(group string, id sidefile.Identity) (Progress, bool) {
	p, ok := t.topics[id.Topic][group][id.Partition]
	return p, ok
}

// Groups returns, in order, the groups that have progress in a topic.
func (t *Table) Groups(topic [16]byte) []string { return slices.Sorted(maps.Keys(t.topics[topic])) }

// consumed returns the offset below which all of a topic's groups have finished
// with a partition, and whether there are any.
func (t *Table) consumed(id sidefile.Identity) (offset int64, hasGroups bool) {
	if len(t.topics[id.Topic]) == 0 {
		return 0, false
	}
	lowest := int64(math.MaxInt64)
	for _, partitions := range t.topics[id.Topic] {
		lowest = min(lowest, partitions[id.Partition].Offset)
	}
	return lowest, true
}

// Committed returns the transactions whose decisions are still kept.
func (t *Table) Committed() map[int64]bool {
	committed := map[int64]bool{}
	for _, ids := range t.decisions {
		for _, id := range ids {
			committed[id] = true
		}
	}
	return committed
}
