package log_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/recordtest"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

func compactCreate(t *testing.T, dir string, opts log.Options, cfg log.Config) (*log.Store, *log.Partition) {
	t.Helper()
	s := openStore(t, dir, opts)
	cfg.Compact, cfg.Sync = true, log.SyncManual
	topic, err := s.EnsureTopic("t", cfg)
	check(t, err)
	return s, topic.Partitions()[0]
}

// compactFill appends random batches over so many keys, one of which is empty.
func compactFill(t *testing.T, p *log.Partition, rng *rand.Rand, batches, keys int) (all []log.Record) {
	t.Helper()
	for range batches {
		recs := make([]log.Record, 1+rng.IntN(2)*rng.IntN(12))
		for i := range recs {
			recs[i] = randomRecord(rng)
			recs[i].Key = fmt.Append([]byte{}, rng.IntN(keys))
			if string(recs[i].Key) == "0" {
				recs[i].Key = []byte{}
			}
			if len(recs[i].Value) > 0 {
				recs[i].Value = slices.Repeat(recs[i].Value[:1], len(recs[i].Value))
			}
		}
		all = append(all, appendAll(t, p, recs...)...)
	}
	return all
}

// compactModel returns the newest record of each key, and those with no key.
func compactModel(all []log.Record) []log.Record {
	newest := map[string]int64{}
	for _, r := range all {
		if r.Key != nil {
			newest[string(r.Key)] = r.Offset
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(r log.Record) bool { return r.Key != nil && newest[string(r.Key)] != r.Offset })
}

func compactRecord(key string, value []byte) log.Record {
	return log.Record{Key: []byte(key), Value: value, Time: time.UnixMilli(1000)}
}

func compactWantFromEveryOffset(t *testing.T, p *log.Partition, want []log.Record) {
	t.Helper()
	start, end := p.Bounds()
	for from := start; from < end; from++ {
		rest, r := fixtureFrom(want, from), p.NewReader(from, log.ReadOptions{})
		wantRecords(t, must(drain(fixturePoll(r))), rest)
		if r.Offset() != end {
			t.Fatalf("a reader from %d stops at %d, before the end at %d", from, r.Offset(), end)
		}
		wantRecords(t, must(drain(p.Backward(from, log.ReadOptions{}))), fixtureBackFrom(want, from))
		if len(rest) == 0 || rest[0].Offset != from {
			wantErr(t, errOf(p.Get(from)), log.ErrNotFound)
		}
	}
	wantLookups(t, p, want)
}

func compactWantSound(t *testing.T, dir string) {
	t.Helper()
	if report := must(log.Verify(t.Context(), dir, log.VerifyOptions{})); len(report.Damage) > 0 {
		t.Fatalf("Verify finds %v", report.Damage)
	}
	if left := slices.Concat(partitionFiles(t, dir, ".cleaned"), partitionFiles(t, dir, ".swap")); len(left) > 0 {
		t.Fatalf("%v are left behind", left)
	}
}

// recordsInFiles decodes the segments of t-0 without a store, which might hide some
// records. The files must hold whole batches and nothing else.
func recordsInFiles(t *testing.T, dir string) (recs []log.Record) {
	t.Helper()
	for _, path := range partitionFiles(t, dir, ".log") {
		for rest := must(os.ReadFile(path)); len(rest) > 0; {
			size := 12 + binary.BigEndian.Uint32(rest[8:]) // the length counts from its own end
			b := batch.Batch(rest[:size])
			rest = rest[size:]
			check(t, b.Check())
			var d batch.Decoder
			check(t, d.Reset(b))
			for d.More() {
				var r log.Record
				check(t, d.Next(&r))
				recs = append(recs, r)
			}
		}
	}
	return recs
}

func TestCompactionKeepsTheNewestOfEachKey(t *testing.T) {
	t.Parallel()
	for _, codec := range allCodecs {
		t.Run(codec.String(), func(t *testing.T) {
			dir, rng := t.TempDir(), seeded.Rand(t)
			s, p := compactCreate(t, dir, log.Options{}, log.Config{Compression: codec, SegmentBytes: 3000, IndexInterval: 200})
			var all []log.Record
			for range 3 {
				all = append(all, compactFill(t, p, rng, 20, 30)...)
				check(t, p.Compact(t.Context()))
				wantLog(t, p, compactModel(all))
			}
			want := compactModel(all)
			compactWantFromEveryOffset(t, p, want)
			check(t, s.Close())
			compactWantSound(t, dir)

			fixtureSameRecords(t, "in the files", recordsInFiles(t, dir), want)

			_, p = reopen(t, dir, log.Options{})
			wantLog(t, p, want)
			wantLookups(t, p, want)
			if start, end := p.Bounds(); start != 0 || end != int64(len(all)) {
				t.Fatalf("the bounds are %d and %d, want 0 and %d", start, end, len(all))
			}
		})
	}
}

func TestCompactionInLittleMemoryTakesSeveralPasses(t *testing.T) {
	t.Parallel()
	for _, memory := range []int{1, 500} {
		synctest.Test(t, func(t *testing.T) {
			_, p := compactCreate(t, t.TempDir(), log.Options{CompactionMemory: memory}, log.Config{SegmentBytes: 4000, TombstoneAge: time.Hour})
			want := compactModel(compactFill(t, p, seeded.Rand(t), 15+memory/20, 40))
			check(t, p.Compact(t.Context()))
			wantLog(t, p, want)
			time.Sleep(time.Hour + time.Minute)
			wantLog(t, p, slices.DeleteFunc(want, func(r log.Record) bool { return r.Value == nil }))
		})
	}
}

func TestCompactionKeepsATombstoneForItsAge(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, p := compactCreate(t, dir, log.Options{}, log.Config{TombstoneAge: time.Hour})
		appendAll(t, p, compactRecord("gone", []byte("1")), compactRecord("empty", []byte("1")))
		want := appendAll(t, p, compactRecord("empty", []byte{}))
		want = append(want, appendAll(t, p, compactRecord("gone", nil))...)
		time.Sleep(2 * time.Hour) // the age counts from compaction
		lagging := p.NewReader(1, log.ReadOptions{})
		check(t, p.Compact(t.Context()))
		time.Sleep(time.Hour - time.Second)
		check(t, p.Compact(t.Context()))
		wantRecords(t, must(drain(fixturePoll(lagging))), want)
		check(t, s.Close())

		_, p = reopen(t, dir, log.Options{})
		wantLog(t, p, want)
		time.Sleep(time.Minute)
		compactWantFromEveryOffset(t, p, want[:1])
		wantErr(t, errOf(p.Latest([]byte("gone"))), log.ErrNotFound)
	})
}

