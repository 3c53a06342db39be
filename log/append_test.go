package log_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

func TestConcurrentAppendsGetTheOffsetsTheyAreTold(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		t.Run(mode.String(), func(t *testing.T) {
			const writers, each = 16, 150
			dir := t.TempDir()
			s, p := create(t, dir, log.Config{Sync: mode, SegmentBytes: 20_000})
			told := make([]string, 2*writers*each)
			var all sync.WaitGroup
			for w := range writers {
				all.Go(func() {
					for i := range each {
						a, b := fmt.Sprint(w, " ", i), fmt.Sprint(w, " ", i, strings.Repeat("!", i*w%9*(i%50/49*2000+1)))
						first, err := p.Append(value(a), value(b))
						if err != nil {
							t.Error(err)
							return
						}
						told[first], told[first+1] = a, b
						if got, err := p.Get(first); err != nil || string(got.Value) != a {
							t.Errorf("straight after its append, %d is %q, %v", first, got.Value, err)
						}
					}
				})
			}
			all.Wait()
			check(t, s.Close())
			_, p = reopen(t, dir, log.Options{})
			got, err := drain(p.Records(0))
			check(t, err)
			if len(got) != len(told) {
				t.Fatalf("got %d records, want %d", len(got), len(told))
			}
			for i, r := range got {
				if string(r.Value) != told[i] {
					t.Fatalf("offset %d holds %q, want %q", i, r.Value, told[i])
				}
			}
		})
	}
}

func TestAppendAtLetsOneWriterWinEachOffset(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		const end = 200
		_, p := create(t, t.TempDir(), log.Config{Sync: mode})
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				for next := int64(0); next < end; {
					err := p.AppendAt(next, value(fmt.Sprint(next)))
					if conflict, ok := errors.AsType[*log.ConflictError](err); ok && conflict.Expected == next && conflict.Next > next {
						next = conflict.Next
					} else if next++; err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		all.Wait()
		got, err := drain(p.Records(0))
		check(t, err)
		if len(got) != end {
			t.Fatalf("got %d records, want %d", len(got), end)
		}
		for _, r := range got {
			if string(r.Value) != fmt.Sprint(r.Offset) {
				t.Fatalf("offset %d holds %s", r.Offset, r.Value)
			}
		}
		check(t, p.AppendAt(end))
		wantErr(t, p.AppendAt(end+1), log.ErrConflict)
		wantErr(t, p.AppendAt(log.Newest, value("x")), log.ErrConflict)
	}
}

func TestAppendKeepsNoReferenceAndStampsTheTime(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		synctest.Test(t, func(t *testing.T) {
			_, p := create(t, t.TempDir(), log.Config{Sync: mode})
			for _, pause := range []time.Duration{0, 600 * time.Microsecond, 600 * time.Microsecond, time.Hour} {
				time.Sleep(pause)
				rec := log.Record{Offset: 99, Value: []byte("before")}
				first, err := p.Append(rec)
				check(t, err)
				copy(rec.Value, "after!")
				got, err := p.Get(first)
				check(t, err)
				if string(got.Value) != "before" || !got.Time.Equal(time.Now().Truncate(time.Millisecond)) {
					t.Fatalf("got %q at %v; it is now %v", got.Value, got.Time, time.Now())
				}
			}
		})
	}
}

func TestSegmentsRollAtTheirSizeAndAreNamedByOffset(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		const size = 1000
		rng, dir := seeded.Rand(t), t.TempDir()
		s, p := create(t, dir, log.Config{Sync: mode, SegmentBytes: size})
		want := fill(t, p, rng, 60)
		check(t, s.Close())

		next, room := int64(0), int64(0)
		for _, path := range partitionFiles(t, dir, segment.Log) {
			data, err := os.ReadFile(path)
			check(t, err)
			if filepath.Base(path) != fmt.Sprintf("%020d.log", next) {
				t.Fatalf("%s should start at %d", path, next)
			}
			if first := batch.Batch(data).Size(); first <= room || len(data) > size && first != int64(len(data)) {
				t.Fatalf("%s has %d bytes, starts with %d, and follows one with room for %d", path, len(data), first, room)
			}
			room = size - int64(len(data))
			for b := batch.Batch(data); len(b) > 0; b = b[b.Size():] {
				check(t, b[:b.Size()].Check())
				next = b.NextOffset()
			}
			for _, suffix := range []string{".index", ".timeindex", ".seal"} {
				check(t, errOf(os.Stat(strings.TrimSuffix(path, segment.Log)+suffix)))
			}
		}
		if next != int64(len(want)) {
			t.Fatalf("the files end at %d, want %d", next, len(want))
		}
	}
}

func TestRefusedAppendsStoreNothing(t *testing.T) {
	t.Parallel()
	good := log.Record{Key: []byte("k")}
	for _, mode := range allModes {
		_, p := create(t, t.TempDir(), log.Config{Sync: mode, Compact: true, MaxAppendBytes: 1 << 20})
		for name, c := range map[string]struct {
			rec  log.Record
			want error
		}{
			"no key":       {log.Record{}, log.ErrInvalid},
			"before 1970":  {log.Record{Key: good.Key, Time: time.UnixMilli(-1)}, log.ErrInvalid},
			"far future":   {log.Record{Key: good.Key, Time: time.Unix(1<<60, 0)}, log.ErrInvalid},
			"header key":   {log.Record{Key: good.Key, Headers: []log.Header{{Key: "\xff"}}}, log.ErrInvalid},
			"many headers": {log.Record{Key: good.Key, Headers: make([]log.Header, 1<<16+1)}, log.ErrTooLarge},
			"large":        {log.Record{Key: good.Key, Value: make([]byte, 1<<20)}, log.ErrTooLarge},
		} {
			first, err := p.Append(good, c.rec)
			if !errors.Is(err, c.want) || first >= 0 || !strings.Contains(err.Error(), "t-0") || !strings.Contains(err.Error(), "record 1") {
				t.Errorf("%s: got %d, %v; want %v", name, first, err, c.want)
			}
		}
		if next, err := p.Append(); next != 0 || err != nil {
			t.Fatalf("the next offset is %d, %v", next, err)
		}
	}
}

