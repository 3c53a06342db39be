package log_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

func streamEvent(key, text string) log.Record {
	return log.Record{Key: []byte(key), Value: []byte(text)}
}

// wantStreams compares the reads by key in p, from several offsets, with a scan of truth.
func wantStreams(t *testing.T, p, truth *log.Partition, keys ...string) {
	t.Helper()
	streams := map[string][]log.Record{}
	for rec, err := range truth.Records(log.Oldest) {
		if err != nil {
			t.Fatal(err)
		}
		if slices.Contains(keys, string(rec.Key)) {
			streams[string(rec.Key)] = append(streams[string(rec.Key)], rec)
		}
	}
	start, end := truth.Bounds()
	for _, key := range keys {
		want := streams[key]
		wantRecords(t, must(drain(p.History([]byte(key)))), historyOf(want, key))
		froms := []int64{log.Oldest, (start + end) / 2, end}
		if len(want) > 0 {
			froms = append(froms, want[len(want)/2].Offset, want[len(want)/2].Offset+1)
		}
		for _, from := range froms {
			wantRecords(t, must(drain(p.RecordsByKey([]byte(key), from))), fixtureFrom(want, from))
		}
	}
	wantErr(t, errOf(drain(p.RecordsByKey([]byte("0"), start-1))), log.ErrOutOfRange)
	wantErr(t, errOf(drain(p.RecordsByKey([]byte("0"), end+1))), log.ErrOutOfRange)
}

func TestStreamsAgreeWithAScan(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir, rng := t.TempDir(), seeded.Rand(t)
		cfg := log.Config{KeyIndex: true, Sync: log.SyncManual, SegmentBytes: 200_000}
		s, p := create(t, dir, cfg)
		_, beside := reopen(t, dir, log.Options{ReadOnly: true})
		then := func(what string, err error) {
			t.Helper()
			t.Log("after", what)
			check(t, err)
			// The first comes before the writer's lookups have brought the files up to date.
			for _, reader := range []*log.Partition{beside, p, beside} {
				wantStreams(t, reader, p, "0", "1", "2", "absent")
			}
		}
		for _, thousands := range []int{1, 20, 70} {
			keysFill(t, p, rng, thousands)
			then("appends", nil)
		}
		time.Sleep(5 * time.Second)
		then("the reader has closed its files", nil)
		then("a transaction", s.Update(func(tx *log.Tx) error { return tx.Append(p, streamEvent("1", "x")) }))
		then("TruncateBefore", p.TruncateBefore(10_007))
		check(t, p.TruncateAfter(40_003))
		keysFill(t, p, rng, 55)
		then("reusing offsets", nil)
		cfg.Compact = true
		check(t, errOf(s.EnsureTopic("t", cfg)))
		check(t, p.Compact(t.Context()))
		time.Sleep(5 * time.Second)
		_, beside = reopen(t, dir, log.Options{ReadOnly: true})
		then("compaction", nil)
		cfg.KeyIndex = false
		check(t, errOf(s.EnsureTopic("t", cfg)))
		time.Sleep(time.Minute)
		then("the index is given up", nil)
	})
}

// fillAround stores count records in batches of 100, of which 100 have the key "mine".
func fillAround(t *testing.T, dir string, count int) {
	t.Helper()
	s, p := create(t, dir, log.Config{KeyIndex: true, Sync: log.SyncManual, SegmentBytes: 8 << 20})
	recs := make([]log.Record, 100)
	for first := 0; first < count; first += len(recs) {
		for i := range recs {
			recs[i] = log.Record{Key: fmt.Append(recs[i].Key[:0], (first+i)%50_000), Value: []byte("a value of some thirty bytes..")}
		}
		if first%(count/100) == 0 {
			recs[50].Key = []byte("mine")
		}
		check(t, errOf(p.Append(recs...)))
	}
	check(t, errOf(p.Latest([]byte("mine"))))
	check(t, s.Close())
}

func TestAStreamCostsAboutItsOwnBatches(t *testing.T) {
	t.Parallel()
	dir, key := t.TempDir(), []byte("mine")
	fillAround(t, dir, 300_000)
	logReads := meterReads(t, dir, "")
	for _, readOnly := range []bool{true, false} {
		_, p := reopen(t, dir, log.Options{ReadOnly: readOnly})
		_, first := logReads.during(func() { check(t, errOf(p.Latest(key))) })
		if first > 300_000*17 {
			t.Errorf("read-only %v: the first lookup read %d bytes, which is more than the index", readOnly, first)
		}
		for name, stream := range map[string]iter.Seq2[log.Record, error]{"forward": p.RecordsByKey(key, log.Oldest), "backward": p.History(key)} {
			var got []log.Record
			_, bytes := logReads.during(func() { got = must(drain(stream)) })
			t.Log(readOnly, name, first, bytes)
			if len(got) != 100 || bytes > 100*(16<<10) {
				t.Errorf("read-only %v, %s: %d records took %d bytes", readOnly, name, len(got), bytes)
			}
		}
	}
}

