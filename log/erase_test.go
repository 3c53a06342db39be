package log_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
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
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/logtest"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// eventOf returns a record whose key, value and header all name a person.
func eventOf(person string) log.Record {
	return log.Record{
		Key: []byte(person), Value: []byte("the address of " + person), Time: time.UnixMilli(1_700_000_000_000),
		Headers: []log.Header{{Key: "by", Value: []byte(person)}},
	}
}

var people = []string{"ada-lovelace", "grace-hopper", "alan-turing", "edsger-dijkstra"}

// appendEvents appends batches of one to six events of anybody.
func appendEvents(t *testing.T, p *log.Partition, rng *rand.Rand, batches int) (all []log.Record) {
	t.Helper()
	for range batches {
		recs := make([]log.Record, 1+rng.IntN(2)*rng.IntN(6))
		for i := range recs {
			recs[i] = eventOf(people[rng.IntN(len(people))])
			recs[i].Time = recs[i].Time.Add(time.Duration(rng.IntN(1000)) * time.Millisecond)
		}
		all = append(all, appendAll(t, p, recs...)...)
	}
	return all
}

func withoutPeople(recs []log.Record, gone ...string) []log.Record {
	return slices.DeleteFunc(slices.Clone(recs), func(r log.Record) bool { return slices.Contains(gone, string(r.Key)) })
}

// tracesOf returns the files that hold a person's name or its hash, as they are or inside
// a batch at any position.
func tracesOf(files tree, person string) (names []string) {
	hash := binary.BigEndian.AppendUint64(nil, keyindex.Hash([]byte(person)))
	for name, data := range files {
		if bytes.Contains(data, []byte(person)) || bytes.Contains(data, hash) || inAnyBatch(data, person) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func inAnyBatch(data []byte, person string) bool {
	var d batch.Decoder
	for ; len(data) >= batch.HeaderSize; data = data[1:] {
		b := batch.Batch(data)
		if !b.Plausible() || b.Size() > int64(len(b)) || b[:b.Size()].Check() != nil {
			continue
		}
		var r batch.Record
		for err := d.Reset(b[:b.Size()]); err == nil && d.More(); {
			err = d.Next(&r)
			if strings.Contains(fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers), person) {
				return true
			}
		}
	}
	return false
}

func wantNoTrace(t *testing.T, dir string, gone ...string) {
	t.Helper()
	files := readTree(t, dir)
	for _, person := range gone {
		if names := tracesOf(files, person); len(names) > 0 {
			t.Fatalf("%s is still in %v", person, names)
		}
	}
}

func wantTraceIn(t *testing.T, dir, person, part string) {
	t.Helper()
	if names := tracesOf(readTree(t, dir), person); !strings.Contains(strings.Join(names, " "), part) {
		t.Fatalf("%s is in %v, and not in a file like %q, so the test shows nothing", person, names, part)
	}
}

func erase(t *testing.T, p *log.Partition, want int, gone ...string) {
	t.Helper()
	var keys [][]byte
	for _, person := range gone {
		keys = append(keys, []byte(person))
	}
	removed, err := p.Erase(t.Context(), keys...)
	check(t, err)
	if removed != int64(want) {
		t.Fatalf("Erase removed %d records, want %d", removed, want)
	}
}

func TestEraseLeavesNoTraceAndAllElse(t *testing.T) {
	for _, codec := range allCodecs {
		for _, indexed := range []bool{false, true} {
			t.Run(fmt.Sprint(codec, indexed), func(t *testing.T) {
				t.Parallel()
				dir, rng := t.TempDir(), seeded.Rand(t)
				cfg := log.Config{Compression: codec, KeyIndex: indexed, SegmentBytes: 4000, IndexInterval: 200, Sync: log.SyncManual}
				s, p := create(t, dir, cfg)
				all := appendEvents(t, p, rng, 60)
				all = append(all, appendAll(t, p, log.Record{Time: log.NoTime}, log.Record{Key: []byte{}, Time: log.NoTime})...)
				all = append(all, appendAll(t, p, eventOf(people[0]))...)
				must(p.Latest([]byte(people[0])))
				check(t, s.Close())
				if indexed {
					wantTraceIn(t, dir, people[0], ".keys")
				}

				s, p = reopen(t, dir, log.Options{})
				all = append(all, appendAll(t, p, eventOf(people[1]))...)
				want := withoutPeople(all, people[:2]...)
				erase(t, p, len(all)-len(want), people[:2]...)
				wantNoTrace(t, dir, people[:2]...)
				wantTraceIn(t, dir, people[2], ".log")
				for range 2 {
					wantLog(t, p, want)
					wantLookups(t, p, want)
					wantErr(t, errOf(p.Get(int64(len(all)-1))), log.ErrNotFound)
					wantErr(t, errOf(p.Latest([]byte(people[0]))), log.ErrNotFound)
					theirs := slices.DeleteFunc(slices.Clone(want), func(r log.Record) bool { return string(r.Key) != people[2] })
					wantRecords(t, []log.Record{must(p.Latest([]byte(people[2])))}, theirs[len(theirs)-1:])
					if start, end := p.Bounds(); start != 0 || end != int64(len(all)) {
						t.Fatalf("the bounds are %d and %d, want 0 and %d", start, end, len(all))
					}
					erase(t, p, 0, people[:2]...)
					check(t, s.Close())
					wantNoTrace(t, dir, people[:2]...)
					compactWantSound(t, dir)
					s, p = reopen(t, dir, log.Options{})
				}
			})
		}
	}
}

func TestEraseClearsTheJournal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, p := create(t, dir, log.Config{Sync: log.SyncAlways})
	all := appendEvents(t, p, seeded.Rand(t), 10)
	all = append(all, appendAll(t, p, eventOf(people[0]))...)
	wantTraceIn(t, dir, people[0], "furrow.journal")
	want := withoutPeople(all, people[0])
	erase(t, p, len(all)-len(want), people[0])
	wantNoTrace(t, dir, people[0])

	// The journal is in use again, and keeps what a truncation takes from the log.
	want = append(want, appendAll(t, p, eventOf(people[1]))...)
	appendAll(t, p, eventOf("barbara-liskov"))
	check(t, p.TruncateAfter(want[len(want)-1].Offset))
	wantTraceIn(t, dir, "barbara-liskov", "furrow.journal")
	erase(t, p, 0, "barbara-liskov")
	wantNoTrace(t, dir, "barbara-liskov")
	wantLog(t, p, want)
}