func TestCompactionCanRemoveEveryRecord(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, p := compactCreate(t, dir, log.Options{}, log.Config{SegmentBytes: 1, TombstoneAge: time.Minute})
		for _, v := range [][]byte{{1}, {2}, nil} {
			appendAll(t, p, compactRecord("k", v))
		}
		check(t, p.Compact(t.Context()))
		time.Sleep(time.Hour)
		compactWantFromEveryOffset(t, p, nil)
		check(t, s.Close())
		compactWantSound(t, dir)
		_, p = reopen(t, dir, log.Options{})
		appendAll(t, p, compactRecord("k", []byte{3}))
		wantOffsets(t, must(drain(p.Records(0))), 3)
	})
}

func TestCompactionNeedsItsSettingAndKeys(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{})
	wantErr(t, p.Compact(t.Context()), log.ErrInvalid)
	_, p = compactCreate(t, t.TempDir(), log.Options{}, log.Config{})
	wantErr(t, errOf(p.Append(value("x"))), log.ErrInvalid)
	check(t, p.Compact(t.Context()))
}

// compactOneKey appends records of 1000 bytes with the same key.
func compactOneKey(t *testing.T, p *log.Partition, count int) (all []log.Record) {
	for range count {
		all = append(all, appendAll(t, p, compactRecord("k", make([]byte, 1000)))...)
	}
	return all
}

