package crashtest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/furrow/furrow/log"
)

// contents is all that a store holds, by topic name.
type contents map[string]topicContents

type topicContents struct {
	config     log.Config
	partitions []partitionContents
}

type partitionContents struct {
	start, end int64
	committed  int64 // by the group, or -1
	records    []log.Record
	damage     []log.CorruptError
}

func readAll(store *log.Store) (contents, error) {
	all := contents{}
	for _, t := range store.Topics() {
		found := topicContents{config: t.Config()}
		for _, p := range t.Partitions() {
			c, err := readPartition(p)
			if err == nil {
				c.committed, err = committedIn(store, p)
			}
			if err != nil {
				return nil, err
			}
			found.partitions = append(found.partitions, c)
		}
		all[t.Name()] = found
	}
	return all, nil
}

func committedIn(store *log.Store, p *log.Partition) (int64, error) {
	g, err := store.Group(group)
	if err != nil {
		return -1, err
	}
	progress, err := g.Progress(p)
	if errors.Is(err, log.ErrNotFound) {
		return -1, nil
	}
	return progress.Offset, err
}

func readPartition(p *log.Partition) (c partitionContents, err error) {
	c.start, c.end = p.Bounds()
	r := p.NewReader(c.start, log.ReadOptions{OnDamage: func(d *log.CorruptError) bool {
		c.damage = append(c.damage, *d)
		return true
	}})
	for r.Offset() < c.end {
		at := r.Offset()
		recs, err := r.Poll()
		if err != nil {
			return c, err
		}
		c.records = append(c.records, recs...)
		if r.Offset() == at {
			return c, fmt.Errorf("a reader is stuck at %d, before the end at %d", at, c.end)
		}
	}
	return c, nil
}

// checkLookups compares a few lookups through the indexes with what a scan found.
func checkLookups(p *log.Partition, c partitionContents, pick func(n int) int) error {
	for range min(len(c.records), 2) {
		want, newest := c.records[pick(len(c.records))], log.Record{}
		if got, err := p.Get(want.Offset); err != nil || !reflect.DeepEqual(got, want) {
			return fmt.Errorf("Get(%d) is not what a scan found: %v", want.Offset, err) //nolint:errorlint // err may be nil
		}
		for _, r := range c.records {
			if string(r.Key) == string(want.Key) {
				newest = r
			}
		}
		if got, err := p.Latest(want.Key); len(c.damage) == 0 && (err != nil || !reflect.DeepEqual(got, newest)) {
			return fmt.Errorf("the latest record of key %v is at %d, not %d: %w", want.Key, newest.Offset, got.Offset, err)
		}
		if err := checkStream(p, c, want.Key); err != nil && len(c.damage) == 0 {
			return err
		}
		first := c.records[slices.IndexFunc(c.records, func(r log.Record) bool { return !r.Time.Before(want.Time) })]
		got, err := p.OffsetAt(want.Time)
		if _, absent := p.Get(got); got < first.Offset && errors.Is(absent, log.ErrNotFound) {
			continue // an aborted record, or one of a transaction that is open
		}
		if len(c.damage) == 0 && (err != nil || got != first.Offset) {
			return fmt.Errorf("OffsetAt gives %d, %v, and a scan %d", got, err, first.Offset) //nolint:errorlint // err may be nil
		}
	}
	return nil
}

// checkStream compares a key's records with what a scan found.
func checkStream(p *log.Partition, c partitionContents, key []byte) error {
	want := slices.DeleteFunc(slices.Clone(c.records), func(r log.Record) bool { return string(r.Key) != string(key) })
	for got, err := range p.RecordsByKey(key, log.Oldest) {
		if err != nil {
			return fmt.Errorf("the records of key %v: %w", key, err)
		}
		if len(want) == 0 || !reflect.DeepEqual(got, want[0]) {
			return fmt.Errorf("the record of key %v at %d is not what a scan found next", key, got.Offset)
		}
		want = want[1:]
	}
	if len(want) > 0 {
		return fmt.Errorf("the records of key %v end before %d", key, want[0].Offset)
	}
	return nil
}

// idOf returns the id with which every value in a history starts, or -1.
func idOf(r log.Record) int {
	if len(r.Headers) > 0 { // a tombstone
		r.Value = r.Headers[0].Value
	}
	if len(r.Value) < 4 {
		return -1
	}
	return int(binary.BigEndian.Uint32(r.Value))
}

// identify returns the ledger's entry for a record that was read from p.
func (l *ledger) identify(p *partition, got log.Record) (*record, error) {
	id := idOf(got)
	if id < 0 || id >= len(l.records) {
		return nil, fmt.Errorf("offset %d holds a record that was never appended", got.Offset)
	}
	r := l.records[id]
	want := r.Record
	if want.Offset < 0 {
		want.Offset = got.Offset
	}
	if r.partition != p || !reflect.DeepEqual(got, want) {
		return nil, fmt.Errorf("offset %d holds a wrong version of record %d, which belongs at %d", got.Offset, id, want.Offset)
	}
	return r, nil
}

// find returns the ledger's entry for a topic that a store has.
func (l *ledger) find(name string, found topicContents) *topic {
	for _, t := range l.topics {
		if t.name == name && t.tag == found.config.MaxAppendBytes {
			return t
		}
	}
	return nil
}

