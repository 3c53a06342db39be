package txn

import (
	"math"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment/batch"
)

const producer = 3

// appended returns the table after n appends of two records each, at offsets 0, 10, 20 and
// so on, and at those times.
func appended(n int64) *Sequences {
	s := NewSequences(nil)
	for i := range n {
		s.Observe(encode(batch.Producer{ID: producer, Sequence: int32(2 * i)}, 10*i, 2), 10*i)
	}
	return s
}

func TestRepeatsAndAccepts(t *testing.T) {
	s := appended(6)
	for name, c := range map[string]struct {
		producer, sequence int64
		count              int
		repeats            int64
		accepted           bool
	}{
		"the next":                 {producer, 12, 2, -1, true},
		"a gap":                    {producer, 13, 2, -1, false},
		"the last again":           {producer, 10, 2, 50, false},
		"the fifth last again":     {producer, 2, 2, 10, false},
		"the sixth last again":     {producer, 0, 2, -1, false},
		"again, with another size": {producer, 10, 1, -1, false},
		"a new producer at 0":      {producer + 1, 0, 2, -1, true},
		"a new producer beyond 0":  {producer + 1, 1, 2, -1, false},
	} {
		first, _ := s.Repeats(c.producer, c.sequence, c.count)
		_, accepted := s.Accepts(c.producer, c.sequence)
		if first != c.repeats || accepted != c.accepted {
			t.Errorf("%s: repeats %d, and accepted is %t", name, first, accepted)
		}
	}
}

func TestSequencesOutgrowTheBatchsField(t *testing.T) {
	for _, sequence := range []int64{math.MaxInt32, 1 << 31, 1<<32 + 5, 1<<40 - 1} {
		s := NewSequences([]sidefile.Producer{{ID: producer, Sequence: sequence}})
		s.Observe(encode(batch.Producer{ID: producer, Sequence: int32(sequence & math.MaxInt32)}, 0, 2), 0)
		if due, _ := s.Accepts(producer, 0); due != sequence+2 {
			t.Errorf("after two records from %d, %d is due", sequence, due)
		}
	}
}

func TestOnlyIdempotentAppendsHaveSequences(t *testing.T) {
	for _, from := range []batch.Producer{{ID: -1}, {ID: producer, Transactional: true}, {ID: producer, Sequence: -1}} {
		s := NewSequences(nil)
		s.Observe(encode(from, 0, 1), 0)
		if s.Len() != 0 {
			t.Errorf("%+v is in the table", from)
		}
	}
}

func TestExpire(t *testing.T) {
	for before, kept := range map[int64]bool{10: true, 11: false} {
		s := appended(2)
		s.Expire(before)
		if s.Knows(producer) != kept {
			t.Errorf("last heard of at 10, expired before %d: kept is %t", before, !kept)
		}
	}
}

func TestRewind(t *testing.T) {
	for name, c := range map[string]struct {
		next, sequence int64
		uncertain      bool
	}{
		"nothing goes":                   {52, 12, false},
		"half an append":                 {51, 11, false},
		"two appends":                    {35, 8, false},
		"just those that it remembers":   {10, 2, false},
		"perhaps more than it remembers": {9, 2, true},
	} {
		got := Rewind(appended(6).All()[0], c.next)
		if got.Sequence != c.sequence || got.SequenceUncertain != c.uncertain {
			t.Errorf("%s: got %+v", name, got)
		}
		if _, ok := NewSequences([]sidefile.Producer{got}).Accepts(producer, 0); ok != c.uncertain {
			t.Errorf("%s: going back to 0 is accepted: %t", name, ok)
		}
	}
}

func TestOnlyTheLatestRemoteProducersAreRemembered(t *testing.T) {
	const busy, count = FirstRemoteID, 3 * maxRemote
	s := appended(1)
	for i := range int64(count) {
		s.Observe(encode(batch.Producer{ID: busy + 1 + i}, 10+2*i, 1), 0)
		if i%1000 == 0 {
			s.Observe(encode(batch.Producer{ID: busy, Sequence: int32(i / 1000)}, 11+2*i, 1), 0)
		}
		if s.Len() > 1+maxRemote || !s.Knows(busy) {
			t.Fatalf("after %d producers the table has %d, and the busy one: %v", i, s.Len(), s.Knows(busy))
		}
	}
	s = NewSequences(s.All())
	for range 20 {
		s.ForgetOlderRemote()
	}
	if s.Len() > 2*minRemote || !s.Knows(producer) || !s.Knows(busy+count+1-minRemote) {
		t.Fatalf("the wrong %d are left", s.Len())
	}
}