func TestCompactionRunsInTheBackgroundOnRolledSegments(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		_, p := compactCreate(t, t.TempDir(), log.Options{}, log.Config{SegmentBytes: 4500})
		all := compactOneKey(t, p, 7)
		time.Sleep(time.Minute)
		wantLog(t, p, all[3:])
	})
}

func TestCompactionRateIsKept(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		_, p := compactCreate(t, t.TempDir(), log.Options{CompactionRate: 100_000}, log.Config{})
		all, began := compactOneKey(t, p, 1000), time.Now()
		check(t, p.Compact(t.Context()))
		// A megabyte is read for its keys, and again to be rewritten.
		if took := time.Since(began); took < 19*time.Second || took > 23*time.Second {
			t.Fatalf("it took %v, want about 21s", took)
		}
		wantLog(t, p, all[999:])
	})
}

func TestCompactionStopsAtOnceWhenToldTo(t *testing.T) {
	t.Parallel()
	for _, after := range []time.Duration{5 * time.Second, 15 * time.Second} { // while it reads, and while it writes
		for _, want := range []error{context.Canceled, log.ErrClosed} {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				s, p := compactCreate(t, dir, log.Options{CompactionRate: 100_000}, log.Config{})
				all, done := compactOneKey(t, p, 1000), make(chan error)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				go func() { done <- p.Compact(ctx) }()
				time.Sleep(after)
				told := time.Now()
				if errors.Is(want, log.ErrClosed) {
					check(t, s.Close())
				} else {
					cancel()
				}
				wantErr(t, <-done, want)
				if time.Since(told) != 0 {
					t.Fatalf("it went on for %v", time.Since(told))
				}
				_ = s.Close()
				compactWantSound(t, dir)
				_, p = reopen(t, dir, log.Options{ReadOnly: true})
				wantLog(t, p, all)
			})
		}
	}
}

// compactFaultyFS can refuse to create compaction's output.
type compactFaultyFS struct {
	vfs.FS
	failing atomic.Bool
}

func (f *compactFaultyFS) Open(name string, mode vfs.Mode) (vfs.File, error) {
	if f.failing.Load() && strings.HasSuffix(name, ".cleaned") {
		return nil, errors.New("a passing fault")
	}
	return f.FS.Open(name, mode)
}

func compactWantTrouble(t *testing.T, s *log.Store, want string) {
	t.Helper()
	if got := s.Stats().Partitions[0].UpkeepError; !strings.Contains(got, want) || want == "" && got != "" {
		t.Fatalf("UpkeepError is %q, want %q", got, want)
	}
}

func TestCompactionIsRetriedAfterAPassingError(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir, fsys, logged := t.TempDir(), &compactFaultyFS{FS: vfs.Host}, new(messages)
		t.Cleanup(vfs.Mount(dir, fsys))
		fsys.failing.Store(true)
		s, p := compactCreate(t, dir, log.Options{Logger: logged.logger()}, log.Config{SegmentBytes: 4500, RetainBytes: 9000})
		all := compactOneKey(t, p, 15)
		time.Sleep(time.Minute)
		compactWantTrouble(t, s, "a passing fault")
		if !strings.Contains(logged.String(), "a passing fault") {
			t.Fatalf("the log has %q", logged)
		}
		start, _ := p.Bounds()
		wantLog(t, p, all[start:])
		if start == 0 {
			t.Fatal("retention has not run")
		}
		fsys.failing.Store(false)
		time.Sleep(2 * time.Minute)
		compactWantTrouble(t, s, "")
		wantLog(t, p, all[11:])
	})
}