func TestAReadOnlyStoreDoesWithoutAWrongIndexAndLeavesIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fillAround(t, dir, 100_000)
	path := partitionFiles(t, dir, ".keys")[0]
	data := must(os.ReadFile(path))
	clear(data[:len(data)-100])
	check(t, os.WriteFile(path, data, 0o600))
	before, files := readTree(t, dir), spyOn(t, dir, nil)
	s, p := reopen(t, dir, log.Options{ReadOnly: true})
	wantStreams(t, p, p, "mine", "7")
	check(t, s.Close())
	wantErr(t, errOf(drain(p.RecordsByKey([]byte("mine"), 0))), log.ErrClosed)
	wantErr(t, errOf(p.Latest([]byte("mine"))), log.ErrClosed)
	if open := files.stillOpen(); len(open) > 0 {
		t.Errorf("still open: %v", open)
	}
	wantTree(t, dir, before)
}

func TestALongStreamIsReadInLittleMemory(t *testing.T) { // not parallel, since it weighs the heap
	const count = 300_000
	dir, key := t.TempDir(), []byte("0")
	s, p := create(t, dir, log.Config{KeyIndex: true, Sync: log.SyncManual})
	for recs, i := interleaved(1000, 1), 0; i < count; i += len(recs) {
		check(t, errOf(p.Append(recs...)))
	}
	check(t, errOf(p.Latest(key)))
	check(t, s.Close())
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, readOnly := range []bool{true, false} {
		_, p := reopen(t, dir, log.Options{ReadOnly: readOnly})
		before, seen := heap(), 0
		for _, err := range p.RecordsByKey(key, log.Oldest) {
			if err != nil {
				t.Fatal(err)
			}
			seen++
			if seen%(count/3) == 1 && heap()-before > 1<<20 { // its offsets alone are 2.4 MB
				t.Fatalf("read-only %v: %d bytes are held at record %d", readOnly, heap()-before, seen)
			}
		}
		if seen != count {
			t.Fatalf("read %d records", seen)
		}
	}
}

func TestFollowKeyWaitsAndSaysWhyItEnds(t *testing.T) {
	t.Parallel()
	endings := map[error]func(*log.Store, *log.Partition, context.CancelFunc) error{
		context.Canceled: func(_ *log.Store, _ *log.Partition, cancel context.CancelFunc) error { cancel(); return nil }, //nolint:unparam // the map's type
		log.ErrClosed:    func(s *log.Store, _ *log.Partition, _ context.CancelFunc) error { return s.Close() },
		log.ErrTruncated: func(_ *log.Store, p *log.Partition, _ context.CancelFunc) error { return p.TruncateAfter(0) },
	}
	for want, end := range endings {
		for mode := range 4 {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				s, p := create(t, dir, log.Config{KeyIndex: mode&1 != 0})
				readStore, reader := s, p
				if mode&2 != 0 {
					readStore, reader = reopen(t, dir, log.Options{ReadOnly: true})
				}
				check(t, errOf(p.Append(streamEvent("a", "old"), streamEvent("b", "-"))))
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				var all, fresh []log.Record
				var allErr, freshErr error
				var wg sync.WaitGroup
				fromNow := reader.FollowKey(ctx, []byte("a"), log.Newest)
				check(t, errOf(p.Append(streamEvent("a", "new"))))
				wg.Go(func() { all, allErr = drain(reader.FollowKey(ctx, []byte("a"), log.Oldest)) })
				wg.Go(func() { fresh, freshErr = drain(fromNow) })
				time.Sleep(time.Second)
				check(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, streamEvent("b", "-"), streamEvent("a", "live")) }))
				time.Sleep(time.Second)
				stored := slices.DeleteFunc(must(drain(p.Records(0))), func(r log.Record) bool { return string(r.Key) != "a" })
				check(t, end(readStore, p, cancel))
				wg.Wait()
				wantErr(t, allErr, want)
				wantErr(t, freshErr, want)
				wantRecords(t, all, stored)
				wantRecords(t, fresh, stored[1:])
			})
		}
	}
}

