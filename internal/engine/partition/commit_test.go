package partition

import (
	"errors"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

func writeOf(t *testing.T, to *Writable, records int) *Write {
	t.Helper()
	w := &Write{To: to}
	if records > 0 {
		b, err := batch.Encoding{}.Append(nil, 0, 1, make([]batch.Record, records)...)
		if err != nil {
			t.Fatal(err)
		}
		w.request.Batch = b
	}
	return w
}

func TestStampCountsSequencesInEachPartition(t *testing.T) {
	a, b := new(Writable), new(Writable)
	writes := []*Write{writeOf(t, a, 2), writeOf(t, b, 1), writeOf(t, a, 0), writeOf(t, a, 3), writeOf(t, a, 1)}
	writes[0].request.Err = logerr.ErrFull // from an earlier try
	Stamp(writes, 77, space.Finish)
	var sequences []int32
	for i, w := range writes {
		if w.Err() != nil || w.request.Priority != space.Finish {
			t.Errorf("write %d has the error %v and priority %d", i, w.Err(), w.request.Priority)
		}
		if w.Size() == 0 {
			continue
		}
		p := w.request.Batch.Producer()
		if p.ID != 77 || !p.Transactional {
			t.Errorf("write %d is from %+v", i, p)
		}
		sequences = append(sequences, p.Sequence)
	}
	if want := []int32{0, 0, 2, 5}; !slices.Equal(sequences, want) {
		t.Errorf("got %v, want %v", sequences, want)
	}
}

// Each case is a write to a partition in which the round has admitted one with the key "a".
func TestWhichWritesWaitForTheNextRound(t *testing.T) {
	s := &share{Part: writer.Part{Requests: make([]*writer.Request, 1)}, hashes: map[uint64]bool{keyindex.Hash([]byte("a")): true}}
	for name, c := range map[string]struct {
		write *Write
		want  error
	}{
		"no condition":              {&Write{hashes: []uint64{keyindex.Hash([]byte("a"))}}, nil},
		"a condition on the offset": {&Write{request: writer.Request{Cond: writer.Condition{Set: true}}}, ErrUndecidable},
		"a condition on that key":   {&Write{key: []byte("a")}, ErrUndecidable},
		"one that has failed":       {&Write{key: []byte("a"), request: writer.Request{Err: logerr.ErrConflict}}, ErrUndecidable},
		"a condition on another":    {&Write{key: []byte("b")}, nil},
		"another that has failed":   {&Write{key: []byte("b"), request: writer.Request{Err: logerr.ErrConflict}}, logerr.ErrConflict},
	} {
		if err := s.check(c.write, 0); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
