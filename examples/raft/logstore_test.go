package main

import (
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/furrow/furrow/log"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stores is a log store and a stable store that a test can reopen.
type stores struct {
	*logStore
	stableStore
	dir   string
	store *log.Store
}

func openStores(t *testing.T) *stores {
	s := &stores{dir: t.TempDir()}
	s.open(t)
	t.Cleanup(func() { must(t, s.store.Close()) })
	return s
}

func (s *stores) open(t *testing.T) {
	t.Helper()
	var err error
	s.store, err = log.Open(s.dir, log.Options{})
	must(t, err)
	s.logStore, err = openLogStore(s.store)
	must(t, err)
	s.stableStore, err = openStableStore(s.store)
	must(t, err)
}

// nowAndReopened runs a check before and after a restart.
func (s *stores) nowAndReopened(t *testing.T, check func()) {
	t.Helper()
	check()
	must(t, s.store.Close())
	s.open(t)
	check()
}

func entries(first, last, term uint64) (batch []*raft.Log) {
	for index := first; index <= last; index++ {
		batch = append(batch, &raft.Log{Index: index, Term: term, Data: []byte{byte(index)}})
	}
	return batch
}

// wantLog checks that the log holds these entries and no others.
func (s *stores) wantLog(t *testing.T, want []*raft.Log) {
	t.Helper()
	var wantFirst, wantLast uint64
	if len(want) > 0 {
		wantFirst, wantLast = want[0].Index, want[len(want)-1].Index
	}
	s.nowAndReopened(t, func() {
		first, firstErr := s.FirstIndex()
		last, lastErr := s.LastIndex()
		must(t, errors.Join(firstErr, lastErr))
		if first != wantFirst || last != wantLast {
			t.Fatalf("the log is %d to %d, want %d to %d", first, last, wantFirst, wantLast)
		}
		got := raft.Log{Extensions: []byte("left over")}
		for _, entry := range want {
			must(t, s.GetLog(entry.Index, &got))
			if !reflect.DeepEqual(got, *entry) {
				t.Fatalf("got %+v, want %+v", got, *entry)
			}
		}
		for _, index := range []uint64{0, first - 1, last + 1, 1 << 63, math.MaxUint64} {
			if err := s.GetLog(index, &got); err != raft.ErrLogNotFound { //nolint:errorlint // as Raft compares it
				t.Fatalf("entry %d: %v", index, err)
			}
		}
	})
}

func TestANewLogIsEmpty(t *testing.T) {
	s := openStores(t)
	must(t, errors.Join(s.StoreLogs(nil), s.DeleteRange(0, math.MaxUint64)))
	s.wantLog(t, nil)
}

func TestEveryFieldIsKept(t *testing.T) {
	full := raft.Log{
		Index: 1 << 40, Term: math.MaxUint64, Type: raft.LogConfiguration, Data: []byte("data"),
		Extensions: []byte("extensions"), AppendedAt: time.Unix(1700000000, 123456789).UTC(),
	}
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() {
			t.Fatalf("the test does not set %s", field.Name)
		}
	}
	want := []*raft.Log{&full, {Index: full.Index + 1}, {Index: full.Index + 2, Data: []byte{}, Extensions: []byte{}}}
	s := openStores(t)
	must(t, errors.Join(s.StoreLog(want[0]), s.StoreLogs(want[1:])))
	s.wantLog(t, want)
}

func TestDeleteRange(t *testing.T) {
	for _, c := range []struct {
		name     string
		from, to uint64
		left     []*raft.Log // of 11 to 20
		next     uint64
	}{
		{"prefix", 11, 13, entries(14, 20, 1), 21},
		{"prefix from zero", 0, 11, entries(12, 20, 1), 21},
		{"suffix", 17, 20, entries(11, 16, 1), 17},
		{"suffix without end", 12, math.MaxUint64, entries(11, 11, 1), 12},
		{"everything, then onward", 11, 20, nil, 21},
		{"everything, then higher", 11, 20, nil, 500},
		{"everything, then lower", 0, math.MaxUint64, nil, 3},
		{"before the log", 1, 10, entries(11, 20, 1), 21},
		{"after the log", 21, 30, entries(11, 20, 1), 21},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := openStores(t)
			must(t, errors.Join(s.StoreLogs(entries(11, 15, 1)), s.StoreLogs(entries(16, 20, 1))))
			must(t, s.DeleteRange(c.from, c.to))
			s.wantLog(t, c.left)
			more := entries(c.next, c.next+1, 2)
			must(t, s.StoreLogs(more))
			s.wantLog(t, append(c.left, more...))
		})
	}
}

func TestGapsAndOverwritesAreRefused(t *testing.T) {
	s := openStores(t)
	must(t, s.StoreLogs(entries(1, 5, 1)))
	for name, c := range map[string]struct{ got, want error }{
		"a gap":              {s.StoreLogs(entries(7, 8, 2)), log.ErrConflict},
		"an overwrite":       {s.StoreLogs(entries(5, 6, 2)), log.ErrConflict},
		"a gap in a batch":   {s.StoreLogs([]*raft.Log{{Index: 6}, {Index: 8}}), log.ErrInvalid},
		"index zero":         {s.StoreLog(&raft.Log{}), log.ErrInvalid},
		"too high an index":  {s.StoreLog(&raft.Log{Index: 1 << 63}), log.ErrInvalid},
		"a deleted interior": {s.DeleteRange(2, 4), log.ErrInvalid},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
	s.wantLog(t, entries(1, 5, 1))
}

func TestTheStableStoreKeepsTheLastValue(t *testing.T) {
	s := openStores(t)
	term, vote, unset := []byte("term"), []byte("vote"), []byte("unset")
	must(t, errors.Join(s.SetUint64(term, 1), s.Set(vote, []byte("a")), s.SetUint64(term, math.MaxUint64), s.Set(vote, []byte("b"))))
	s.nowAndReopened(t, func() {
		gotTerm, err1 := s.GetUint64(term)
		gotVote, err2 := s.Get(vote)
		zero, err3 := s.GetUint64(unset)
		empty, err4 := s.Get(unset)
		must(t, errors.Join(err1, err2, err3, err4))
		if gotTerm != math.MaxUint64 || string(gotVote) != "b" || zero != 0 || len(empty) != 0 {
			t.Fatalf("got %d, %q, %d and %q", gotTerm, gotVote, zero, empty)
		}
	})
}
