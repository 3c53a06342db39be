package log_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func TestProgressTakesBoundedRoomBesideASlowCompaction(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, p := upkeepCreate(t, dir, log.Options{CompactionRate: 1, MaxBytes: 4 << 20}, log.Config{})
		must(p.Append(make([]log.Record, 1000)...))
		table := must(s.EnsureTopic("table", log.Config{Compact: true, SegmentBytes: 100_000}))
		for range 4 {
			must(table.Append(log.Record{Key: []byte("k"), Value: make([]byte, 90_000)}))
		}
		claim := must(must(s.Group("g")).Claim(p))[0]
		progress := log.Progress{Retries: make([]log.RetryState, 1000)}
		for attempt := range 600 { // 6 MB in all
			for i := range progress.Retries {
				progress.Retries[i] = log.RetryState{Offset: int64(i), Attempts: attempt, Due: time.UnixMilli(1 << 40)}
			}
			check(t, claim.Commit(progress))
			if size := capSum(disk, filepath.Join(dir, "__furrow_state-0")); size > 512<<10 {
				t.Fatalf("10 KB of progress takes %d bytes", size)
			}
		}
		check(t, s.Close())
		s, p = reopen(t, dir, log.Options{})
		if got := must(must(s.Group("g")).Progress(p)).Retries; len(got) != 1000 || got[999].Attempts != 599 {
			t.Fatalf("%d retries are left", len(got))
		}
	})
}

func TestAStoreOverItsCapOpensAndTakesSettings(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
		s, p := create(t, dir, log.Config{SegmentBytes: 10 * upkeepBatch})
		upkeepAppend(t, p, 1000)
		check(t, s.Close())
		s, p = reopen(t, dir, log.Options{MaxBytes: capBytes})
		wantErr(t, errOf(p.Append(upkeepRecord(0))), log.ErrFull)
		if got := s.Stats().Partitions[0].UpkeepError; !strings.Contains(got, "lower the retention") {
			t.Fatalf("UpkeepError is %q", got)
		}
		must(s.EnsureTopic("t", log.Config{RetainBytes: capBytes / 2}))
		upkeepPass(time.Second)
		if got := s.Stats().Partitions[0].UpkeepError; got != "" {
			t.Fatalf("UpkeepError is still %q", got)
		}
		upkeepAppend(t, p, 10)
	})
}

func TestStoredSettingsDeleteNothingUntilTheProgramHasHadItsSay(t *testing.T) {
	t.Parallel()
	tombstone := log.Record{Key: []byte("k")}
	for name, old := range map[string]log.Config{
		"RetainAge":           {RetainAge: time.Hour},
		"RetainUntilConsumed": {RetainUntilConsumed: true},
		"Compact":             {Compact: true, SegmentAge: time.Hour},
	} {
		for then, kept := range map[string]int{"EnsureTopic": 2, "nothing": 0} {
			t.Run(name+"/"+then, func(t *testing.T) {
				upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
					s, p := create(t, dir, old)
					must(p.Append(tombstone, tombstone))
					check(t, must(s.Group("g")).Reset(p, log.Newest))
					check(t, s.Close())
					upkeepPass(2 * time.Hour)
					s = openStore(t, dir, log.Options{})
					upkeepPass(20 * time.Second)
					p = must(s.Topic("t")).Partitions()[0]
					upkeepPass(4 * time.Second)
					if then == "EnsureTopic" {
						must(s.EnsureTopic("t", log.Config{}))
					}
					upkeepPass(48 * time.Hour)
					if got := len(must(drain(p.Records(log.Oldest)))); got != kept {
						t.Fatalf("%d records are left, want %d", got, kept)
					}
				})
			})
		}
	}
}

