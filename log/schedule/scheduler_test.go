package schedule

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func TestARecordArrivesAsItWasGiven(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	direct, later := must(w.store.EnsureTopic("direct", log.Config{Partitions: 3})), must(w.store.EnsureTopic("later", log.Config{Partitions: 3}))
	for i, rec := range []log.Record{
		{Key: []byte("a"), Time: noon},
		{Key: []byte{}, Value: []byte{}, Time: log.NoTime},
		{Key: []byte("b"), Value: make([]byte, 2<<20), Time: time.UnixMilli(0)},
		{Key: []byte("c"), Time: noon, Headers: []log.Header{{Key: "nil"}, {Key: "", Value: []byte{}}, {Key: "é", Value: []byte("x")}}},
	} {
		e := Entry{ID: "é", At: noon.Add(1), Topic: "later", Record: rec}
		check(t, w.Add(e))
		for listed, err := range w.Pending() {
			if err != nil || !listed.At.Equal(e.At) || listed.ID != e.ID || listed.Topic != e.Topic || !listed.Record.Time.Equal(rec.Time) {
				t.Fatalf("record %d is listed as %v, %v", i, listed, err)
			}
		}
		w.drain(1)
		at := must(direct.Append(rec))[0]
		want, got := must(direct.Partitions()[at.Partition].Get(at.Offset)), must(later.Partitions()[at.Partition].Latest(rec.Key))
		got.Offset = want.Offset
		if !reflect.DeepEqual(got, want) {
			t.Errorf("record %d differs from one that is appended", i)
		}
	}
}

func TestBadEntriesAreRefusedWithTheirBatch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(w.store.EnsureTopic("strict", log.Config{Compact: true, MaxAppendBytes: 1000}))
	recurring := func(text string) Entry { return Entry{Cron: text, Topic: "out"} }
	for _, c := range []struct {
		entry Entry
		want  error
		says  string
	}{
		{Entry{}, log.ErrInvalid, "no Topic"},
		{Entry{Topic: "out"}, log.ErrInvalid, "neither At nor Cron"},
		{Entry{Topic: "missing", At: noon}, log.ErrNotFound, "missing"},
		{Entry{Topic: topicName, At: noon}, log.ErrInvalid, "schedule's own"},
		{Entry{Topic: "out", At: noon.AddDate(500, 0, 0)}, log.ErrInvalid, "1970 to 2261"},
		{Entry{Topic: "out", At: time.Unix(-1, 0)}, log.ErrInvalid, "1970 to 2261"},
		{Entry{Topic: "out", At: time.Unix(math.MaxInt64, 0)}, log.ErrInvalid, "1970 to 2261"},
		{Entry{Topic: "out", At: noon, Missed: 3}, log.ErrInvalid, "no policy"},
		{entry(strings.Repeat("x", 1025), 0, ""), log.ErrTooLarge, "1025 bytes"},
		{entry(string(checkpointKey), 0, ""), log.ErrInvalid, "UTF-8"},
		{Entry{Topic: "strict", At: noon}, log.ErrInvalid, "key"},
		{Entry{Topic: "strict", At: noon, Record: log.Record{Key: make([]byte, 1000)}}, log.ErrTooLarge, "strict"},
		{Entry{Topic: "out", At: noon, Record: log.Record{Headers: []log.Header{{Key: "\xff"}}}}, log.ErrInvalid, "UTF-8"},
		{Entry{Topic: "out", At: noon, Record: log.Record{Time: time.Unix(-5, 0)}}, log.ErrInvalid, "1970"},
		{recurring(" "), log.ErrInvalid, "empty"},
		{recurring("* * *"), log.ErrInvalid, "fields"},
		{recurring("61 * * * *"), log.ErrInvalid, "61"},
		{recurring("*/0 * * * *"), log.ErrInvalid, "step"},
		{recurring(", * * * * *"), log.ErrInvalid, "empty"},
		{recurring("0 0 30 2 *"), log.ErrInvalid, "never due"},
		{recurring("TZ=Europe/Berlin 0 0 30 2 *"), log.ErrInvalid, "never due"},
		{recurring("TZ=UTC"), log.ErrInvalid, "empty"},
		{recurring("TZ=UTC TZ=UTC"), log.ErrInvalid, "one time zone"},
		{recurring("CRON_TZ= @daily"), log.ErrInvalid, "no name"},
		{recurring("CRON_TZ=Mars/Olympus @daily"), log.ErrInvalid, "Mars/Olympus"},
		{recurring("@reboot"), log.ErrInvalid, "@reboot"},
		{recurring("@every 0s"), log.ErrInvalid, "interval"},
		{recurring("@every day"), log.ErrInvalid, "duration"},
		{recurring("@every 2500000h"), log.ErrInvalid, "never due"},
		{recurring(strings.Repeat("1,", 600) + "1 * * * *"), log.ErrTooLarge, "1024"},
	} {
		err := w.Add(entry("good", 0, "good"), c.entry)
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) || !strings.Contains(err.Error(), "entry 1") {
			t.Errorf("got %v, want %v with %q", err, c.want, c.says)
		}
	}
	same(t, "pending", pendingIn(w.Scheduler))
}