func TestEraseTakesOnlyKeys(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	want := appendAll(t, p, log.Record{Time: log.NoTime}, eventOf(people[0]))
	appendAll(t, p, eventOf(""))
	wantErr(t, errOf(p.Erase(t.Context(), []byte(people[0]), nil)), log.ErrInvalid)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantErr(t, errOf(p.Erase(ended, []byte(people[0]))), context.Canceled)
	_, readOnly := reopen(t, dir, log.Options{ReadOnly: true})
	wantErr(t, errOf(readOnly.Erase(t.Context(), []byte(people[0]))), log.ErrReadOnly)
	erase(t, p, 0)
	erase(t, p, 1, "")
	wantLog(t, p, want)
	check(t, s.Close())
	wantErr(t, errOf(p.Erase(t.Context(), []byte(people[0]))), log.ErrClosed)
}

func TestEraseReachesWhatIsNoPartOfTheLog(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		t.Run(fmt.Sprint(indexed), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s, p := create(t, dir, log.Config{KeyIndex: indexed, Compression: log.Zstd})
			want := appendAll(t, p, eventOf(people[0]), eventOf(people[1]), eventOf(people[2]))[2:]
			check(t, errors.Join(p.TruncateBefore(2), s.Close()))
			_, p = reopen(t, dir, log.Options{})
			copied := must(os.ReadFile(partitionFiles(t, dir, ".log")[0]))
			for _, suffix := range []string{".log.1.cut", ".log.cleaned", ".log.staged", ".log.0.lost"} {
				check(t, os.WriteFile(filepath.Join(dir, "t-0", segment.Name(7, suffix)), copied, 0o666))
			}
			erase(t, p, 0, people[0])
			if got := tracesOf(readTree(t, dir), people[0]); len(got) != 1 || !strings.HasSuffix(got[0], ".lost") {
				t.Fatalf("the key is in %v, want only the .lost file", got)
			}
			wantLog(t, p, want)
		})
	}
}

