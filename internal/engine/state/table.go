package state

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Table is what the state partition says. It is not safe for concurrent use.
type Table struct {
	topics    map[[16]byte]map[string]map[int32]*entry // by topic id, group and partition
	groups    map[string]map[[16]byte]struct{}         // the topics in which each has an entry
	paused    map[string]struct{}                      // the groups that are
	decisions map[int64][]int64                        // by their first transactions
	bytes     int64                                    // about what the groups' records take in a snapshot
}

// NewTable returns an empty table.
func NewTable() *Table {
	return &Table{
		topics:    map[[16]byte]map[string]map[int32]*entry{},
		groups:    map[string]map[[16]byte]struct{}{},
		paused:    map[string]struct{}{},
		decisions: map[int64][]int64{},
	}
}

// Apply takes in the partition's next record.
func (t *Table) Apply(rec batch.Record) (err error) {
	const decisionKey = 1 + 8
	var numbers []int64
	if rec.Value != nil {
		if numbers, err = unpack(rec.Value); err != nil {
			return err
		}
	}
	at, isPlace := parsePlace(rec.Key)
	switch key := rec.Key; {
	case isPlace && key[0] == progressKind && rec.Value == nil:
		t.remove(at)
		return nil
	case isPlace && key[0] == noteKind:
		note, err := parseBytes(numbers)
		if e, exists := t.entry(at); exists && err == nil {
			t.bytes -= storedBytes(at, e)
			e.note = note
			t.bytes += storedBytes(at, e)
		}
		return err
	case isPlace && key[0] == labelKind:
		return t.applyLabelled(at, numbers)
	case isPlace:
		p, err := parseProgress(numbers)
		if err != nil {
			return err
		}
		// A change lowers the offset only if a repair has given up the record that did.
		if stored, _ := t.entry(at); key[0] == progressKind || p.Offset < stored.offset {
			t.replace(at, p)
		} else {
			t.merge(at, p)
		}
		return nil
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
	case len(key) > 1 && key[0] == pauseKind && len(numbers) == 0:
		t.setPaused(string(key[1:]), rec.Value != nil)
		return nil
	case len(key) > 0 && !slices.Contains([]byte{progressKind, labelKind, changeKind, noteKind, pauseKind, decisionKind}, key[0]):
		return fmt.Errorf("%w: a record of kind %q is from a newer Furrow", logerr.ErrFormat, key[0])
	default:
		return errMalformed
	}
}

// entry returns what is stored for a place, or else an empty entry that is not in the table.
func (t *Table) entry(at place) (e *entry, exists bool) {
	if e := t.topics[at.Topic][at.group][at.Partition]; e != nil {
		return e, true
	}
	return new(entry), false
}

// ensure returns the entry for a place, which it adds if need be.
func (t *Table) ensure(at place) *entry {
	e, exists := t.entry(at)
	if exists {
		return e
	}
	if t.topics[at.Topic] == nil {
		t.topics[at.Topic] = map[string]map[int32]*entry{}
	}
	groups := t.topics[at.Topic]
	if groups[at.group] == nil {
		groups[at.group] = map[int32]*entry{}
	}
	if t.groups[at.group] == nil {
		t.groups[at.group] = map[[16]byte]struct{}{}
	}
	groups[at.group][at.Partition] = e
	t.groups[at.group][at.Topic] = struct{}{}
	t.bytes += storedBytes(at, e)
	return e
}

func (t *Table) merge(at place, change Progress) {
	e := t.ensure(at)
	t.bytes -= storedBytes(at, e)
	e.merge(change)
	e.label = Label{}
	t.bytes += storedBytes(at, e)
}

func (t *Table) replace(at place, p Progress) {
	e := t.ensure(at)
	t.bytes -= storedBytes(at, e)
	*e = entry{note: e.note}
	e.merge(p)
	t.bytes += storedBytes(at, e)
}

