package log_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

const keysInUse = 20_000

// keysFill appends thousands of records. Key "0" has more than one read of the
// index holds.
func keysFill(t *testing.T, p *log.Partition, rng *rand.Rand, thousands int) {
	t.Helper()
	recs := make([]log.Record, 50)
	for range 20 * thousands {
		for i := range recs {
			recs[i] = log.Record{Key: fmt.Append(nil, rng.IntN(keysInUse)*min(rng.IntN(100), 1)), Value: []byte{byte(i)}}
		}
		check(t, errOf(p.Append(recs...)))
	}
}

// keysWantScan compares lookups of some keys, the last of them absent, with a scan.
func keysWantScan(t *testing.T, p *log.Partition, count int) {
	t.Helper()
	keys := map[string][]log.Record{"absent": nil}
	for i := range count {
		keys[strconv.Itoa(i)] = nil
	}
	for r, err := range p.Records(log.Oldest) {
		if err != nil {
			t.Fatal(err)
		}
		if recs, ok := keys[string(r.Key)]; ok {
			keys[string(r.Key)] = append(recs, r)
		}
	}
	for key, want := range keys {
		slices.Reverse(want)
		wantRecords(t, must(drain(p.History([]byte(key)))), want)
		if got, err := p.Latest([]byte(key)); len(want) == 0 {
			wantErr(t, err, log.ErrNotFound)
		} else {
			check(t, err)
			wantRecords(t, []log.Record{got}, want[:1])
		}
	}
}

func TestKeyLookupsAgreeWithAScan(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir, rng := t.TempDir(), seeded.Rand(t)
		cfg := log.Config{KeyIndex: true, Sync: log.SyncManual, SegmentBytes: 200_000}
		s, p := create(t, dir, cfg)
		then := func(what string, err error) {
			t.Helper()
			t.Log("after", what)
			check(t, err)
			keysWantScan(t, p, 200)
		}
		for _, thousands := range []int{1, 80, 17} {
			keysFill(t, p, rng, thousands)
			then("appends", nil)
		}
		check(t, s.Close())
		if runs := partitionFiles(t, dir, ".keys"); len(runs) < 1 || len(runs) > 3 {
			t.Fatalf("the runs are %v, want them merged into a few", runs)
		}
		s, p = reopen(t, dir, log.Options{})
		then("reopening", nil)
		then("TruncateBefore", p.TruncateBefore(10_007))
		then("TruncateAfter", p.TruncateAfter(70_003))
		keysFill(t, p, rng, 30)
		then("reusing offsets", nil)

		cfg.RetainBytes = 900_000
		check(t, errOf(s.EnsureTopic("t", cfg)))
		time.Sleep(time.Minute)
		if start, _ := p.Bounds(); start <= 10_007 {
			t.Fatal("retention has not run")
		}
		then("retention", nil)
		cfg.Compact = true
		check(t, errOf(s.EnsureTopic("t", cfg)))
		then("compaction", p.Compact(t.Context()))
		then("Reset", p.Reset(5))
		keysFill(t, p, rng, 2)
		check(t, s.Close())
		_, p = reopen(t, dir, log.Options{})
		then("reopening again", nil)
	})
}

func TestKeyLookupsOutliveTheirFiles(t *testing.T) {
	t.Parallel()
	dir, rng := t.TempDir(), seeded.Rand(t)
	s, p := create(t, dir, log.Config{KeyIndex: true, Sync: log.SyncManual, SegmentBytes: 50_000})
	for _, thousands := range []int{10, 1} {
		keysFill(t, p, rng, thousands)
		keysWantScan(t, p, 1)
		check(t, s.Close())
		s, p = reopen(t, dir, log.Options{})
	}
	check(t, s.Close())
	files := readTree(t, dir)
	for name, spoil := range map[string]func(path string, data []byte) error{
		"deleted": func(path string, _ []byte) error { return os.Remove(path) },
		"emptied": func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"cut":     func(path string, data []byte) error { return os.WriteFile(path, data[16:], 0o666) },
		"zeroed": func(path string, data []byte) error {
			clear(data[:len(data)/2])
			return os.WriteFile(path, data, 0o666)
		},
	} {
		for run := range 2 {
			t.Run(fmt.Sprint(name, run), func(t *testing.T) {
				dir := files.write(t)
				path := partitionFiles(t, dir, ".keys")[run]
				check(t, spoil(path, must(os.ReadFile(path))))
				_, p := reopen(t, dir, log.Options{})
				keysWantScan(t, p, 200)
			})
		}
	}
	t.Run("read-only", func(t *testing.T) {
		_, p := reopen(t, dir, log.Options{ReadOnly: true})
		keysWantScan(t, p, 5)
		wantErr(t, errOf(p.AppendIfLatest([]byte("new"), log.NoRecord, value("x"))), log.ErrReadOnly)
		wantTree(t, dir, files)
	})
	t.Run("no longer wanted", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			dir := files.write(t)
			s, p := reopen(t, dir, log.Options{})
			synctest.Wait()
			check(t, errOf(s.EnsureTopic("t", log.Config{})))
			time.Sleep(time.Minute)
			keysWantScan(t, p, 5)
			if len(partitionFiles(t, dir, ".keys")) > 0 {
				t.Fatal("the index's files are still there")
			}
			wantErr(t, errOf(p.AppendIfLatest([]byte("new"), log.NoRecord, value("x"))), log.ErrInvalid)
		})
	})
}

func TestKeyLookupsTellEmptyFromNone(t *testing.T) {
	t.Parallel()
	for _, indexed := range []bool{false, true} {
		_, p := create(t, t.TempDir(), log.Config{KeyIndex: indexed})
		wantErr(t, errOf(p.Latest([]byte{})), log.ErrNotFound)
		appendAll(t, p, value("a"), log.Record{Key: []byte{}}, value("b"))
		wantOffsets(t, must(drain(p.History([]byte{}))), 1)
		wantErr(t, errOf(p.Latest(nil)), log.ErrNotFound)
	}
}

func TestAppendIfLatestLetsOneRacerWin(t *testing.T) {
	t.Parallel()
	const racers, wins = 16, 10
	_, p := create(t, t.TempDir(), log.Config{KeyIndex: true, SegmentBytes: 5000})
	var wg sync.WaitGroup
	for i := range racers {
		key := fmt.Append(nil, i%3)
		wg.Go(func() {
			// Each record's value is the offset that it claims to follow.
			for latest, won := log.NoRecord, 0; won < wins; {
				first, err := p.AppendIfLatest(key, latest, log.Record{Key: key, Value: fmt.Append(nil, latest)})
				var conflict *log.ConflictError
				switch {
				case err == nil:
					latest, won = first, won+1
				case errors.As(err, &conflict) && conflict.Latest > latest:
					latest = conflict.Latest
				default:
					t.Errorf("after offset %d: %v", latest, err)
					return
				}
			}
		})
		wg.Go(func() {
			for range wins {
				if _, err := p.Append(log.Record{Key: []byte("other")}, log.Record{Key: key}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	latest, conditional := map[string]int64{"0": -1, "1": -1, "2": -1}, 0
	for _, r := range must(drain(p.Records(log.Oldest))) {
		if r.Value != nil {
			conditional++
			if string(r.Value) != fmt.Sprint(latest[string(r.Key)]) {
				t.Fatalf("offset %d was to follow %s, and follows %d", r.Offset, r.Value, latest[string(r.Key)])
			}
		}
		latest[string(r.Key)] = r.Offset
	}
	if conditional != racers*wins {
		t.Fatalf("%d conditional appends are stored, want %d", conditional, racers*wins)
	}
}