func TestEraseRemovesAnIndexThatIsNoLongerWanted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{KeyIndex: true})
	appendAll(t, p, eventOf(people[0]))
	must(p.Latest([]byte(people[0])))
	check(t, s.Close())
	index := partitionFiles(t, dir, ".keys")[0]
	stale := must(os.ReadFile(index))
	s, _ = create(t, dir, log.Config{})
	check(t, errors.Join(s.Close(), os.WriteFile(index, stale, 0o666)))
	_, p = reopen(t, dir, log.Options{})
	erase(t, p, 1, people[0])
	wantNoTrace(t, dir, people[0])
}

// foreignBatch returns a batch of a transaction of another store's.
func foreignBatch(offset, producer int64, recs ...log.Record) []byte {
	b := must(batch.Encoding{LeaderEpoch: int32(offset)}.Append(nil, offset, 0, recs...))
	batch.Batch(b).SetProducer(batch.Producer{ID: producer, Transactional: true})
	return b
}

func TestEraseLeavesTransactionsAsTheyWere(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		t.Run(fmt.Sprint(indexed), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s, p := create(t, dir, log.Config{KeyIndex: indexed, SegmentBytes: 400})
			gone := eventOf(people[0])
			check(t, s.Update(func(tx *log.Tx) error {
				return errors.Join(tx.Append(p, gone), tx.Append(p, gone, value("committed")))
			}))
			begin := func(producer int64, recs ...log.Record) {
				next := must(p.AppendBatches(new(bytes.Buffer)))
				must(p.AppendBatches(bytes.NewReader(foreignBatch(next, producer, recs...))))
			}
			begin(1, gone, value("aborted"))
			check(t, p.AbortTransaction(1))
			begin(2, gone)
			check(t, p.AbortTransaction(2))
			begin(3, gone, value("open"))
			appendAll(t, p, gone, value("behind"))

			const commitMarkersKey, abortMarkersKey = "\x00\x00\x00\x01", "\x00\x00\x00\x00"
			erase(t, p, 6, people[0], commitMarkersKey, abortMarkersKey)
			wantNoTrace(t, dir, people[0])
			for _, readOnly := range []bool{true, false} {
				wantValues(t, p, "committed")
				check(t, s.Close())
				s, p = reopen(t, dir, log.Options{ReadOnly: readOnly})
			}
			wantValues(t, p, "committed")
			check(t, p.AbortTransaction(3))
			wantValues(t, p, "committed", "behind")
			compactWantSound(t, dir)
		})
	}
}

func TestEraseKeepsSequencesAndVersionChecks(t *testing.T) {
	t.Parallel()
	dir, ada, grace := t.TempDir(), []byte(people[0]), []byte(people[1])
	s, p := create(t, dir, log.Config{KeyIndex: true})
	version := appendAll(t, p, eventOf(people[1]))[0].Offset
	first := must(p.AppendOnce(7, 0, eventOf(people[0]), eventOf(people[0])))
	erase(t, p, 2, people[0])
	for _, lose := range []string{"furrow.producers", "furrow.state", ""} {
		if again := must(p.AppendOnce(7, 0, eventOf(people[0]), eventOf(people[0]))); again != first {
			t.Fatalf("the repeat of the append at %d went to %d", first, again)
		}
		check(t, s.Close())
		wantNoTrace(t, dir, people[0])
		if lose != "" {
			check(t, os.Remove(filepath.Join(dir, "t-0", lose)))
		}
		s, p = reopen(t, dir, log.Options{})
	}
	must(p.AppendOnce(7, 2, value("next")))
	wantErr(t, errOf(p.AppendIfLatest(ada, first+1, eventOf(people[0]))), log.ErrConflict)
	must(p.AppendIfLatest(ada, log.NoRecord, eventOf(people[0])))
	must(p.AppendIfLatest(grace, version, eventOf(people[1])))
}

