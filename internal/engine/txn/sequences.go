package txn

import (
	"cmp"
	"maps"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment/batch"
)

// Sequences is where each idempotent producer of a log stands. It is not safe for
// concurrent use.
type Sequences struct {
	byID   map[int64]sidefile.Producer
	remote int // how many of those are remote
}

// NewSequences returns a table of those producers.
func NewSequences(all []sidefile.Producer) *Sequences {
	s := &Sequences{byID: make(map[int64]sidefile.Producer, len(all))}
	for _, p := range all {
		s.byID[p.ID] = p
	}
	s.remote = len(s.remoteProducers())
	return s
}

// Len returns the number of producers.
func (s *Sequences) Len() int { return len(s.byID) }

// Knows reports whether a producer is in the table.
func (s *Sequences) Knows(producer int64) bool {
	_, ok := s.byID[producer]
	return ok
}

// All returns the producers, in no order.
func (s *Sequences) All() []sidefile.Producer { return slices.Collect(maps.Values(s.byID)) }

// SortProducers puts producers in the order in which they are stored.
func SortProducers(all []sidefile.Producer) {
	slices.SortFunc(all, func(a, b sidefile.Producer) int { return cmp.Compare(a.ID, b.ID) })
}

// Observe takes in the log's next batch, which arrived at a time in Unix milliseconds.
func (s *Sequences) Observe(b batch.Batch, now int64) {
	from := b.Producer()
	if from.ID < 0 || from.Transactional || from.Sequence < 0 {
		return
	}
	known, isKnown := s.byID[from.ID]
	if !isKnown && from.ID >= FirstRemoteID {
		s.countRemote()
	}
	// A batch has only the low 31 bits, so take the nearest number that has those.
	sequence := known.Sequence + int64((from.Sequence-int32(known.Sequence))<<1>>1)
	if sequence < 0 {
		sequence = int64(from.Sequence)
	}
	count := b.NextOffset() - b.BaseOffset()
	next := sequence + count
	if from.ID >= FirstRemoteID {
		sequence, next = remoteSequence(b)
	}
	if sequence != known.Sequence { // as after a truncation, or when Kafka has raised the producer's epoch
		clear(known.Recent[:])
	}
	copy(known.Recent[1:], known.Recent[:])
	known.Recent[0] = sidefile.Sequenced{Sequence: sequence, Offset: b.BaseOffset(), Count: int32(count)}
	s.byID[from.ID] = sidefile.Producer{ID: from.ID, Sequence: next, LastAppendTime: now, Recent: known.Recent}
}

// Repeats returns the offset of the recent append that one of count records repeats.
func (s *Sequences) Repeats(producer, sequence int64, count int) (first int64, ok bool) {
	for _, recent := range s.byID[producer].Recent {
		if recent.Sequence == sequence && int(recent.Count) == count {
			return recent.Offset, true
		}
	}
	return -1, false
}

// Accepts reports whether a producer may go on with a sequence, and returns the one due.
func (s *Sequences) Accepts(producer, sequence int64) (due int64, ok bool) {
	known := s.byID[producer]
	return known.Sequence, sequence == known.Sequence || known.SequenceUncertain && sequence < known.Sequence
}

// Expire forgets the producers whose last append came before a time.
func (s *Sequences) Expire(before int64) {
	maps.DeleteFunc(s.byID, func(_ int64, p sidefile.Producer) bool { return p.LastAppendTime < before })
	s.remote = len(s.remoteProducers())
}

// Rewind returns a producer as it was when the log ended at next.
func Rewind(p sidefile.Producer, next int64) sidefile.Producer {
	for last := p.Recent[0]; last.Count > 0 && last.Offset+int64(last.Count) > next; last = p.Recent[0] {
		copy(p.Recent[:], p.Recent[1:])
		p.Recent[len(p.Recent)-1] = sidefile.Sequenced{}
		p.Sequence = last.Sequence + max(next-last.Offset, 0)
		p.SequenceUncertain = p.ID >= FirstRemoteID || p.Recent[0].Count == 0 && last.Offset > next
	}
	return p
}