func TestZeroValues(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, err := Open(nil, Options{})
	var zero Scheduler
	for _, err := range []error{err, zero.Add(), zero.Cancel("a"), zero.Run(t.Context()), w.AddTx(nil), w.Cancel("")} {
		wantErr(t, err, log.ErrInvalid)
	}
	check(t, w.Add())
	wantErr(t, w.Cancel("unknown"), log.ErrNotFound)
	same(t, "pending", pendingIn(w.Scheduler))
	_, err = w.store.Topic(topicName)
	wantErr(t, err, log.ErrNotFound)

	must(w.store.EnsureTopic(topicName, log.Config{}))
	_, err = Open(w.store, Options{})
	wantErr(t, err, log.ErrInvalid)
	wantErr(t, w.Run(t.Context()), log.ErrInvalid)
}

func TestAddTxStandsAndFallsWithItsTransaction(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	out := must(w.store.Topic("out")).Partitions()[0]
	add := func(next int64, e Entry) error {
		return w.store.Update(func(tx *log.Tx) error {
			_ = w.AddTx(tx, e)
			return tx.AppendAt(out, next, log.Record{Value: []byte("order")})
		})
	}
	wantErr(t, add(7, entry("a", 0, "lost")), log.ErrConflict)
	wantErr(t, add(0, Entry{}), log.ErrInvalid)
	check(t, add(0, entry("b", 0, "reminder")))
	other := newWorld(t)
	wantErr(t, other.store.Update(func(tx *log.Tx) error { return w.AddTx(tx, entry("c", 0, "astray")) }), log.ErrInvalid)
	w.drain(0)
	same(t, "arrived", w.arrived("out"), "order", "reminder")
	wantErr(t, w.Cancel("b"), log.ErrNotFound)
}

func TestALowMaxUpdateBytesLimitsOnlyAdd(t *testing.T) {
	t.Parallel()
	w := worldIn(t, t.TempDir(), log.Options{MaxUpdateBytes: 1000})
	wantErr(t, w.Add(entry("", 0, padded("large", 1000))), log.ErrTooLarge)
	var want []string
	for i := range 50 {
		want = append(want, fmt.Sprint(i))
		check(t, w.Add(entry(want[i], 0, padded(want[i], 400))))
	}
	w.drain(0)
	same(t, "arrived", w.arrived("out"), want...)
}

func TestAReadOnlyStoreListsAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	store := must(log.Open(w.dir, log.Options{ReadOnly: true}))
	defer store.Close()
	reader := w.another(store)
	same(t, "pending", pendingIn(reader))
	check(t, w.Add(entry("b", 2, "b"), entry("a", 1, "a")))
	same(t, "pending", pendingIn(reader), "a", "b")
	check(t, w.Cancel("a"), w.Add(entry("", 3, "c")))
	same(t, "pending", pendingIn(reader), "b", "c")
	for _, err := range []error{reader.Add(entry("", 0, "")), reader.Cancel("b"), reader.Run(t.Context())} {
		wantErr(t, err, log.ErrReadOnly)
	}
}

func TestABackupHasTheSchedule(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t), t.TempDir()
	check(t, w.Add(entry("a", 1, "a"), entry("", 2, "b")))
	w.drain(1)
	must(w.store.Backup(t.Context(), dir, log.BackupOptions{}))
	restored := worldIn(t, dir, log.Options{})
	restored.drain(2)
	same(t, "arrived", restored.arrived("out"), "a", "b")
}