func TestEraseWithAnIndexTouchesOnlyTheSegmentsConcerned(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var mu sync.Mutex
	read, rewritten := map[string]bool{}, map[string]bool{}
	spyOn(t, dir, func(c fileCall) error {
		mu.Lock()
		defer mu.Unlock()
		if name, ok := strings.CutSuffix(c.path, ".cleaned"); ok {
			rewritten[name] = true
		} else if c.bytes > 0 && c.mode == vfs.Read && strings.HasSuffix(c.path, ".log") {
			read[c.path] = true
		}
		return nil
	})
	s, p := create(t, dir, log.Config{KeyIndex: true, SegmentBytes: 20_000, Sync: log.SyncManual})
	for i := range 400 {
		recs := make([]log.Record, 100)
		for j := range recs {
			recs[j] = keyedValue(fmt.Sprint("key-", j), "value")
		}
		if i == 50 || i == 250 {
			recs[0] = eventOf(people[0])
		}
		appendAll(t, p, recs...)
	}
	must(p.Latest([]byte(people[0])))
	check(t, s.Close())
	_, p = reopen(t, dir, log.Options{})
	segments := len(partitionFiles(t, dir, ".log"))
	mu.Lock()
	clear(read)
	mu.Unlock()
	erase(t, p, 2, people[0])
	latest := must(p.Latest([]byte("key-1")))
	mu.Lock()
	if len(rewritten) != 2 || len(read) > 3 || segments < 30 || len(partitionFiles(t, dir, ".log")) != segments {
		t.Errorf("of %d segments, Erase and a lookup have rewritten %v and read %v", segments, rewritten, read)
	}
	mu.Unlock()
	if n := len(must(drain(p.History([]byte("key-1"))))); n != 400 || latest.Offset != 39_901 {
		t.Fatalf("another key has %d records, the last at %d", n, latest.Offset)
	}
	wantNoTrace(t, dir, people[0])
}

func TestEraseWorksInAFullStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := openStore(t, dir, log.Options{MaxBytes: 2 << 20})
	p := backupPartition(s, "t", log.Config{KeyIndex: true, Sync: log.SyncManual})
	var all []log.Record
	for recs := []log.Record{eventOf(people[0]), {Key: []byte("k"), Value: make([]byte, 2000), Time: time.UnixMilli(1)}}; ; {
		first, err := p.Append(recs...)
		if errors.Is(err, log.ErrFull) {
			break
		}
		check(t, err)
		recs[1].Offset = first + 1
		all = append(all, recs[1])
	}
	erase(t, p, len(all), people[0])
	wantNoTrace(t, dir, people[0])
	wantLog(t, p, all)
}

func TestEraseOnAFullDiskLosesNothingAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	disk := logtest.NewDisk()
	defer disk.Close()
	p := backupPartition(must(disk.Open(log.Options{Logger: quiet})), "t", log.Config{SegmentBytes: 64 << 10})
	all := appendAll(t, p, eventOf(people[0]), eventOf(people[1]))
	undo := disk.Fill()
	wantErr(t, errOf(p.Erase(t.Context(), []byte(people[0]))), log.ErrFull)
	wantLog(t, p, all)
	undo()
	erase(t, p, 1, people[0])
	wantLog(t, p, all[1:])
}

func TestEraseDropsAnIndexThatItCannotRewrite(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{KeyIndex: true})
	all := appendAll(t, p, eventOf(people[0]), eventOf(people[1]))
	must(p.Latest([]byte(people[0])))
	check(t, s.Close())
	spyOn(t, dir, func(c fileCall) error {
		if strings.HasSuffix(c.path, ".keys") && c.mode == vfs.Create {
			return log.ErrFull
		}
		return nil
	})
	_, p = reopen(t, dir, log.Options{})
	erase(t, p, 1, people[0])
	wantNoTrace(t, dir, people[0])
	wantRecords(t, []log.Record{must(p.Latest([]byte(people[1])))}, all[1:])
}