func (t *Table) remove(at place) {
	if e, exists := t.entry(at); exists {
		t.bytes -= storedBytes(at, e)
	}
	groups := t.topics[at.Topic]
	delete(groups[at.group], at.Partition)
	if len(groups[at.group]) == 0 {
		delete(groups, at.group)
		delete(t.groups[at.group], at.Topic)
	}
	if len(groups) == 0 {
		delete(t.topics, at.Topic)
	}
	if len(t.groups[at.group]) == 0 {
		delete(t.groups, at.group)
	}
}

func (t *Table) setPaused(group string, paused bool) {
	if paused == t.IsPaused(group) {
		return
	}
	size := storedBytes(place{group: group}, new(entry))
	if paused {
		t.paused[group] = struct{}{}
		t.bytes += size
	} else {
		delete(t.paused, group)
		t.bytes -= size
	}
}

// IsPaused reports whether a group is paused. That outlasts the deletion of its topics.
func (t *Table) IsPaused(group string) bool {
	_, paused := t.paused[group]
	return paused
}

// clamp takes the groups back to the end of a partition.
func (t *Table) clamp(id sidefile.Identity, end int64) {
	for at, e := range t.inPartition(id) {
		t.replace(at, e.progress().Below(end))
	}
}

// entries is some of a table's entries, in no order.
type entries = iter.Seq2[place, *entry]

// all yields every entry.
func (t *Table) all(yield func(place, *entry) bool) {
	for topic := range t.topics {
		for at, e := range t.inTopic(topic) {
			if !yield(at, e) {
				return
			}
		}
	}
}

func (t *Table) inTopic(topic [16]byte) entries {
	return func(yield func(place, *entry) bool) {
		for group, partitions := range t.topics[topic] {
			for id, e := range partitions {
				if !yield(place{group, sidefile.Identity{Topic: topic, Partition: id}}, e) {
					return
				}
			}
		}
	}
}

func (t *Table) inPartition(id sidefile.Identity) entries {
	return func(yield func(place, *entry) bool) {
		for group, partitions := range t.topics[id.Topic] {
			if e := partitions[id.Partition]; e != nil && !yield(place{group, id}, e) {
				return
			}
		}
	}
}

// placesOf returns where a group has entries.
func (t *Table) placesOf(group string) (places []place) {
	for topic := range t.groups[group] {
		for id := range t.topics[topic][group] {
			places = append(places, place{group, sidefile.Identity{Topic: topic, Partition: id}})
		}
	}
	return places
}

// Progress returns a copy of a group's progress in a partition, if it has any.
func (t *Table) Progress(group string, id sidefile.Identity) (Progress, bool) {
	e, exists := t.entry(place{group, id})
	return e.progress(), exists
}

// AllProgress returns a copy of a group's progress in each partition in which it has any.
func (t *Table) AllProgress(group string) map[sidefile.Identity]Progress {
	all := map[sidefile.Identity]Progress{}
	for _, at := range t.placesOf(group) {
		all[at.Identity], _ = t.Progress(group, at.Identity)
	}
	return all
}

// Size returns how many groups have progress, and about how many bytes it takes.
func (t *Table) Size() (groups int, bytes int64) { return len(t.groups), t.bytes }

// Groups yields the groups that have progress in a topic, in no order.
func (t *Table) Groups(topic [16]byte) iter.Seq[string] { return maps.Keys(t.topics[topic]) }

// Topics returns the topics in which a group has progress, in no order.
func (t *Table) Topics(group string) [][16]byte { return slices.Collect(maps.Keys(t.groups[group])) }

// Reads reports whether a group has progress in a topic.
func (t *Table) Reads(group string, topic [16]byte) bool { return t.topics[topic][group] != nil }

// consumed returns the offset below which all of a topic's groups have finished
// with a partition, and whether there are any.
func (t *Table) consumed(id sidefile.Identity) (offset int64, hasGroups bool) {
	if len(t.topics[id.Topic]) == 0 {
		return 0, false
	}
	lowest := int64(math.MaxInt64)
	for _, partitions := range t.topics[id.Topic] {
		e := partitions[id.Partition]
		if e == nil {
			return 0, true
		}
		lowest = min(lowest, e.offset)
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