func TestAnAppendLetsTheStoredRetentionGoAhead(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
		s, p := create(t, dir, log.Config{RetainAge: time.Hour})
		upkeepAppend(t, p, 2)
		must(p.Append())
		check(t, p.TruncateAfter(0)) // which ends the segment
		check(t, s.Close())
		upkeepPass(2 * time.Hour)
		_, p = reopen(t, dir, log.Options{})
		upkeepAppend(t, p, 1)
		upkeepPass(time.Second)
		upkeepBounds(t, p, 1, 2)
	})
}

func TestACancelledCompactEndsNoSegment(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{Compact: true})
	must(p.Append(log.Record{Key: []byte("k")}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantErr(t, p.Compact(ctx), context.Canceled)
	if n := s.Stats().Partitions[0].Segments; n != 1 {
		t.Fatalf("there are %d segments", n)
	}
}

func TestATransactionOnAClosedMirrorChangesNoFile(t *testing.T) {
	t.Parallel()
	source, from := create(t, t.TempDir(), log.Config{})
	check(t, source.Update(func(tx *log.Tx) error { return tx.Append(from, value("a")) }))
	var stream strings.Builder
	must(from.CopyTo(&stream, 0, 1<<20))
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	must(p.AppendBatches(strings.NewReader(stream.String())))
	var closed tree
	wantErr(t, s.Update(func(tx *log.Tx) error {
		check(t, s.Close())
		closed = readTree(t, dir)
		return tx.Append(p, value("b"))
	}), log.ErrClosed)
	wantTree(t, dir, closed)
}

func TestAFullStoreCompactsWhateverIsOutdated(t *testing.T) {
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
		_, p := upkeepCreate(t, dir, log.Options{MaxBytes: 1 << 20}, log.Config{Compact: true, Sync: log.SyncManual})
		for i := range 3000 {
			rec := log.Record{Key: fmt.Append(nil, i%520), Value: make([]byte, 1000)} // live data is over half the cap
			if _, err := p.Append(rec); err != nil {
				upkeepPass(2 * time.Second)
				check(t, errOf(p.Append(rec)))
			}
		}
	})
}

func TestProducersLeaveRoomToBeSaved(t *testing.T) {
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		opts := log.Options{MaxBytes: 1 << 20}
		_, p := upkeepCreate(t, dir, opts, log.Config{Sync: log.SyncManual})
		const limit = 1 << 20 / 8 / 128
		for id := range int64(limit) {
			must(p.AppendOnce(id, 0, log.Record{}))
		}
		wantErr(t, errOf(p.AppendOnce(limit, 0, log.Record{})), log.ErrTooLarge)
		must(p.AppendOnce(0, 1, log.Record{}))
		check(t, p.Sync())

		dir, unmount := disk.PowerCut(1).Mount()
		t.Cleanup(unmount)
		_, p = reopen(t, dir, opts)
		for range 3 {
			if n := len(capFill(t, p, func() {})); n < 100 {
				t.Fatalf("full after %d appends", n)
			}
			check(t, p.TruncateBefore(log.Newest))
		}
		if first := must(p.AppendOnce(7, 0, log.Record{})); first != 7 {
			t.Fatalf("a repeat got offset %d", first)
		}
	})
}

func TestAnOlderCompactionDoesNotForgetANewerOnesTombstones(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := log.Options{CompactionMemory: 500, CompactionRate: 1 << 20}
		_, p := compactCreate(t, t.TempDir(), opts, log.Config{SegmentBytes: 300_000, TombstoneAge: time.Hour})
		for i := range 20 {
			must(p.Append(log.Record{Key: fmt.Append(nil, i), Value: make([]byte, 14_000)}))
		}
		older := make(chan error)
		go func() { older <- p.Compact(t.Context()) }()
		synctest.Wait()
		must(p.Append(log.Record{Key: []byte("gone")}, log.Record{Key: []byte("19"), Value: make([]byte, 100_000)}))
		check(t, p.Compact(t.Context()))
		check(t, <-older)
		time.Sleep(2 * time.Hour)
		wantErr(t, errOf(p.Latest([]byte("gone"))), log.ErrNotFound)
	})
}
