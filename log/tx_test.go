package log_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// pair opens a store with two partitions of a topic "t".
func pair(t testing.TB, dir string, cfg log.Config) (s *log.Store, a, b *log.Partition) {
	t.Helper()
	cfg.Partitions = 2
	s, a = create(t, dir, cfg)
	return s, a, must(s.Topics()[0].Partition(1))
}

func keyedValue(key, text string) log.Record {
	return log.Record{Key: []byte(key), Value: []byte(text)}
}

func wantValues(t testing.TB, p *log.Partition, want ...string) {
	t.Helper()
	var got []string
	for _, r := range must(drain(p.Records(log.Oldest))) {
		got = append(got, string(r.Value))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("partition %d holds %q, want %q", p.ID(), got, want)
	}
}

func wantEnd(t testing.TB, p *log.Partition, want int64) {
	t.Helper()
	if _, end := p.Bounds(); end != want {
		t.Fatalf("partition %d ends at %d, want %d", p.ID(), end, want)
	}
}

// appendBoth commits a record to each of the partitions.
func appendBoth(s *log.Store, rec log.Record, partitions ...*log.Partition) error {
	return s.Update(func(tx *log.Tx) (err error) {
		for _, p := range partitions {
			err = errors.Join(err, tx.Append(p, rec))
		}
		return err
	})
}

func TestUpdateCommitsAllOrNothing(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		dir := t.TempDir()
		s, a, b := pair(t, dir, log.Config{Sync: mode, KeyIndex: true})
		check(t, appendBoth(s, keyedValue("k", "one"), a, b, a))
		wantEnd(t, a, 3)
		wantEnd(t, b, 2)
		wantErr(t, errOf(a.Get(2)), log.ErrNotFound)

		refused := errors.New("no")
		for want, last := range map[error]func(*log.Tx) error{
			refused:         func(*log.Tx) error { return refused },
			log.ErrConflict: func(tx *log.Tx) error { return tx.AppendAt(b, 1, value("x")) },
			log.ErrInvalid:  func(tx *log.Tx) error { _ = tx.Append(nil, value("x")); return nil }, //nolint:unparam // the map's type
			log.ErrTooLarge: func(tx *log.Tx) error { return tx.Append(b, log.Record{Value: make([]byte, 17<<20)}) },
		} {
			wantErr(t, s.Update(func(tx *log.Tx) error { return errors.Join(tx.Append(a, value("x")), last(tx)) }), want)
		}
		err := s.Update(func(tx *log.Tx) error {
			return errors.Join(tx.Append(a, value("x")), tx.AppendIfLatest(b, []byte("k"), log.NoRecord))
		})
		if conflict, ok := errors.AsType[*log.ConflictError](err); !ok || conflict.Latest != 0 {
			t.Fatalf("got %v", err)
		}
		wantEnd(t, a, 3)

		var leaked *log.Tx
		check(t, s.Update(func(tx *log.Tx) error {
			leaked = tx
			rec := keyedValue("k", "two")
			defer clear(rec.Value)
			return errors.Join(tx.AppendAt(a, 3, rec), tx.AppendAt(a, 4, rec), tx.AppendIfLatest(b, rec.Key, 0, rec))
		}))
		wantErr(t, leaked.Append(a, value("x")), log.ErrClosed)
		check(t, s.Close())
		wantErr(t, appendBoth(s, value("x"), a), log.ErrClosed)

		for _, readOnly := range []bool{true, false} {
			s, a = reopen(t, dir, log.Options{ReadOnly: readOnly})
			wantValues(t, a, "one", "one", "two", "two")
			wantValues(t, s.Topics()[0].Partitions()[1], "one", "two")
			if len(s.Topics()) != 1 {
				t.Fatalf("%d topics", len(s.Topics()))
			}
		}
	}
}