func TestEraseFailsWhileAFailedPartitionNeedsTheJournal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var failing atomic.Bool
	spyOn(t, dir, func(c fileCall) error {
		if failing.Load() && c.op == "sync" && strings.Contains(c.path, "other-0") {
			return errors.New("a bad sector")
		}
		return nil
	})
	s, p := create(t, dir, log.Config{Sync: log.SyncAlways})
	other := backupPartition(s, "other", log.Config{Sync: log.SyncAlways})
	for range 3 {
		appendAll(t, p, eventOf(people[0]))
		appendAll(t, other, value("kept"))
	}
	failing.Store(true)
	for range 2 {
		wantErr(t, errOf(p.Erase(t.Context(), []byte(people[0]))), log.ErrFailed)
		wantTraceIn(t, dir, people[0], "furrow.journal")
	}
	wantErr(t, s.Close(), log.ErrFailed)
	failing.Store(false)
	s, p = reopen(t, dir, log.Options{})
	erase(t, p, 0, people[0])
	wantNoTrace(t, dir, people[0])
	wantValues(t, must(s.Topic("other")).Partitions()[0], "kept", "kept", "kept")
}

func TestTheNextBackupDropsWhatIsErased(t *testing.T) {
	t.Parallel()
	dir, copyDir, rng := t.TempDir(), t.TempDir(), seeded.Rand(t)
	s, p := create(t, dir, log.Config{SegmentBytes: 2000, KeyIndex: true})
	all := append(appendAll(t, p, eventOf(people[0])), appendEvents(t, p, rng, 40)...)
	check(t, p.TruncateBefore(1))
	backUp(t, s, copyDir)
	all = append(all[1:], appendAll(t, p, eventOf(people[0]))...)

	// The backup that is under way keeps its moment, and Erase waits for it.
	erased := make(chan error, 1)
	check(t, backUpWhile(t.Context(), s, copyDir, func() {
		impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if _, err := p.Erase(impatient, []byte(people[0])); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("during a backup, Erase returns %v", err)
		}
		go func() { erased <- errOf(p.Erase(t.Context(), []byte(people[0]))) }()
	}))
	check(t, <-erased)
	wantNoTrace(t, dir, people[0])
	wantTraceIn(t, copyDir, people[0], ".log")

	backUp(t, s, copyDir)
	wantNoTrace(t, copyDir, people[0])
	_, copied := reopen(t, copyDir, log.Options{})
	wantLog(t, copied, withoutPeople(all, people[0]))
}

func TestAnErasedTopicCanBeMirrored(t *testing.T) {
	t.Parallel()
	rng, cfg := seeded.Rand(t), log.Config{SegmentBytes: 2000, Compression: log.LZ4}
	s, source := create(t, t.TempDir(), cfg)
	earlyDir, lateDir := t.TempDir(), t.TempDir()
	_, early := create(t, earlyDir, cfg)
	_, late := create(t, lateDir, cfg)
	gone := eventOf(people[0])
	for _, endWith := range []func() error{
		func() error { return errOf(source.Append(gone)) },
		func() error { return errOf(source.Append(eventOf(people[1]), gone)) },
		func() error { return errOf(source.AppendOnce(7, 0, gone)) },
		func() error { return appendBoth(s, gone, source) },
	} {
		appendEvents(t, source, rng, 15)
		check(t, errors.Join(endWith(), resume(t, source, early)))
		must(source.Erase(t.Context(), gone.Key))
		check(t, errors.Join(resume(t, source, early), resume(t, source, late)))
		want := must(drain(source.Records(log.Oldest)))
		wantLog(t, late, want)
		wantNoTrace(t, lateDir, people[0])

		// A mirror that has the records needs its own Erase, and then goes on.
		wantTraceIn(t, earlyDir, people[0], ".log")
		must(early.Erase(t.Context(), gone.Key))
		check(t, resume(t, source, early))
		wantLog(t, early, want)
		wantNoTrace(t, earlyDir, people[0])
	}
	compactWantSound(t, lateDir)
}