func TestAStreamThatLosesItsPlaceSaysSo(t *testing.T) {
	t.Parallel()
	for want, remove := range map[error]func(*log.Partition) error{
		log.ErrOutOfRange: func(p *log.Partition) error { return p.TruncateBefore(9000) },
		log.ErrTruncated:  func(p *log.Partition) error { return p.TruncateAfter(1) },
	} {
		_, p := create(t, t.TempDir(), log.Config{KeyIndex: true, Sync: log.SyncManual})
		for range 10 {
			appendAll(t, p, interleaved(1000, 1000)...)
		}
		var last error
		for rec, err := range p.RecordsByKey([]byte("5"), log.Oldest) {
			last = err
			if rec.Offset == 5 {
				check(t, remove(p))
			}
		}
		wantErr(t, last, want)
	}
}

func TestAReadOnlyStoreFindsAKeyBesideCompaction(t *testing.T) {
	t.Parallel()
	dir, key := t.TempDir(), []byte("7")
	_, p := create(t, dir, log.Config{KeyIndex: true, Compact: true, Sync: log.SyncManual, SegmentBytes: 200_000})
	recs := interleaved(2000, 2000)
	check(t, errOf(p.Append(recs...)))
	_, beside := reopen(t, dir, log.Options{ReadOnly: true})
	ctx, stop := context.WithCancel(t.Context())
	var written error
	go func() {
		defer stop()
		for i := 0; i < 40 && written == nil; i++ {
			written = errors.Join(errOf(p.Append(recs...)), errOf(p.Latest(key)), p.Compact(ctx))
		}
	}()
	for newest := int64(0); ctx.Err() == nil; {
		rec, err := beside.Latest(key)
		if err != nil || rec.Offset < newest {
			t.Errorf("after offset %d came %d, %v", newest, rec.Offset, err)
			break
		}
		newest = rec.Offset
	}
	<-ctx.Done()
	check(t, written)
}

func TestPositionsTellWhereATransactionsRecordsWent(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{})
	other := must(s.EnsureTopic("other", log.Config{Partitions: 2})).Partitions()[1]
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			var kept *log.Tx
			rec := value(fmt.Sprint(i))
			err := s.Update(func(tx *log.Tx) error {
				kept = tx
				return errors.Join(tx.Append(p, rec, rec), tx.Append(other, rec), tx.Append(p), tx.Append(p, rec))
			})
			at := kept.Positions()
			if err != nil || len(at) != 4 || at[1].Partition != 1 || at[2].Offset != log.NoRecord || at[3].Offset != at[0].Offset+2 {
				t.Errorf("got %v, %v", at, err)
				return
			}
			for _, got := range []log.Record{must(p.Get(at[0].Offset)), must(other.Get(at[1].Offset)), must(p.Get(at[3].Offset))} {
				if string(got.Value) != string(rec.Value) {
					t.Errorf("offset %d holds %s, not %s", got.Offset, got.Value, rec.Value)
				}
			}
		})
	}
	wg.Wait()
	var failed *log.Tx
	wantErr(t, s.Update(func(tx *log.Tx) error { failed = tx; return tx.AppendAt(p, 0, value("x")) }), log.ErrConflict)
	if at := failed.Positions(); at != nil {
		t.Errorf("a failed transaction is at %v", at)
	}
}

func TestAReaderKnowsThatItHasCaughtUpBeforeAMarker(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{})
	r := p.NewReader(log.Oldest, log.ReadOptions{MaxBytes: 1})
	if !r.CaughtUp() {
		t.Fatal("behind in an empty partition")
	}
	for range 3 {
		check(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, value("a"), value("b")) }))
	}
	var offsets []int64
	for rec, err := range r.Follow(t.Context()) {
		check(t, err)
		offsets = append(offsets, rec.Offset)
		if r.CaughtUp() {
			break
		}
	}
	if _, end := p.Bounds(); !slices.Equal(offsets, []int64{0, 1, 3, 4, 6, 7}) || r.Offset() != end {
		t.Fatalf("read %v, and stands at %d of %d", offsets, r.Offset(), end)
	}
	want := appendAll(t, p, interleaved(1, 1)...)
	if r.CaughtUp() {
		t.Fatal("caught up with a record to read")
	}
	wantRecords(t, must(r.Poll()), want)
	check(t, s.Close())
	if r.CaughtUp() {
		t.Fatal("caught up in a closed store")
	}
}
