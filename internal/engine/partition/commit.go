package partition

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
)

// ErrUndecidable is a transaction whose fate depends on another of the same round.
var ErrUndecidable = errors.New("the outcome depends on another transaction")

// Coordinator makes the two choices of a round.
type Coordinator interface {
	// Prepare passes admit the writes of each transaction that it wants in the round, and
	// is told why one cannot be. Appends to their partitions may be waiting meanwhile.
	Prepare(admit func(writes []*Write) error)

	// Decide is called once those are written, with the offset after each partition's. It
	// makes them durable, and then its decision, and returns the ids of the transactions
	// that are committed, in order. After logerr.ErrFailed the decision may be on disk or
	// not, so then no abort is written.
	Decide(ends map[*Writable]int64) (committed []int64, err error)
}

// Commit carries out one round: transactions on any partitions, which share their syncs.
// Offered has every write that may be admitted.
func Commit(turn txn.Turn, offered []*Write, c Coordinator) {
	r := newRound(offered)
	var committed []int64
	var err error
	keyindex.WithAllLocks(turn, r.locks, func() {
		r.checkKeys(offered)
		txn.RunRound(func(round *txn.Round) {
			writer.WriteRound(turn, round, r.parts, func() { c.Prepare(r.admit) }, r.written)
			committed, err = c.Decide(r.ends())
		}, func() {
			r.finish(committed, err)
		})
	})
}

// round is the state of a Commit.
type round struct {
	shares map[*writer.Writer]*share
	parts  []*writer.Part
	locks  []*keyindex.LockSet
	room   atomic.Int64 // that the admitted batches still to be written take
}

// share is one partition's share of a round.
type share struct {
	writer.Part
	partition *Writable
	locks     keyindex.LockSet
	room      int64           // that its admitted batches take
	hashes    map[uint64]bool // of their keys, if any write depends on one
}

func newRound(offered []*Write) *round {
	r := &round{shares: make(map[*writer.Writer]*share, len(offered))}
	for _, w := range offered {
		s := r.shares[w.To.Writer]
		if s == nil {
			s = &share{Part: writer.Part{Writer: w.To.Writer}, partition: w.To, locks: w.To.keys.Locks.NewSet()}
			r.shares[s.Writer], r.parts, r.locks = s, append(r.parts, &s.Part), append(r.locks, &s.locks)
		}
		s.Conditional = s.Conditional || w.request.Cond.Set
		if w.To.settings.Get().KeyIndex {
			for _, hash := range w.hashes {
				s.locks.Add(hash)
			}
		}
		if w.key != nil {
			s.locks.AddCondition(w.key)
			s.hashes = map[uint64]bool{}
		}
	}
	return r
}

// checkKeys checks what can be checked before appends have to wait.
func (r *round) checkKeys(offered []*Write) {
	for _, w := range offered {
		w.request.Err = w.To.Writer.SetMirroring(false)
		if w.request.Err == nil && w.key != nil {
			w.request.Err = w.To.checkLatest(w.key, w.latest)
		}
	}
}

func (r *round) admit(writes []*Write) error {
	earlier := map[*share]int64{} // the transaction's own records
	for _, w := range writes {
		s := r.shares[w.To.Writer]
		if err := s.check(w, earlier[s]); err != nil {
			return err
		}
		earlier[s] += w.Count()
	}
	// The part of a transaction that did fit would stay in the log, aborted.
	if room := Room(writes); room > 0 {
		err := writes[0].To.space.Fits(writes[0].request.Priority, r.room.Load()+room)
		if err != nil && r.room.Load() > 0 {
			return ErrUndecidable
		} else if err != nil {
			return err
		}
		r.room.Add(room)
	}
	for i, w := range writes {
		s := r.shares[w.To.Writer]
		if w.Size() > 0 {
			s.Requests, s.room = append(s.Requests, &w.request), s.room+Room(writes[i:i+1])
		}
		for j := 0; j < len(w.hashes) && s.hashes != nil; j++ {
			s.hashes[w.hashes[j]] = true
		}
	}
	return nil
}

// check returns why w cannot follow the writes admitted so far, and earlier records of its
// own transaction.
func (s *share) check(w *Write, earlier int64) error {
	cond := w.request.Cond
	if w.key != nil && s.hashes[keyindex.Hash(w.key)] || cond.Set && len(s.Requests) > 0 {
		return ErrUndecidable
	}
	if w.Err() != nil || !cond.Set {
		return w.Err()
	}
	return s.Writer.CheckCondition(cond, s.Next+earlier, w.Count())
}

func (r *round) written(part *writer.Part) {
	s := r.shares[part.Writer]
	left := r.room.Add(-s.room)
	if left > 0 && s.partition.space.Fits(space.Append, left) != nil {
		s.Writer.Trim() // what it has allocated ahead was meant for the others
	}
}

func (r *round) ends() map[*Writable]int64 {
	ends := make(map[*Writable]int64, len(r.shares))
	for _, s := range r.shares {
		ends[s.partition] = s.End
	}
	return ends
}

func (r *round) finish(committed []int64, err error) {
	var unknown error
	if errors.Is(err, logerr.ErrFailed) {
		unknown = err
	}
	outcomeOf := func(o txn.Transaction) txn.Outcome {
		_, found := slices.BinarySearch(committed, o.Producer.ID)
		return txn.CommittedIf(found)
	}
	parallel.Share(r.parts, func(part *writer.Part) { part.Finish(outcomeOf, unknown) })
}