func TestABusyReadOnlyStoreStopsShowingWhatIsErased(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, p := create(t, dir, log.Config{SegmentBytes: 1000})
	all := append(appendAll(t, p, eventOf(people[0])), appendEvents(t, p, seeded.Rand(t), 30)...)
	want := withoutPeople(all, people[0])
	read, erased := make(chan struct{}), make(chan struct{})
	go func() { // outside the bubble, since the writer may start a flusher that outlives it
		defer close(erased)
		<-read
		erase(t, p, len(all)-len(want), people[0])
	}()
	synctest.Test(t, func(t *testing.T) {
		_, reading := reopen(t, dir, log.Options{ReadOnly: true})
		wantLog(t, reading, all)
		close(read)
		<-erased
		for range 20 {
			time.Sleep(100 * time.Millisecond)
			wantRecords(t, withoutPeople(must(drain(reading.Records(log.Oldest))), people[0]), want)
		}
		wantLog(t, reading, want)
	})
}

func TestEraseBesideReadersAndWriters(t *testing.T) {
	for _, mode := range allModes {
		t.Run(fmt.Sprint(mode), func(t *testing.T) {
			t.Parallel()
			const rounds = 15
			dir := t.TempDir()
			s, p := create(t, dir, log.Config{Sync: mode, KeyIndex: mode != log.SyncManual, SegmentBytes: 3000})
			_, readOnly := reopen(t, dir, log.Options{ReadOnly: true})
			var wg sync.WaitGroup
			defer wg.Wait()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := make(chan error, 3)
			for _, from := range []*log.Partition{p, readOnly} {
				wg.Go(func() { done <- followCount(ctx, from, 10*rounds) })
			}
			wg.Go(func() { done <- appendCount(s, p, 10*rounds) })
			var gone []string
			for i := range rounds {
				gone = append(gone, fmt.Sprint("person-", i, "-of-many"))
				appendAll(t, p, eventOf(gone[i]))
				check(t, appendBoth(s, eventOf(gone[i]), p))
				erase(t, p, 2, gone[i])
			}
			check(t, errors.Join(<-done, <-done, <-done))
			wantNoTrace(t, dir, gone...)
		})
	}
}

