// Package crashtest runs random histories of calls on a simulated disk, crashes
// it at every file operation, and checks each crashed disk against a model of
// what was promised. The histories of a queue, in queue.go, have groups, truncations,
// full stores and Close race each other. Both kinds end by requiring progress.
//
// To cover a new call, add an entry to the table in operations.go that makes
// the call and tells the ledger what it began and what it promised.
package crashtest

import (
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/log"
)

// tick is a moment in a history. Zero is never.
type tick int64

func (t tick) before(u tick) bool { return t != 0 && t < u }

// moment is when, and how, a disk was crashed. Other goroutines go on while it
// is copied, so the crash lies somewhere between two ticks.
type moment struct {
	from, to tick
	power    bool // a power cut, and not just the death of the process
}

// presence is what a crashed disk owes to a thing.
type presence int

const (
	mustNot presence = iota
	may
	must
)

// lifetime is the story of a record, a topic or a setting.
type lifetime struct {
	began        tick // the call that creates it was made
	acked        tick // it survives the death of the process
	durable      tick // it survives a power cut
	removalBegan tick // something that may remove it was started
	gone         tick // it is not there, and must never come back
}

func (l *lifetime) at(m moment) presence {
	switch {
	case !l.began.before(m.to) || l.gone.before(m.from):
		return mustNot
	case l.removalBegan.before(m.to):
		return may
	case l.durable.before(m.from) || l.acked.before(m.from) && !m.power:
		return must
	default:
		return may
	}
}

// rewind forgets what happened after a crash from which the history goes on.
func (l *lifetime) rewind(m moment) {
	for _, promise := range []*tick{&l.acked, &l.durable, &l.gone} {
		if !promise.before(m.from) {
			*promise = 0
		}
	}
	for _, start := range []*tick{&l.began, &l.removalBegan} {
		if !start.before(m.to) {
			*start = 0
		}
	}
	if m.power {
		l.acked = l.durable
	}
}

// confirm records whether a writable open found the thing, which from then on it
// must always, or never, find.
func (l *lifetime) confirm(present bool, now tick) {
	if present {
		*l = lifetime{began: l.began, acked: now, durable: now}
	} else if l.gone == 0 {
		l.gone = now
	}
}

type record struct {
	lifetime
	log.Record  // its Offset is -1 until that is known
	id          int
	replaceable tick      // compaction may have had a look at it
	vanished    bool      // a crash took it, so its offset is free
	mates       []*record // all of its append, itself included
	partition   *partition
	always      bool // appended under SyncAlways
	truncated   tick // a call began that lets its offset be used again
	txn         *transaction
}

type partition struct {
	id      int
	records []*record

	// gapsBelow bounds the offsets that may be absent between those present.
	gapsBelow int64

	// floors are promises about the state file's recovery point.
	floors []floor

	damaged  []garbled
	erasures []erasure

	// holes says that markers and aborted records may take offsets.
	holes bool

	sequenced []*record // the first of each idempotent append
	undecided []int64   // where truncations that failed may yet take effect, at the next open
	moves     []*move   // of the group

	fleeting  bool // retention may remove any record
	compacted bool
	changed   bool // something other than damage may have removed records
}

// garbled is a batch that was damaged on purpose, and must never be deleted.
type garbled struct {
	lifetime
	bytes []byte
}

type floor struct {
	lifetime
	offset int64
}

type setting struct {
	lifetime
	config log.Config
}

// topic is one of the topics that have had a name.
type topic struct {
	lifetime
	name       string
	tag        int // its MaxAppendBytes, which tells it from the others
	partitions []*partition
	settings   []*setting
}

func (t *topic) config() log.Config {
	for i := len(t.settings) - 1; ; i-- {
		if s := t.settings[i]; s.acked != 0 && s.gone == 0 || i == 0 {
			return s.config
		}
	}
}

// ledger is the model.
type ledger struct {
	clock atomic.Int64

	mu      sync.Mutex // guards all below, and all that it leads to
	store   lifetime
	kafka   lifetime // Kafka's checkpoint in the root
	damage  lifetime // damage that awaits repair
	topics  []*topic
	records []*record // by id
	txns    []*transaction
	epochs  []floor // that the writers have had
}

func (l *ledger) now() tick { return tick(l.clock.Add(1)) }

// note changes the ledger.
func (l *ledger) note(change func(now tick)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(l.now())
}

func (l *ledger) rewind(m moment) {
	all := []*lifetime{&l.store, &l.kafka, &l.damage}
	for _, r := range l.records {
		all = append(all, &r.lifetime)
	}
	for i := range l.epochs {
		all = append(all, &l.epochs[i].lifetime)
	}
	for _, t := range l.topics {
		all = append(all, &t.lifetime)
		for _, s := range t.settings {
			all = append(all, &s.lifetime)
		}
		for _, p := range t.partitions {
			for i := range p.damaged {
				all = append(all, &p.damaged[i].lifetime)
			}
			for i := range p.erasures {
				all = append(all, &p.erasures[i].lifetime)
			}
			for _, m := range p.moves {
				all = append(all, &m.lifetime)
			}
			for i := range p.floors {
				all = append(all, &p.floors[i].lifetime)
			}
		}
	}
	for _, life := range all {
		life.rewind(m)
	}
}

// synced promises, of the partition's records acknowledged before a sync began,
// that they are on disk.
func (p *partition) synced(began, now tick) {
	for _, r := range p.records {
		if r.acked.before(began) && r.durable == 0 {
			r.durable = now
		}
	}
}

// end returns the offset after the last record that was acknowledged.
func (p *partition) end() (end int64) {
	for _, r := range p.records {
		if r.acked != 0 && r.gone == 0 && r.truncated == 0 {
			end = max(end, r.Offset+1)
		}
	}
	return end
}
