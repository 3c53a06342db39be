package soak

import (
	"fmt"
	"math"
	"time"
)

// tick numbers the reports. An operation takes effect between the ticks of its two reports.
type tick int64

const never tick = math.MaxInt64

// operation is a request, with what has become of it.
type operation struct {
	request
	began, ended tick
	endTime      time.Time
	outcome      outcome
	proven       tick // since when it is known to have taken effect
}

// mayPrecede reports whether the operation may have taken effect before a tick.
func (o *operation) mayPrecede(t tick) bool {
	return o.began < t && (o.outcome == succeeded || o.outcome == inDoubt)
}

// precedes reports whether it certainly has.
func (o *operation) precedes(t tick) bool { return o.proven < t }

func (o *operation) String() string {
	outcomes := [...]string{inDoubt: "in doubt", succeeded: "succeeded", refused: "refused", tooLate: "too late"}
	return fmt.Sprintf("%s, ticks %d to %d, %s", o.Kind, o.began, o.ended, outcomes[o.outcome])
}

const unknown = -1

// entry is a record that is, was or may be in the store.
type entry struct {
	item
	write   *operation
	offset  int64 // or unknown
	atLeast int64 // the partition's end when the write began, as far as it was known
	stored  tick  // since when it is known to have reached its partition
	time    time.Time
	seenBy  [len(groups)]bool

	withdrawal *operation // of a timer
	results    []*entry   // the effects and the dead letter that this life has tried to store for it
	hasResult  bool       // from an earlier life
}

func (e *entry) String() string {
	return fmt.Sprintf("record %v (%v, offset %d, key %s, size %d, role %d, stored at tick %d, seen by %v; %v)",
		e.ID, e.Part, e.offset, e.Key, e.Size, e.Role, e.stored, e.seenBy, e.write)
}

// model is what the parent knows of the store.
type model struct {
	now       tick
	entries   map[recordID]*entry
	end       [len(parts)]int64 // beyond every offset that has been reported
	secrets   map[secret]bool   // written, and not yet erased
	sequences [len(parts)]sequence

	// These are of the present life.
	life     uint64
	running  map[uint64]*operation
	removals [len(parts)][]*operation // truncations and erasures
	backups  []*operation
}

func newModel() *model {
	return &model{entries: map[recordID]*entry{}, secrets: map[secret]bool{}, running: map[uint64]*operation{}}
}

// hear takes a report in, and returns the kinds of work that it shows to have been done.
func (m *model) hear(r report) []kind {
	m.now++
	switch {
	case r.Began != nil:
		m.begin(*r.Began)
	case r.Ended != nil:
		if op := m.finish(*r.Ended); op.outcome == succeeded {
			return []kind{op.Kind}
		}
	case r.Saw != nil:
		return m.read(*r.Saw)
	case r.Did != "":
		return []kind{r.Did}
	}
	return nil
}

func (m *model) newOperation(req request) *operation {
	return &operation{request: req, began: m.now, ended: never, proven: never}
}

func (m *model) add(it item, write *operation) {
	e := &entry{item: it, write: write, offset: unknown, atLeast: m.end[it.Part], stored: never}
	m.entries[it.ID] = e
	if it.Cause != 0 {
		cause := m.entries[it.Cause]
		cause.results = append(cause.results, e)
	}
	if it.Secret {
		m.secrets[secret{it.Part, it.Key}] = true
	}
}

func (m *model) begin(req request) {
	op := m.newOperation(req)
	m.running[req.Op] = op
	for _, it := range req.Items {
		m.add(it, op)
	}
	switch req.Kind {
	case onceAppend, onceRepeat:
		m.sequences[req.Items[0].Part] = sequence{req.Items[0].Sequence, int64(len(req.Items))}
	case replaceTimer, cancelTimer:
		m.entries[req.Withdraws].withdrawal = op
	case truncateBefore, truncateAfter, erasure:
		m.removals[req.Part] = append(m.removals[req.Part], op)
	case backup:
		m.backups = append(m.backups, op)
	}
}

func (m *model) finish(r result) *operation {
	op := m.running[r.Op]
	delete(m.running, r.Op)
	op.ended, op.endTime, op.outcome = m.now, r.At, r.Outcome
	switch r.Outcome {
	case succeeded:
		op.proven = min(op.proven, m.now)
		for i, offset := range r.Offsets {
			m.place(m.entries[op.Items[i].ID], offset)
		}
		if op.Kind == erasure {
			delete(m.secrets, secret{op.Part, op.Key})
		}
	case tooLate:
		timer := m.entries[op.Withdraws]
		timer.stored = min(timer.stored, m.now)
	}
	return op
}

func (m *model) place(e *entry, offset int64) {
	if e.offset != unknown && e.offset != offset {
		failf("%v is at offset %d too", e, offset)
	}
	e.offset = offset
	e.stored = min(e.stored, m.now)
	e.write.proven = min(e.write.proven, m.now)
	m.end[e.Part] = max(m.end[e.Part], offset+1)
}

func (m *model) read(r reading) (done []kind) {
	for _, seen := range r.Sightings {
		e := m.entries[seen.ID]
		if e == nil {
			failf("a record was read that was never written, or was gone: %+v", seen)
		}
		if seen.Part != e.Part || seen.Key != e.Key || seen.Size != e.Size || seen.Role != e.Role {
			failf("%v was read as %+v", e, seen)
		}
		if seen.Time.Before(e.Due) {
			failf("%v arrived %v early", e, e.Due.Sub(seen.Time))
		}
		if e.offset == unknown && !e.Due.IsZero() && e.ID.life() == m.life {
			done = append(done, timerArrival)
		}
		if e.offset == unknown && e.write.Kind == deadLetter {
			done = append(done, deadLetter)
		}
		m.place(e, seen.Offset)
		e.time = seen.Time
		for _, g := range r.Groups {
			e.seenBy[g] = true
			if g == exactlyOnce && e.Role == poison {
				m.expectDeadLetter(e)
			}
		}
	}
	return done
}

func (m *model) expectDeadLetter(e *entry) {
	letter := item{ID: e.ID | deadLetterBit, Part: partOf(stream, 0), Key: e.Key, Size: e.Size, Role: e.Role, Cause: e.ID}
	if m.entries[letter.ID] == nil {
		m.add(letter, m.newOperation(request{Kind: deadLetter, At: e.write.At}))
	}
}

// settle ends a life. It takes the audited store as the truth from now on, and forgets the rest.
func (m *model) settle(s *snapshot) {
	for id, e := range m.entries {
		if !s.present[id] && !s.pending[id] {
			delete(m.entries, id)
			continue
		}
		e.atLeast = s.end[e.Part]
		e.hasResult = s.present[id] && s.finished(exactlyOnce, e)
		e.results, e.withdrawal = nil, nil
	}
	m.end = s.end
	m.removals, m.backups = [len(parts)][]*operation{}, nil
	clear(m.running)
}

// erasedBefore returns the keys that this life had erased by a tick.
func (m *model) erasedBefore(t tick) (keys []string) {
	for _, removals := range m.removals {
		for _, op := range removals {
			if op.Kind == erasure && op.precedes(t) {
				keys = append(keys, op.Key)
			}
		}
	}
	return keys
}
