package log_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func wantOnce(t testing.TB, p *log.Partition, producer, sequence int64, count int, want int64) {
	t.Helper()
	recs := make([]log.Record, count)
	for i := range recs {
		recs[i] = keyedValue("k", "v")
	}
	if first, err := p.AppendOnce(producer, sequence, recs...); err != nil || first != want {
		t.Fatalf("sequence %d of producer %d went to %d, %v; want %d", sequence, producer, first, err, want)
	}
}

// wantExpected tries a wrong sequence of producer 7.
func wantExpected(t testing.TB, p *log.Partition, sequence, expected int64) {
	t.Helper()
	_, err := p.AppendOnce(7, sequence, keyedValue("k", "v"))
	if got, ok := errors.AsType[*log.SequenceError](err); !ok || got.Next != expected || !errors.Is(err, log.ErrConflict) {
		t.Fatalf("sequence %d gives %v, want %d to be expected", sequence, err, expected)
	}
}

func TestAppendOnceKeepsToTheSequence(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		_, p := create(t, t.TempDir(), log.Config{Sync: mode})
		wantExpected(t, p, 3, 0)
		for i := range int64(6) {
			wantOnce(t, p, 7, 2*i, 2, 3*i)
			wantOnce(t, p, 8, i, 1, 3*i+2)
		}
		wantOnce(t, p, 7, 2, 2, 3)
		for _, wrong := range []int64{0, 10, 11, 13} { // forgotten, of another length, inside an append, after a gap
			wantExpected(t, p, wrong, 12)
		}
		wantErr(t, errOf(p.AppendOnce(-1, 0, value("x"))), log.ErrInvalid)
		wantErr(t, errOf(p.AppendOnce(7, 12)), log.ErrInvalid)
		wantEnd(t, p, 18)
	}
}

func TestRacingRepeatsAreStoredOnce(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{})
	for sequence := range int64(20) {
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				if first, err := p.AppendOnce(1, sequence, value("x")); first != sequence || err != nil {
					t.Errorf("sequence %d went to %d, %v", sequence, first, err)
				}
			})
		}
		all.Wait()
	}
	wantEnd(t, p, 20)
}

func TestARepeatIsKnownAfterItsRecordsAreGone(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*log.Partition) error{
		"truncated": func(p *log.Partition) error { return p.TruncateBefore(log.Newest) },
		"compacted": func(p *log.Partition) error { return p.Compact(t.Context()) },
		"reset":     func(p *log.Partition) error { return p.Reset(100) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			_, p := create(t, dir, log.Config{Compact: true, Sync: log.SyncManual})
			appendMany(t, p, 2)
			wantOnce(t, p, 7, 0, 2, 2)
			wantOnce(t, p, 7, 2, 1, 4)
			appendMany(t, p, 1)
			check(t, remove(p))
			_, end := p.Bounds()
			_, p = reopen(t, readTree(t, dir).write(t), log.Options{}) // as a crash leaves it
			wantOnce(t, p, 7, 0, 2, 2)
			wantOnce(t, p, 7, 2, 1, 4)
			wantOnce(t, p, 7, 3, 1, end)
		})
	}
}

func TestACutTakesSequencesBack(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{})
	for i := range int64(10) {
		wantOnce(t, p, 7, 2*i, 2, 2*i)
	}
	check(t, p.TruncateAfter(14))
	wantExpected(t, p, 18, 15)
	wantOnce(t, p, 7, 12, 2, 12)
	wantOnce(t, p, 7, 15, 1, 15)
	check(t, p.TruncateAfter(1)) // further back than is remembered
	wantOnce(t, p, 7, 2, 2, 2)
	wantExpected(t, p, 1, 4)
}

func TestProducersAreFoundAgainWithoutTheirFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	wantOnce(t, p, 7, 0, 1, 0)
	check(t, s.Close())
	const name = "t-0/furrow.producers"
	older := must(os.ReadFile(filepath.Join(dir, name)))
	s, p = reopen(t, dir, log.Options{})
	wantOnce(t, p, 7, 1, 1, 1)
	check(t, s.Close())
	files := readTree(t, dir)
	for _, data := range [][]byte{nil, {}, older, flipped(files[name], 50)} {
		_, p = reopen(t, files.with(name, data).write(t), log.Options{})
		wantOnce(t, p, 7, 1, 1, 1)
		wantOnce(t, p, 7, 2, 1, 2)
	}
}

func TestTheFileOfProducersIsNeverAheadOfTheDisk(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		_, p := create(t, dir, log.Config{Sync: log.SyncManual})
		wantOnce(t, p, 7, 0, 1, 0)
		check(t, p.Sync())
		wantOnce(t, p, 8, 0, 1, 1)
		check(t, p.TruncateBefore(1))
		afterPowerCuts(t, disk, func(p *log.Partition, readOnly bool) {
			if !readOnly {
				wantOnce(t, p, 7, 0, 1, 0)
			}
		})
	})
}