// appendCount appends the numbers below n to the key "count", with version checks if it can.
func appendCount(s *log.Store, p *log.Partition, n int) error {
	indexed := must(s.Topic("t")).Config().KeyIndex
	for i, version := 0, log.NoRecord; i < n; i++ {
		rec := keyedValue("count", fmt.Sprint(i))
		var err error
		if indexed {
			version, err = p.AppendIfLatest(rec.Key, version, rec)
		} else {
			err = appendBoth(s, rec, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// followCount wants each of appendCount's numbers once, in order.
func followCount(ctx context.Context, p *log.Partition, n int) error {
	due := 0
	for rec, err := range p.NewReader(log.Oldest, log.ReadOptions{}).Follow(ctx) {
		switch {
		case err != nil:
			return err
		case string(rec.Key) != "count":
			continue
		case string(rec.Value) != fmt.Sprint(due):
			return fmt.Errorf("a reader got %s where %d was due", rec.Value, due)
		}
		due++
		if due == n {
			break
		}
	}
	return nil
}

func TestEraseBesideOtherRemovalsAndClose(t *testing.T) {
	t.Parallel()
	rng := seeded.Rand(t)
	for name, other := range map[string]func(*log.Store, *log.Partition) error{
		"TruncateBefore": func(_ *log.Store, p *log.Partition) error { return p.TruncateBefore(30) },
		"TruncateAfter":  func(_ *log.Store, p *log.Partition) error { return p.TruncateAfter(30) },
		"Reset":          func(_ *log.Store, p *log.Partition) error { return p.Reset(3) },
		"Compact":        func(_ *log.Store, p *log.Partition) error { return p.Compact(t.Context()) },
		"Close":          func(s *log.Store, _ *log.Partition) error { return s.Close() },
		"retention": func(s *log.Store, _ *log.Partition) error {
			return errOf(s.EnsureTopic("t", log.Config{RetainBytes: 3000}))
		},
	} {
		for _, indexed := range []bool{false, true} {
			dir, rewriting := t.TempDir(), make(chan struct{})
			begun := sync.OnceFunc(func() { close(rewriting) })
			spyOn(t, dir, func(c fileCall) error {
				if strings.HasSuffix(c.path, ".cleaned") {
					begun()
					runtime.Gosched()
				}
				return nil
			})
			s, p := create(t, dir, log.Config{SegmentBytes: 1000, KeyIndex: indexed, Compact: name == "Compact"})
			all := append(appendEvents(t, p, rng, 60), appendAll(t, p, eventOf(people[0]))...)
			done := make(chan error, 1)
			go func() {
				<-rewriting
				done <- other(s, p)
			}()
			_, err := p.Erase(t.Context(), []byte(people[0]))
			check(t, <-done)
			if name != "Close" || !errors.Is(err, log.ErrClosed) {
				check(t, errors.Join(err, s.Close()))
				wantNoTrace(t, dir, people[0])
			}
			compactWantSound(t, dir)
			_, p = reopen(t, dir, log.Options{ReadOnly: true})
			start, end := p.Bounds()
			got := withoutPeople(must(drain(p.Records(start))), people[0])
			want := slices.DeleteFunc(withoutPeople(all, people[0]), func(r log.Record) bool { return r.Offset < start || r.Offset >= end })
			if name == "Compact" {
				want = compactModel(want)
			}
			wantRecords(t, got, want)
		}
	}
}

func TestEraseInKafkasLogs(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"compacted", "compacted-transactional"} {
		t.Run(name, func(t *testing.T) {
			c := fixtureLoad(t, name)
			dir, key := c.copy(t), c.committed[len(c.committed)/2].Key
			s := fixtureOpen(t, dir, false)
			check(t, errors.Join(errOf(c.partition(t, s).Erase(t.Context(), key)), s.Close()))
			compactWantSound(t, dir)
			p := c.partition(t, fixtureOpen(t, dir, true))
			fixtureYields(t, "erased", p.Records(log.Oldest), withoutPeople(c.committed, string(key)))
		})
	}
}

func TestAReadOnlyStoreFindsKeysInAnIndexThatEraseHasRewritten(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{KeyIndex: true, SegmentBytes: 2000})
	all := append(appendEvents(t, p, seeded.Rand(t), 100), appendAll(t, p, eventOf(people[0]))...)
	must(p.Latest([]byte(people[0])))
	check(t, s.Close())
	_, p = reopen(t, dir, log.Options{})
	_, reading := reopen(t, dir, log.Options{ReadOnly: true, MaxOpenSegments: 1})
	for _, gone := range people[:3] {
		wantRecords(t, must(drain(reading.RecordsByKey([]byte(people[3]), log.Oldest))), withoutPeople(all, people[:3]...))
		must(p.Erase(t.Context(), []byte(gone)))
	}
	for _, from := range []*log.Partition{p, reading} {
		wantRecords(t, must(drain(from.RecordsByKey([]byte(people[3]), log.Oldest))), withoutPeople(all, people[:3]...))
		wantRecords(t, must(drain(from.RecordsByKey([]byte(people[0]), log.Oldest))), nil)
	}
}

func openOutrun(t *testing.T, dir string, repack log.Codec) (*log.Store, *log.Partition) {
	t.Helper()
	s := openStore(t, dir, log.Options{CompactionRate: 10_000})
	topic, err := s.EnsureTopic("t", log.Config{Sync: log.SyncManual, SegmentBytes: 260_000, RetainBytes: 600_000, Repack: repack})
	check(t, err)
	return s, topic.Partitions()[0]
}

// outrunRewrites keeps appending to a partition, in a store from openOutrun, so that retention
// takes each segment before a rewrite is through it. It goes on until stop is called.
func outrunRewrites(t *testing.T, p *log.Partition) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for rec := (log.Record{Key: []byte("ada"), Value: make([]byte, 50_000)}); ctx.Err() == nil; time.Sleep(time.Second) {
			if _, err := p.Append(rec); err != nil {
				t.Error(err)
				return
			}
		}
	})
	time.Sleep(15 * time.Second)
	return func() {
		cancel()
		writer.Wait()
	}
}

func TestEraseEndsThoughRetentionOutrunsIt(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		_, p := openOutrun(t, dir, log.Uncompressed)
		defer outrunRewrites(t, p)()
		_, end := p.Bounds()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		check(t, errOf(p.Erase(ctx, []byte("ada"))))
		for rec, err := range p.Records(log.Oldest) {
			if err == nil && rec.Offset < end {
				t.Fatalf("offset %d is still there", rec.Offset)
			}
		}
	})
}
