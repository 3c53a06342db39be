package partition

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Round is the commit of some transactions, on any partitions, which share their
// syncs. A store has one at a time.
type Round struct {
	decided atomic.Bool
	done    chan struct{}
}

// NewRound begins a round, which must end with [Round.Finish].
func NewRound() *Round { return &Round{done: make(chan struct{})} }

// Decide comes before the first partition shows the outcome. From then on readers
// wait for the others, so that nobody sees half a transaction.
func (r *Round) Decide() { r.decided.Store(true) }

// Finish lets those readers go on.
func (r *Round) Finish() { close(r.done) }

// Write is one append of a transaction, encoded.
type Write struct {
	To *Partition

	request
	hashes []uint64 // of its keys, which may be indexed by the time of the commit
	key    []byte   // if set, the newest record with this key must be at latest
	latest int64
}

// Prepare encodes an append of a transaction. It may have no records, and only a
// condition.
func (p *Partition) Prepare(cond Condition, recs []batch.Record) (*Write, error) {
	settings := p.settings.Load()
	w := &Write{To: p, request: request{cond: cond, now: time.Now().UnixMilli()}}
	err := p.admit(settings, recs)
	if err == nil && len(recs) > 0 {
		w.batch, err = settings.Encoding.Append(nil, 0, w.now, recs...)
	}
	for i := range recs {
		if recs[i].Key != nil {
			w.hashes = append(w.hashes, keyindex.Hash(recs[i].Key))
		}
	}
	return w, p.name(err)
}

// IfLatest makes w conditional as [Partition.AppendIfLatest] is.
func (w *Write) IfLatest(key []byte, latest int64) error {
	w.key, w.latest = slices.Clone(key), latest
	return w.To.admitKey(key)
}

// Size returns the size of the batch.
func (w *Write) Size() int { return len(w.batch) }

// Room returns about how many bytes w adds to the store, with a marker and its part
// of the indexes.
func (w *Write) Room() int64 {
	if w.batch == nil {
		return 0
	}
	const besides = 128
	return int64(len(w.batch)) + besides
}

// Count returns the number of records.
func (w *Write) Count() int64 {
	if w.batch == nil {
		return 0
	}
	return int64(w.batch.Count())
}

// Stamp makes writes one transaction, under an id that nothing has had before.
func Stamp(writes []*Write, id int64, priority space.Priority) {
	sequences := map[*Partition]int32{}
	for _, w := range writes {
		w.err, w.priority = nil, priority
		if w.batch != nil {
			w.batch.SetProducer(batch.Producer{ID: id, Sequence: sequences[w.To], Transactional: true})
			sequences[w.To] += int32(w.Count())
		}
	}
}

// Err returns why w could not be stored.
func (w *Write) Err() error { return w.err }

// Share is a partition's part in a round. Its methods are called in the order in
// which they stand here.
type Share struct {
	p         *Partition
	round     *Round
	offered   []*Write
	stripes   struct{ all, own stripeSet }
	holding   bool // the append lock
	accepted  []*request
	room      int64           // that they take
	hashes    map[uint64]bool // of their keys, if any write depends on one
	next, end int64           // the offsets after those accepted, and after those written
}

// Join gives p a part in a round.
func (p *Partition) Join(round *Round) *Share { return &Share{p: p, round: round} }

// Offer announces a write.
func (s *Share) Offer(w *Write) { s.offered = append(s.offered, w) }

// Guard keeps the keys of the writes as they are until [Share.End], and checks the
// conditions on them.
func (s *Share) Guard() {
	p := s.p
	indexed := p.settings.Load().KeyIndex
	for _, w := range s.offered {
		for i := 0; i < len(w.hashes) && indexed; i++ {
			s.stripes.all.add(stripeOfHash(w.hashes[i]))
		}
		if w.key != nil {
			s.stripes.all.add(stripeOf(w.key))
			s.stripes.own.add(stripeOf(w.key))
			s.hashes = map[uint64]bool{}
		}
	}
	p.keys.lock(&s.stripes.all, &s.stripes.own)
	err := p.usable()
	if err == nil {
		err = p.leaveMirroring()
	}
	for _, w := range s.offered {
		w.err = err
		if err == nil && w.key != nil {
			w.err = p.checkLatest(w.key, w.latest)
		}
	}
}

// Hold keeps the next offset as it is until [Share.Write], if a write depends on
// it, and reports whether one does.
func (s *Share) Hold() bool {
	s.holding = slices.ContainsFunc(s.offered, func(w *Write) bool { return w.cond.Set })
	if s.holding {
		s.p.mu.Lock()
		s.next = s.p.next
	}
	return s.holding
}

// ErrUndecidable is a condition that depends on another transaction of the round.
var ErrUndecidable = errors.New("the outcome depends on another transaction")

// Check returns why w cannot follow the writes accepted so far, and the earlier
// records of its own transaction.
func (s *Share) Check(w *Write, earlier int64) error {
	if w.key != nil && s.hashes[keyindex.Hash(w.key)] || w.cond.Set && len(s.accepted) > 0 {
		return ErrUndecidable
	}
	if w.err != nil || !w.cond.Set {
		return w.err
	}
	return s.p.check(w.cond, s.next+earlier, w.Count())
}

// Accept takes a write of a transaction all of whose conditions hold.
func (s *Share) Accept(w *Write) {
	if w.batch != nil {
		s.accepted, s.room = append(s.accepted, &w.request), s.room+w.Room()
	}
	for i := 0; i < len(w.hashes) && s.hashes != nil; i++ {
		s.hashes[w.hashes[i]] = true
	}
}

// Room is [Write.Room] for all that were accepted.
func (s *Share) Room() int64 { return s.room }

// Write stores the writes that were accepted, unsynced, and returns the offset
// after them, or 0 without any.
func (s *Share) Write() int64 {
	p := s.p
	if !s.holding {
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	if len(s.accepted) > 0 {
		// The round is known first, or its transactions would pass for ones left open.
		p.txns.edit(func() { p.txns.round, p.txns.written = s.round, p.next })
		p.writeForSync(s.accepted)
		s.end = p.next
		p.txns.edit(func() { p.txns.written = s.end })
		p.txns.show(p.end.Load())
	}
	return s.end
}

// Thin keeps the store's open files within their bound. No share may be held.
func (s *Share) Thin() { s.p.env.Writers.thin() }

// End writes the markers. With a cause, the outcome is unknown: the transactions
// stay open, and the partition fails.
func (s *Share) End(committed func(producer int64) bool, cause error) {
	p := s.p
	defer p.keys.unlock(&s.stripes.all, &s.stripes.own)
	if len(s.accepted) == 0 {
		return
	}
	if cause != nil {
		_ = p.fail(fmt.Errorf("the outcome of a transaction is unknown: %w", cause)) // the round reports it
	} else {
		p.txns.decide(p.txns.ours, committed)
	}
	p.txns.edit(func() { p.txns.round = nil })
	if err := p.writeMarkers(); err != nil && !errors.Is(err, logerr.ErrFailed) && !errors.Is(err, logerr.ErrClosed) {
		p.dir.Logger.Warn("cannot write the marker of a transaction yet; will keep trying", "partition", p.String(), "error", err)
	}
}