// isMapped reports whether the process has a file below dir mapped for writing.
func isMapped(t *testing.T, dir string) bool {
	maps, err := os.ReadFile("/proc/self/maps")
	check(t, err)
	for line := range strings.Lines(string(maps)) {
		if strings.Contains(line, dir) && strings.Contains(line, " rw-s ") {
			return true
		}
	}
	return false
}

func skipUnlessMappable(t *testing.T, dir string) {
	if runtime.GOOS != "linux" || vfs.Host.MapWindow(dir) == 0 || ^uint(0)>>32 == 0 {
		t.Skip("mapped writes are not used here")
	}
}

// The clock stands still under synctest, so the stream counts as busy however
// slow the machine is.
func TestOnlyABusyStreamOfSmallAppendsIsMapped(t *testing.T) {
	t.Parallel()
	skipUnlessMappable(t, t.TempDir())
	for name, c := range map[string]struct {
		mode   log.SyncMode
		size   int
		pause  time.Duration
		off    bool
		mapped bool
	}{
		"busy":     {mode: log.SyncPeriodic, size: 1000, mapped: true},
		"manual":   {mode: log.SyncManual, size: 1000, mapped: true},
		"slow":     {mode: log.SyncPeriodic, size: 1000, pause: 10 * time.Millisecond},
		"large":    {mode: log.SyncPeriodic, size: 40_000},
		"durable":  {mode: log.SyncAlways, size: 1000},
		"switched": {mode: log.SyncPeriodic, size: 1000, off: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			topic, err := openStore(t, dir, log.Options{NoMappedWrites: c.off}).EnsureTopic("t", log.Config{Sync: c.mode})
			check(t, err)
			for range 400 {
				check(t, errOf(topic.Append(log.Record{Value: make([]byte, c.size)})))
				time.Sleep(c.pause)
			}
			if isMapped(t, dir) != c.mapped {
				t.Errorf("%s: mapped is %t", name, !c.mapped)
			}
			time.Sleep(time.Minute)
			if isMapped(t, dir) {
				t.Errorf("%s: still mapped when idle", name)
			}
		})
	}
}

func TestMappedAndPlainAppendsMix(t *testing.T) {
	t.Parallel()
	rng, dir := seeded.Rand(t), t.TempDir()
	s, p := create(t, dir, log.Config{Sync: log.SyncPeriodic, SyncInterval: 5 * time.Millisecond, SegmentBytes: 3 << 20})
	sizes := make([]int, 60_000)
	for i := range sizes {
		sizes[i] = 8 + rng.IntN(200)
		if rng.IntN(500) == 0 {
			sizes[i] = 40_000
		}
		v := make([]byte, sizes[i])
		binary.BigEndian.PutUint64(v[len(v)-8:], uint64(i))
		check(t, errOf(p.Append(log.Record{Value: v})))
	}
	check(t, s.Close())
	_, p = reopen(t, dir, log.Options{ReadOnly: true})
	count := 0
	for r, err := range p.Records(0) {
		check(t, err)
		if len(r.Value) != sizes[count] || !bytes.HasSuffix(r.Value, binary.BigEndian.AppendUint64(nil, uint64(count))) {
			t.Fatalf("record %d is wrong", count)
		}
		count++
	}
	if count != len(sizes) {
		t.Fatalf("got %d records, want %d", count, len(sizes))
	}
}

func TestSmallAppendsDoNotAllocate(t *testing.T) {
	_, p := create(t, t.TempDir(), log.Config{Sync: log.SyncPeriodic})
	v := make([]byte, 100)
	if allocs := testing.AllocsPerRun(20_000, func() { _, _ = p.Append(log.Record{Value: v}) }); allocs > 0 {
		t.Fatalf("an append allocates %v times", allocs)
	}
	if _, end := p.Bounds(); end != 20_001 {
		t.Fatalf("the log ends at %d", end)
	}
}

func TestAnIdlePartitionLetsGoAndComesBack(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		synctest.Test(t, func(t *testing.T) {
			rng, dir := seeded.Rand(t), t.TempDir()
			_, p := create(t, dir, log.Config{Sync: mode, SegmentBytes: 10_000})
			var want []log.Record
			for range 5 {
				want = append(want, fill(t, p, rng, 10)...)
				time.Sleep(time.Minute)
				idle := readTree(t, dir)
				time.Sleep(time.Hour)
				wantTree(t, dir, idle)
			}
			wantLog(t, p, want)
			wantLookups(t, p, want)
		})
	}
}

func TestDurableAppendsDoNotAllocate(t *testing.T) {
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("only on Linux, and not in the short run, in which the race detector empties pools")
	}
	for _, noJournal := range []bool{false, true} {
		s := openStore(t, t.TempDir(), log.Options{NoJournal: noJournal})
		p := must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
		v := make([]byte, 100)
		if allocs := testing.AllocsPerRun(300, func() { _, _ = p.Append(log.Record{Value: v}) }); allocs > 0 {
			t.Errorf("with NoJournal %t, an append allocates %v times", noJournal, allocs)
		}
		wantEnd(t, p, 301)
	}
}
