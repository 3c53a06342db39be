package log_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func TestTruncateInsideBatches(t *testing.T) {
	t.Parallel()
	for i, codec := range allCodecs {
		t.Run(codec.String(), func(t *testing.T) {
			rng, dir := seeded.Rand(t), t.TempDir()
			s, p := create(t, dir, log.Config{Sync: allModes[i%3], Compression: codec, SegmentBytes: 3000, IndexInterval: 200})
			var all []log.Record
			add := func(batches int) {
				for range batches {
					recs := make([]log.Record, 10)
					for i := range recs {
						recs[i] = randomRecord(rng)
					}
					all = append(all, appendAll(t, p, recs...)...)
				}
			}
			verify := func(start int64) {
				t.Helper()
				for range 2 {
					upkeepBounds(t, p, start, start+int64(len(all)))
					wantLog(t, p, all)
					wantLookups(t, p, all)
					back := must(drain(p.Backward(log.Newest, log.ReadOptions{})))
					slices.Reverse(back)
					wantRecords(t, back, all)
					wantErr(t, errOf(p.Get(start+int64(len(all)))), log.ErrOutOfRange)
					check(t, s.Close())
					s, p = reopen(t, dir, log.Options{})
				}
			}
			add(8)
			check(t, errors.Join(p.TruncateBefore(33), p.TruncateBefore(2), p.TruncateAfter(64)))
			all = all[33:65]
			add(1)
			for _, err := range []error{p.TruncateBefore(76), p.TruncateAfter(75), p.TruncateAfter(31), errOf(p.Get(32))} {
				wantErr(t, err, log.ErrOutOfRange)
			}
			verify(33)
			check(t, p.TruncateAfter(35)) // both ends in one batch
			all = all[:3]
			verify(33)
			check(t, p.TruncateAfter(32))
			all = nil
			verify(33)
			for _, next := range []int64{1 << 40, 5} {
				add(1)
				check(t, p.Reset(next))
				all = nil
				add(1)
				verify(next)
			}
			wantErr(t, p.Reset(-1), log.ErrInvalid)
		})
	}
}

func TestTruncateEverythingKeepsTheOffsetThroughAPowerCut(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*log.Partition) error{
		"TruncateBefore": func(p *log.Partition) error { return p.TruncateBefore(log.Newest) },
		"Reset":          func(p *log.Partition) error { return p.Reset(100) },
		"RetainAge":      func(*log.Partition) error { upkeepPass(2 * time.Hour); return nil }, //nolint:unparam // the map's type
	} {
		t.Run(name, func(t *testing.T) {
			upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
				_, p := create(t, dir, log.Config{Sync: log.SyncManual, SegmentBytes: 30 * upkeepBatch, RetainAge: time.Hour})
				upkeepAppend(t, p, 100)
				check(t, remove(p))
				for seed := range uint64(5) {
					dir, unmount := disk.PowerCut(seed).Mount()
					t.Cleanup(unmount)
					_, p := reopen(t, dir, log.Options{})
					upkeepBounds(t, p, 100, 100)
					wantOffsets(t, upkeepAppend(t, p, 1), 100)
				}
			})
		})
	}
}

func TestTruncateTellsOvertakenReaders(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*log.Partition) error{
		"TruncateAfter": func(p *log.Partition) error { return p.TruncateAfter(4) },
		"Reset":         func(p *log.Partition) error { return p.Reset(5) },
	} {
		for kind, readOnly := range map[string]bool{"writable": false, "read-only": true} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				dir := t.TempDir()
				synctest.Test(t, func(t *testing.T) {
					_, p := create(t, dir, log.Config{SegmentBytes: 4 * upkeepBatch})
					all, view := upkeepAppend(t, p, 10), p
					if readOnly {
						_, view = reopen(t, dir, log.Options{ReadOnly: true})
						wantErr(t, cut(view), log.ErrReadOnly)
					}
					level, ahead := view.NewReader(4, log.ReadOptions{MaxBytes: 1}), view.NewReader(5, log.ReadOptions{MaxBytes: 1})
					wantRecords(t, append(must(level.Poll()), must(ahead.Poll())...), all[4:6])
					followed := make(chan error, 1)
					go func() { followed <- errOf(drain(view.Follow(t.Context(), 0))) }()
					synctest.Wait()

					check(t, cut(p))
					fresh := appendAll(t, p, slices.Repeat([]log.Record{upkeepRecord(99)}, 9)...)
					wantErr(t, <-followed, log.ErrTruncated)
					wantErr(t, errOf(ahead.Poll()), log.ErrTruncated)
					wantErr(t, errOf(ahead.Poll()), log.ErrTruncated)
					wantRecords(t, must(drain(fixturePoll(level))), fresh)
					ahead.SetOffset(5)
					wantRecords(t, must(drain(fixturePoll(ahead))), fresh)
				})
			})
		}
	}
}