// check compares what a store holds with what was promised by the moment.
func (l *ledger) check(all contents, m moment, writable bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	present, records, committed := map[*topic]bool{}, map[*record]bool{}, map[*partition]int64{}
	for name, found := range all {
		t := l.find(name, found)
		if t == nil || t.at(m) == mustNot {
			return fmt.Errorf("topic %s must not be there", name)
		}
		present[t] = true
		if !slices.ContainsFunc(t.settings, func(s *setting) bool { return s.config == found.config && s.at(m) != mustNot }) {
			return fmt.Errorf("topic %s has the settings %+v", name, found.config)
		}
		for i, c := range found.partitions {
			offsets, err := l.checkPartition(t.partitions[i], c, m)
			for r := range offsets {
				records[r] = true
			}
			committed[t.partitions[i]] = c.committed
			if err = cmp.Or(err, checkGroup(t.partitions[i], c, m, writable)); err != nil {
				return fmt.Errorf("%s-%d, from %d to %d: %w", name, i, c.start, c.end, err)
			}
		}
	}
	for _, t := range l.topics {
		if t.at(m) == must && !present[t] {
			return fmt.Errorf("topic %s is lost", t.name)
		}
	}
	return l.checkTransactions(records, committed, m)
}

// checkPartition returns the records that it finds, with their offsets.
func (l *ledger) checkPartition(p *partition, c partitionContents, m moment) (map[*record]int64, error) {
	offsets := map[*record]int64{}
	return offsets, l.checkRecords(p, c, m, offsets)
}

func (l *ledger) checkRecords(p *partition, c partitionContents, m moment, offsets map[*record]int64) error {
	for _, d := range c.damage {
		if l.damage.at(m) == mustNot || d.First >= p.gapsBelow || len(p.damaged) == 0 {
			return &d
		}
	}
	next := c.start
	for _, got := range append(slices.Clip(c.records), log.Record{Offset: c.end}) {
		if got.Offset < next || got.Offset > max(next, p.gapsBelow) && !p.holes {
			return fmt.Errorf("offset %d comes where %d is due", got.Offset, next)
		}
		next = got.Offset + 1
		if got.Offset == c.end {
			break
		}
		r, err := l.identify(p, got)
		if err != nil {
			return err
		}
		if _, twice := offsets[r]; twice || r.at(m) == mustNot {
			return fmt.Errorf("record %d, at offset %d, must not be there", r.id, got.Offset)
		}
		offsets[r] = got.Offset
	}
	for _, r := range p.records {
		offset, present := offsets[r]
		if !present && r.at(m) == must && !r.replaceable.before(m.to) {
			return fmt.Errorf("record %d, at offset %d, is lost", r.id, r.Offset)
		}
		if r.durable.before(m.from) && r.Offset >= c.end && r.truncated == 0 && !r.vanished {
			return fmt.Errorf("offset %d will be used again", r.Offset)
		}
		for _, mate := range r.mates {
			if at, ok := offsets[mate]; present && mate.removalBegan == 0 && mate.gone == 0 && mate.replaceable == 0 && (!ok || at-offset != int64(mate.id-r.id)) {
				return fmt.Errorf("the append of record %d, at offset %d, is not whole", r.id, offset)
			}
		}
	}
	return checkKeys(p, c, offsets, m)
}

// confirm makes what a writable open found the truth from now on.
func (l *ledger) confirm(all contents, now tick) {
	l.store.confirm(true, now)
	l.kafka.confirm(false, now)
	present := map[*record]bool{}
	for _, t := range l.topics {
		found, ok := all[t.name]
		ok = ok && l.find(t.name, found) == t
		t.confirm(ok, now)
		if !ok {
			continue
		}
		for _, s := range t.settings {
			s.confirm(s.config == found.config && s.began != 0, now)
		}
		for i, c := range found.partitions {
			t.partitions[i].moves, t.partitions[i].undecided = nil, nil
			if c.committed >= 0 {
				t.partitions[i].moves = []*move{{lifetime{began: now, acked: now, durable: now}, t.partitions[i], c.committed, nil}}
			}
			for _, got := range c.records {
				r := l.records[idOf(got)]
				r.Offset, present[r] = got.Offset, r.partition == t.partitions[i]
			}
		}
	}
	l.txns = nil
	for _, r := range l.records {
		wasDurable := r.durable != 0
		r.confirm(present[r], now)
		switch {
		case present[r] && r.partition.fleeting:
			r.removalBegan = now
		case present[r]:
			r.truncated = 0
		case !wasDurable:
			r.vanished = true
		}
	}
}

// holds reports whether any of the files has those bytes in it, but for zeros at
// their end.
func holds(files map[string][]byte, wanted []byte) bool {
	for _, data := range files {
		if bytes.Contains(data, bytes.TrimRight(wanted, "\x00")) {
			return true
		}
	}
	return false
}

// checkEpoch holds a new writer's epoch against those before it.
func (l *ledger) checkEpoch(epoch int, m moment) error {
	for _, e := range l.epochs {
		if e.at(m) == must && int64(epoch) <= e.offset {
			return fmt.Errorf("the epoch is %d, and has been %d", epoch, e.offset)
		}
	}
	return nil
}