func TestUpdateIsBounded(t *testing.T) {
	t.Parallel()
	s := openStore(t, t.TempDir(), log.Options{MaxUpdateBytes: 10_000})
	p := must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
	rec := log.Record{Value: make([]byte, 4000)}
	check(t, appendBoth(s, rec, p, p))
	wantErr(t, appendBoth(s, rec, p, p, p), log.ErrTooLarge)
	wantEnd(t, p, 3)
}

func TestContendedUpdatesLoseNoIncrement(t *testing.T) {
	t.Parallel()
	const writers, each = 8, 15
	s, a, b := pair(t, t.TempDir(), log.Config{KeyIndex: true, SegmentBytes: 2000})
	check(t, errors.Join(errOf(a.Append(keyedValue("n", "0"))), errOf(b.Append(keyedValue("n", "0")))))
	increment := func(writer int) error {
		_, end := a.Bounds()
		last := must(a.Latest([]byte("n")))
		rec := keyedValue("n", strconv.Itoa(must(strconv.Atoi(string(last.Value)))+1))
		switch writer % 3 {
		case 0:
			return errOf(a.AppendIfLatest(rec.Key, last.Offset, rec))
		case 1:
			return s.Update(func(tx *log.Tx) error { return errors.Join(tx.Append(b, rec), tx.AppendAt(a, end, rec)) })
		default:
			return s.Update(func(tx *log.Tx) error {
				return errors.Join(tx.Append(b, rec), tx.AppendIfLatest(a, rec.Key, last.Offset, rec))
			})
		}
	}
	var all sync.WaitGroup
	for writer := range writers {
		all.Go(func() {
			for done := 0; done < each; {
				if err := increment(writer); err == nil {
					done++
				} else if !errors.Is(err, log.ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	var want []string
	for n := range writers*each + 1 {
		want = append(want, strconv.Itoa(n))
	}
	wantValues(t, a, want...)
	wantRecords(t, must(drain(b.Backward(log.Newest, log.ReadOptions{Uncommitted: true}))), must(drain(b.Backward(log.Newest, log.ReadOptions{}))))
}

// A plain append that lands behind a transaction is readable when it returns, and
// whoever has seen one half of a transaction finds the other.
func TestReadsBesideUpdatesMissNothingAcknowledged(t *testing.T) {
	t.Parallel()
	const updates = 150
	for _, mode := range []log.SyncMode{log.SyncAlways, log.SyncManual} {
		s, a, b := pair(t, t.TempDir(), log.Config{Sync: mode})
		var all sync.WaitGroup
		all.Go(func() {
			for range updates {
				if err := appendBoth(s, value("tx"), a, b); err != nil {
					t.Error(err)
				}
			}
		})
		for seen, r := int64(0), a.NewReader(log.Oldest, log.ReadOptions{}); seen < updates && !t.Failed(); {
			offset := must(a.Append(value("plain")))
			check(t, errOf(a.Get(offset)))
			for r.Offset() <= offset {
				recs := must(r.Poll())
				if len(recs) == 0 {
					t.Fatalf("a reader stops at %d, before %d", r.Offset(), offset)
				}
				for _, rec := range recs {
					if string(rec.Value) == "tx" {
						check(t, errOf(b.Get(2*seen)))
						seen++
					}
				}
			}
		}
		all.Wait()
	}
}

func TestTruncateAfterKeepsTransactionsWhole(t *testing.T) {
	t.Parallel()
	s, a, _ := pair(t, t.TempDir(), log.Config{})
	check(t, appendBoth(s, value("one"), a))
	check(t, appendBoth(s, value("two"), a, a))
	for _, inside := range []int64{0, 2, 3} {
		wantErr(t, a.TruncateAfter(inside), log.ErrInvalid)
	}
	check(t, a.TruncateAfter(1))
	check(t, appendBoth(s, value("three"), a))
	wantValues(t, a, "one", "three")
}

// nearTheCap runs a test on a store that the first of its partitions fills by half.
// One that has not ended after a few thousand writes never will.
func nearTheCap(t *testing.T, policy log.FullPolicy, test func(t *testing.T, s *log.Store, all []*log.Partition)) {
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, p := upkeepCreate(t, dir, log.Options{MaxBytes: 1 << 20, WhenFull: policy}, log.Config{Partitions: 16})
		for range 50 {
			appendAll(t, p, log.Record{Value: make([]byte, 10_000)})
		}
		var writes atomic.Int64
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Write && writes.Add(1) > 5000 {
				return simfs.ErrIO
			}
			return nil
		})
		defer disk.Intercept(nil)
		test(t, s, s.Topics()[0].Partitions())
	})
}

func TestAnUpdateThatCannotFitTakesNoRoomAndDropsNothing(t *testing.T) {
	t.Parallel()
	for policy, appends := range map[log.FullPolicy]int{log.Refuse: 10, log.DropOldest: 30} {
		nearTheCap(t, policy, func(t *testing.T, s *log.Store, all []*log.Partition) {
			wantErr(t, appendBoth(s, log.Record{Value: make([]byte, 50_000)}, slices.Repeat(all[1:2], appends)...), log.ErrFull)
			upkeepBounds(t, all[0], 0, 50)
			wantEnd(t, all[1], 0)
		})
	}
}

func TestAnUpdateMakesRoomForAllOfItself(t *testing.T) {
	t.Parallel()
	for policy, size := range map[log.FullPolicy]int{log.Refuse: 20_000, log.DropOldest: 35_000} {
		nearTheCap(t, policy, func(t *testing.T, s *log.Store, all []*log.Partition) {
			check(t, appendBoth(s, log.Record{Value: make([]byte, size)}, all[1:]...))
			for _, p := range all[1:] {
				wantOffsets(t, must(drain(p.Records(log.Oldest))), 0)
			}
			if start, _ := all[0].Bounds(); start > 30 {
				t.Fatalf("%d old records are gone", start)
			}
		})
	}
}

func TestUpdatesThatDoNotFitTogetherTakeTurns(t *testing.T) {
	t.Parallel()
	nearTheCap(t, log.DropOldest, func(t *testing.T, s *log.Store, all []*log.Partition) {
		var writers sync.WaitGroup
		for range 12 {
			writers.Go(func() {
				if err := appendBoth(s, log.Record{Value: make([]byte, 50_000)}, all[1:5]...); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		if _, end := all[1].Bounds(); end > 2*12 {
			t.Fatalf("12 records and their markers took %d offsets", end)
		}
	})
}

func TestATransactionIsNotReportedOpenWhileItIsWritten(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, p := create(t, dir, log.Config{SegmentBytes: 100})
		disk.Intercept(func(call simfs.Call) error {
			if open := p.OpenTransactions(); len(open) > 0 {
				t.Errorf("%v are open before %v", open, call)
			}
			return nil
		})
		check(t, appendBoth(s, value("x"), p, p))
	})
}

func TestAConditionSeesKeysThatGotTheirIndexDuringAnUpdate(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, a, b := pair(t, dir, log.Config{})
		rec, indexed, held := keyedValue("k", "v"), make(chan struct{}), make(chan struct{})
		var plain, conditional error
		var writers sync.WaitGroup
		writers.Go(func() {
			plain = s.Update(func(tx *log.Tx) error { defer func() { <-indexed }(); return tx.Append(a, rec) })
		})
		check(t, appendBoth(s, rec, b))
		upkeepPass(0)
		must(s.EnsureTopic("t", log.Config{KeyIndex: true}))
		upkeepPass(0)

		// The two gather, in this order, behind a round that is held up.
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Sync {
				<-held
			}
			return nil
		})
		writers.Go(func() { _ = appendBoth(s, rec, b) })
		upkeepPass(0)
		close(indexed)
		upkeepPass(0)
		writers.Go(func() {
			conditional = s.Update(func(tx *log.Tx) error { return tx.AppendIfLatest(a, rec.Key, log.NoRecord, rec) })
		})
		upkeepPass(0)
		close(held)
		writers.Wait()
		check(t, plain)
		wantErr(t, conditional, log.ErrConflict)
	})
}