func TestTruncateRefusesToSplitATransaction(t *testing.T) {
	t.Parallel()
	data := slices.Concat(plainBatches(0, 1), transactionBatch(1), plainBatches(2, 3), commitMarker(3), plainBatches(4, 6))
	_, p := reopen(t, tree{logFile(0): data, kafkaCheckpoint: checkpointAt(6)}.write(t), log.Options{})
	wantErr(t, p.TruncateAfter(1), log.ErrInvalid)
	wantErr(t, p.TruncateAfter(2), log.ErrInvalid)
	upkeepBounds(t, p, 0, 6)
	check(t, p.TruncateAfter(3))
	wantOffsets(t, must(drain(p.Records(0))), 0, 1, 2)
	check(t, p.TruncateAfter(0))
	upkeepAppend(t, p, 1)
	wantOffsets(t, must(drain(p.Records(0))), 0, 1)
}

func TestTruncateUnderReadersAndWriters(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		t.Run(mode.String(), func(t *testing.T) {
			rng, dir := seeded.Rand(t), t.TempDir()
			s, p := create(t, dir, log.Config{Sync: mode, SegmentBytes: 8 * upkeepBatch, RetainBytes: 40 * upkeepBatch})
			_, view := reopen(t, dir, log.Options{ReadOnly: true})
			ctx, stop := context.WithCancel(t.Context())
			var all sync.WaitGroup
			defer all.Wait()
			defer stop()
			repeat := func(what string, call func() error, allowed ...error) {
				all.Go(func() {
					for ctx.Err() == nil {
						err := call()
						if err != nil && !slices.ContainsFunc(allowed, func(a error) bool { return errors.Is(err, a) }) {
							t.Errorf("%s: %v", what, err)
							stop()
						}
						runtime.Gosched()
					}
				})
			}
			scan := func(seq func(func(log.Record, error) bool), step int64) error {
				last := int64(-1)
				for r, err := range seq {
					if err != nil {
						return err
					}
					if !bytes.Equal(r.Value, upkeepRecord(r.Offset).Value) || last >= 0 && r.Offset != last+step {
						t.Errorf("offset %d, after %d in steps of %d, holds %.4x", r.Offset, last, step, r.Value)
					}
					last = r.Offset
				}
				return nil
			}
			appended := make(chan struct{})
			for range 2 {
				repeat("AppendAt", func() error {
					_, end := p.Bounds()
					err := p.AppendAt(end, upkeepRecord(end), upkeepRecord(end+1), upkeepRecord(end+2))
					select {
					case appended <- struct{}{}:
					case <-ctx.Done():
					}
					return err
				}, log.ErrConflict)
			}
			overtaken := []error{log.ErrTruncated, log.ErrOutOfRange, context.Canceled}
			repeat("Follow", func() error { return scan(p.Follow(ctx, log.Oldest), 1) }, overtaken...)
			repeat("Backward", func() error { return scan(p.Backward(log.Newest, log.ReadOptions{}), -1) }, overtaken...)
			repeat("read-only Records", func() error { return scan(view.Records(log.Oldest), 1) }, overtaken...)
			for round := range 24 {
				for range 6 {
					select {
					case <-appended:
					case <-ctx.Done():
					}
				}
				start, end := p.Bounds()
				at := start + rng.Int64N(end-start+1)
				cut := []func(int64) error{p.TruncateAfter, p.TruncateBefore, p.TruncateAfter, p.Reset}[round%4]
				if err := cut(at); !errors.Is(err, log.ErrOutOfRange) {
					check(t, err)
				}
			}
			stop()
			all.Wait()
			check(t, s.Close())
			check(t, scan(view.Records(log.Oldest), 1))
		})
	}
}