func TestCompactionReportsABadSegmentUntilRetentionTakesIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir, cfg := t.TempDir(), log.Config{SegmentBytes: 4500, Sync: log.SyncManual}
		s, p := create(t, dir, cfg)
		compactOneKey(t, p, 5)
		check(t, s.Close())
		path := filepath.Join(dir, logFile(0))
		bad := flipped(must(os.ReadFile(path)), 1500)
		check(t, os.WriteFile(path, bad, 0o666))

		cfg.RetainBytes = 9000
		s, p = compactCreate(t, dir, log.Options{}, cfg)
		time.Sleep(time.Minute)
		compactWantTrouble(t, s, filepath.Base(path))
		if !slices.Equal(must(os.ReadFile(path)), bad) {
			t.Fatal("the bad segment was rewritten")
		}
		all := compactOneKey(t, p, 5)
		time.Sleep(3 * time.Minute)
		compactWantTrouble(t, s, "")
		wantLog(t, p, all[2:])
	})
}

func TestCompactionBesideReadersAndWriters(t *testing.T) {
	t.Parallel()
	compactBesideReaders(t, false)
}

func compactBesideReaders(t *testing.T, readOnly bool) {
	const keys, total = 7, 700
	for _, indexed := range []bool{false, true} {
		dir := t.TempDir()
		_, p := compactCreate(t, dir, log.Options{}, log.Config{SegmentBytes: 4000, KeyIndex: indexed})
		at := func(offset int64) log.Record {
			r := compactRecord(fmt.Sprint(offset%keys), fmt.Append(nil, offset))
			r.Offset = offset
			return r
		}
		var all []log.Record
		for i := range int64(keys) {
			all = append(all, appendAll(t, p, at(i))...)
		}
		views := map[string]*log.Partition{"the writer": p}
		if readOnly {
			_, views["a read-only store"] = reopen(t, dir, log.Options{ReadOnly: true})
		}

		var wg sync.WaitGroup
		var done atomic.Bool
		repeat := func(what string, do func() error) {
			wg.Go(func() {
				for !done.Load() {
					if err := do(); err != nil {
						t.Errorf("%s, with KeyIndex %v: %v", what, indexed, err)
						return
					}
					runtime.Gosched()
				}
			})
		}
		repeat("Compact", func() error { return p.Compact(t.Context()) })
		for name, view := range views {
			repeat("Records of "+name, func() error {
				recs, err := drain(view.Records(log.Oldest))
				for i, r := range recs {
					if !recordtest.Equal(r, at(r.Offset)) || i > 0 && r.Offset <= recs[i-1].Offset {
						return fmt.Errorf("record %d is %+v", i, r)
					}
				}
				return err
			})
			newest := int64(0)
			repeat("Latest of "+name, func() error {
				r, err := view.Latest([]byte("0"))
				if err == nil && (r.Offset < newest || !recordtest.Equal(r, at(r.Offset))) {
					return fmt.Errorf("%+v after offset %d", r, newest)
				}
				newest = r.Offset
				return err
			})
		}
		func() {
			defer wg.Wait()
			defer done.Store(true)
			for i := int64(keys); i < total; i++ {
				all = append(all, appendAll(t, p, at(i))...)
				if i%300 == 0 {
					check(t, p.Compact(t.Context()))
				}
			}
		}()
		check(t, p.Compact(t.Context()))
		wantLog(t, p, compactModel(all))
	}
}