func TestPendingFollowsEntriesThatAreCopiedForward(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var want, got []string
	for i := range 300 {
		want = append(want, fmt.Sprint(i))
		check(t, w.Add(entry(want[i][:i%2*len(want[i])], year, padded(want[i], 1000))))
	}
	own := must(w.partition())
	_, end := own.Bounds()
	for e, err := range w.Pending() {
		got = append(got, name(must(e, err).Record))
		if len(got) == 1 {
			check(t, w.Add(entry("", 0, padded("garbage", 1<<20))))
			w.drain(0)
			eventually(t, "the originals are gone", func() bool { start, _ := own.Bounds(); return start >= end })
		}
	}
	same(t, "pending", got, want...)
}

func TestARestartReadsLittleHoweverMuchIsPending(t *testing.T) {
	t.Parallel()
	const count, tail = 40_000, 2000
	w := worldOn(t, simfs.New(simfs.Traits{Plain: true}, 1), log.Options{})
	w.maxTail = tail
	for i := 0; i < count; i += 500 {
		entries := make([]Entry, 500)
		for j := range entries {
			entries[j] = entry("", time.Duration(1+(i+j)*7919%count), "x")
		}
		check(t, w.Add(entries...))
	}
	w.restart()
	p := must(w.partition())
	_, end := p.Bounds()
	x := must(loadIndex(p, 0, end))
	due, inMemory := must(x.nextDue()), 0
	for _, r := range x.runs {
		inMemory += len(r.head)
	}
	if due != noon.UnixNano()+1 || end-x.read > 2*tail || inMemory > count/tail*blockRefs {
		t.Errorf("next due at %d, with %d offsets to read and %d refs in memory", due, end-x.read, inMemory)
	}
	w.drain(count)
	if got := len(w.records("out")); got != count {
		t.Errorf("%d have arrived, want %d", got, count)
	}
}

func TestDeliveredEntriesStayDeliveredWhenMuchWasAddedMeanwhile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.maxTail = 1 << 20
	var want []string
	for i := range 200 {
		want = append(want, fmt.Sprint(i))
		check(t, w.Add(entry("", time.Duration(i%2*1000+i), padded(want[i], 2000))))
	}
	w.minGarbage = 1 << 30
	w.drain(500)
	w.restart() // with a tail that fills many times before the progress is reached
	w.drain(500)
	w.restart()
	w.drain(year)
	same(t, "arrived", sorted(w.arrived("out")), sorted(want)...)
}

func TestForeignRecordsAreReported(t *testing.T) {
	t.Parallel()
	for _, value := range []string{"hello", "e", "p", "c", "c\x00\x02"} {
		w := newWorld(t)
		must(must(w.ensurePartition()).Append(log.Record{Value: []byte(value)}))
		wantErr(t, w.Run(t.Context()), log.ErrFormat)
	}
}

func TestLargeBatchesLeaveOutWhatWasSuperseded(t *testing.T) {
	t.Parallel()
	rng, m := seeded.Rand(t), model{pending: map[string]Entry{}}
	w := worldOn(t, simfs.New(simfs.Traits{Plain: true}, 1), log.Options{})
	w.maxTail = 500
	for round := range 12 {
		var entries []Entry
		for i := range 1000 {
			e := entry(fmt.Sprint(rng.IntN(5000)), time.Duration(round+1+rng.IntN(4)), fmt.Sprintf("%02d%04d", round, i))
			m.remove(e.ID)
			m.pending[name(e.Record)], entries = e, append(entries, e)
		}
		check(t, w.Add(entries...))
		for range 50 {
			id := fmt.Sprint(rng.IntN(5000))
			if m.remove(id) {
				check(t, w.Cancel(id))
			}
		}
		same(t, "pending", pendingIn(w.Scheduler), m.inOrder()...)
		m.clock = time.Duration(round)
		m.deliver()
		w.drain(m.clock)
		same(t, "arrived", w.arrived("out"), m.arrived...)
	}
	if w.runner.index.repeats == nil {
		t.Error("no batch was large")
	}
}

func TestTheCheckpointIsFoundWhileTheStartMoves(t *testing.T) {
	t.Parallel()
	disk := simfs.New(simfs.Traits{Plain: true}, 1)
	w := worldOn(t, disk, log.Options{})
	for range 60 {
		check(t, w.Add(entry("", 1, padded("x", 1000))))
	}
	p := must(w.partition())
	_, end := p.Bounds()
	want, _, err := readCheckpoint(p, end)
	check(t, err)
	start := want.runs[len(want.runs)-1].from
	var moved atomic.Bool
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Read && strings.HasSuffix(call.Path, ".log") && !moved.Swap(true) {
			return p.TruncateBefore(start)
		}
		return nil
	})
	got, _, err := readCheckpoint(p, end)
	if err != nil || !moved.Load() || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}
