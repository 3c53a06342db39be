package txn

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/furrow/furrow/segment/batch"
)

// FirstRemoteID is where the ids of the producers that come by Kafka's protocol begin. Those of
// transactions start in the lower half of the ids from [FirstID] on, and never count this far.
//
// Such a producer's sequence has 31 bits, wraps around, and starts again with each of its epochs.
// The table keeps the epoch in the upper half of the sequence.
const FirstRemoteID = 7 << 60

// Why a remote producer's batch is refused.
var (
	ErrStaleEpoch = errors.New("the producer has moved on to a later epoch")
	ErrOutOfOrder = errors.New("the batch neither follows on from its producer's last nor repeats one of the last five")
)

const epochShift = 32

// Each start of a client is a new producer, so a partition remembers at most maxRemote.
// It always remembers the minRemote that have appended last.
const minRemote, maxRemote = 32, 10_000

// remoteProducers returns their ids, in no order.
func (s *Sequences) remoteProducers() (ids []int64) {
	for id := range s.byID {
		if id >= FirstRemoteID {
			ids = append(ids, id)
		}
	}
	return ids
}

// countRemote comes before one more is added.
func (s *Sequences) countRemote() {
	if s.remote >= maxRemote {
		s.ForgetOlderRemote()
	}
	s.remote++
}

// ForgetOlderRemote forgets the half of the remote producers that has been quiet for longest,
// unless they are few.
func (s *Sequences) ForgetOlderRemote() {
	if s.remote < 2*minRemote {
		return
	}
	ids := s.remoteProducers()
	slices.SortFunc(ids, func(a, b int64) int { return cmp.Compare(s.byID[a].Recent[0].Offset, s.byID[b].Recent[0].Offset) })
	for _, id := range ids[:len(ids)/2] {
		delete(s.byID, id)
		s.remote--
	}
}

// remoteSequence returns the sequence of a batch as the table keeps it, and the one due after it.
func remoteSequence(b batch.Batch) (sequence, next int64) {
	from := b.Producer()
	epoch := int64(from.Epoch) << epochShift
	return epoch | int64(from.Sequence), epoch | (int64(from.Sequence)+b.NextOffset()-b.BaseOffset())&math.MaxInt32
}

// AdmitRemote judges a remote producer's batch as Kafka does. For a repeat it returns the original's
// offset. A producer that is unknown may start anywhere, since it may have been forgotten. So may one
// whose batches a truncation has removed, since it goes on from the last that was acknowledged.
func (s *Sequences) AdmitRemote(b batch.Batch) (first int64, repeated bool, err error) {
	from := b.Producer()
	known, ok := s.byID[from.ID]
	if !ok {
		return -1, false, nil
	}
	sequence, _ := remoteSequence(b)
	epoch, due := int16(known.Sequence>>epochShift), int32(known.Sequence&math.MaxInt32)
	first, repeated = s.Repeats(from.ID, sequence, b.Count())
	switch {
	case from.Epoch < epoch:
		return -1, false, ErrStaleEpoch
	case repeated:
		return first, true, nil
	case from.Epoch > epoch && from.Sequence == 0,
		from.Epoch == epoch && (from.Sequence == due || known.SequenceUncertain):
		return -1, false, nil
	default:
		return -1, false, ErrOutOfOrder
	}
}