func TestCompactionUnderAReadOnlyStore(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir, rng := t.TempDir(), seeded.Rand(t)
		_, p := compactCreate(t, dir, log.Options{}, log.Config{SegmentBytes: 3000})
		all := compactFill(t, p, rng, 30, 20)
		_, beside := reopen(t, dir, log.Options{ReadOnly: true})
		wantErr(t, beside.Compact(t.Context()), log.ErrReadOnly)
		for range 3 {
			all = append(all, compactFill(t, p, rng, 20, 20)...)
			check(t, p.Compact(t.Context()))
			time.Sleep(time.Minute)
			// It may still have replaced segments open, so it can see more than is left.
			got := must(drain(beside.Records(log.Oldest)))
			for _, r := range got {
				wantRecords(t, []log.Record{r}, all[r.Offset:][:1])
			}
			wantRecords(t, compactModel(got), compactModel(all))
		}
	})
}

// compactWithOlderStates opens a compacted log with each state that it has had,
// and with none, and wants every record to be in its files afterwards.
func compactWithOlderStates(t *testing.T, then func(t *testing.T, p *log.Partition, want []log.Record)) {
	dir, rng := t.TempDir(), seeded.Rand(t)
	s, p := compactCreate(t, dir, log.Options{}, log.Config{SegmentBytes: 3000})
	states := [][]byte{nil, readTree(t, dir)[stateFile]}
	var all []log.Record
	for range 3 {
		all = append(all, compactFill(t, p, rng, 30, 20)...)
		check(t, s.Close())
		states = append(states, readTree(t, dir)[stateFile])
		s, p = reopen(t, dir, log.Options{})
		check(t, p.Compact(t.Context()))
	}
	check(t, s.Close())
	for i, state := range append(states, states[1]) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			files := readTree(t, dir).with(stateFile, state)
			if i == len(states) { // as a kill during compaction leaves it
				maps.DeleteFunc(files, func(name string, _ []byte) bool { return strings.HasSuffix(name, ".seal") })
			}
			copied := files.write(t)
			s, p := reopen(t, copied, log.Options{})
			if _, end := p.Bounds(); end != int64(len(all)) {
				t.Fatalf("the end is %d, want %d", end, len(all))
			}
			then(t, p, compactModel(all))
			check(t, s.Close())
			decoded := recordsInFiles(t, copied)
			if !slices.EqualFunc(decoded, compactModel(all), func(a, b log.Record) bool { return a.Offset == b.Offset }) {
				t.Fatalf("the files hold %d records, want %d", len(decoded), len(compactModel(all)))
			}
		})
	}
}

func TestCompactionThenAnOlderStateDeletesNothing(t *testing.T) {
	t.Parallel()
	compactWithOlderStates(t, func(t *testing.T, p *log.Partition, _ []log.Record) { readAround(t, p) })
}

func TestCompactionOfKafkasLogs(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"compacted", "compacted-transactional"} {
		t.Run(name, func(t *testing.T) {
			c := fixtureLoad(t, name)
			// The clock starts in 2000, before any of the tombstones is due.
			synctest.Test(t, func(t *testing.T) {
				dir := c.copy(t)
				s := fixtureOpen(t, dir, false)
				check(t, errOf(s.EnsureTopic(c.Topic, log.Config{Compact: true})))
				check(t, c.partition(t, s).Compact(t.Context()))
				fixtureYields(t, "compacted", c.partition(t, s).Records(log.Oldest), compactModel(c.committed))
				check(t, s.Close())
				compactWantSound(t, dir)
				p := c.partition(t, fixtureOpen(t, dir, true))
				fixtureYields(t, "reopened", p.Records(log.Oldest), compactModel(c.committed))
				if start, end := p.Bounds(); start != c.LogStartOffset || end != c.LogEndOffset {
					t.Fatalf("the bounds are %d and %d, want %d and %d", start, end, c.LogStartOffset, c.LogEndOffset)
				}
			})
		})
	}
}

func TestCompactionThenAnOlderStateHidesNothing(t *testing.T) {
	t.Parallel()
	compactWithOlderStates(t, func(t *testing.T, p *log.Partition, want []log.Record) { wantLog(t, p, want) })
}

func TestCompactionBesideALiveReadOnlyStore(t *testing.T) {
	t.Parallel()
	compactBesideReaders(t, true)
}
