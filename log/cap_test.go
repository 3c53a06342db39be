package log_test

import (
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

const capBytes = 256 << 10

// capSum adds up the sizes of the files under dir.
func capSum(disk *simfs.Disk, dir string) (total int64) {
	for _, e := range must(disk.List(dir)) {
		if path := filepath.Join(dir, e.Name); e.IsDir {
			total += capSum(disk, path)
		} else {
			total += must(disk.Stat(path)).Size
		}
	}
	return total
}

func capWantHeld(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
	t.Helper()
	upkeepPass(0)
	if sum, counted := capSum(disk, dir), s.Stats().CappedBytes; sum > capBytes || sum != counted {
		t.Fatalf("the files take %d bytes, and %d are counted, under a cap of %d", sum, counted, capBytes)
	}
}

// capFill appends until it is refused.
func capFill(t *testing.T, p *log.Partition, each func()) (stored []log.Record) {
	t.Helper()
	for range 1000 {
		_, end := p.Bounds()
		r := upkeepRecord(end)
		if _, err := p.Append(r); err != nil {
			wantErr(t, err, log.ErrFull)
			return stored
		}
		r.Offset = end
		stored = append(stored, r)
		each()
	}
	t.Fatal("never full")
	return nil
}

func TestCapRefusesAndResumes(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
			opts := log.Options{MaxBytes: capBytes}
			s, p := upkeepCreate(t, dir, opts, log.Config{Sync: mode})
			held := func() { capWantHeld(t, disk, dir, s) }
			all := capFill(t, p, held)
			if len(all)*upkeepBatch < capBytes*3/4 {
				t.Fatalf("full after %d records", len(all))
			}
			check(t, s.Close())
			s, p = reopen(t, dir, opts)
			all = append(all, capFill(t, p, held)...)
			wantLog(t, p, all)
			check(t, p.TruncateAfter(149))
			held()
			check(t, p.TruncateBefore(100))
			more := capFill(t, p, held)
			wantLog(t, p, append(all[100:150], more...))
			if len(more) < 130 {
				t.Fatalf("full again after %d records", len(more))
			}
			check(t, s.DeleteTopic("t"))
			held()
		})
	}
}

func TestCapDropsTheOldestOfAnyTopic(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
			s, p := upkeepCreate(t, dir, log.Options{MaxBytes: capBytes, WhenFull: log.DropOldest}, log.Config{Sync: mode})
			idle := must(s.EnsureTopic("idle", log.Config{Sync: mode})).Partitions()[0]
			upkeepAppend(t, idle, 40)
			var all []log.Record
			for range 400 {
				upkeepPass(time.Millisecond)
				all = append(all, upkeepAppend(t, p, 1)...)
				capWantHeld(t, disk, dir, s)
			}
			upkeepBounds(t, idle, 40, 40)
			start, _ := p.Bounds()
			wantLog(t, p, all[start:])
			if got := s.Stats().Partitions; got[0].Dropped != 40 || got[1].Dropped != start || got[1].Expired != 0 || got[1].Bytes < capBytes*2/3 {
				t.Fatalf("%+v", got)
			}
		})
	}
}

func TestCapDropsNothingForAnAppendThatCannotFit(t *testing.T) {
	t.Parallel()
	for _, size := range []int{capBytes*7/8 - 1000, capBytes} {
		upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
			_, p := upkeepCreate(t, dir, log.Options{MaxBytes: capBytes, WhenFull: log.DropOldest}, log.Config{})
			all := upkeepAppend(t, p, 100)
			wantErr(t, errOf(p.Append(log.Record{Value: make([]byte, size)})), log.ErrFull)
			wantLog(t, p, all)
			check(t, errOf(p.Append(log.Record{Value: make([]byte, capBytes*3/4)})))
		})
	}
}

func TestCapStopsDroppingWhileThatFreesNothing(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, p := upkeepCreate(t, dir, log.Options{MaxBytes: capBytes, WhenFull: log.DropOldest}, log.Config{SegmentBytes: 10 * upkeepBatch})
		mend := upkeepFailUnlinks(disk)
		for range 20 {
			capFill(t, p, func() {})
		}
		mend()
		upkeepAppend(t, p, 1)
		if got := s.Stats().Partitions[0].Dropped; got != 10 {
			t.Fatalf("%d records were dropped, want one segment's 10", got)
		}
	})
}

func TestCapNeverRefusesConcurrentAppendsThatMayDrop(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
			opts := log.Options{MaxBytes: capBytes, WhenFull: log.DropOldest}
			s, _ := upkeepCreate(t, dir, opts, log.Config{Sync: mode, Partitions: 3, RetainBytes: capBytes / 3})
			var all sync.WaitGroup
			for i := range 6 {
				all.Go(func() {
					for range 200 {
						if _, err := s.Topics()[0].Partitions()[i%3].Append(upkeepRecord(0)); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
			all.Wait()
			capWantHeld(t, disk, dir, s)
			for _, got := range s.Stats().Partitions {
				if got.End != 400 || got.Dropped+got.Expired != got.Start {
					t.Fatalf("%+v", got)
				}
			}
		})
	}
}

func TestCapOfAFullDiskOpensDrainsAndResumes(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*log.Partition) error{
		"TruncateBefore": func(p *log.Partition) error { return p.TruncateBefore(20) },
		"everything":     func(p *log.Partition) error { return p.TruncateBefore(log.Newest) },
		"Reset":          func(p *log.Partition) error { return p.Reset(500) },
		"RetainAge":      func(*log.Partition) error { upkeepPass(2 * time.Hour); return nil }, //nolint:unparam // the map's type
	} {
		for kind, segmentBytes := range map[string]int64{"many segments": 10 * upkeepBatch, "one segment": 0} {
			if segmentBytes == 0 && name == "TruncateBefore" {
				continue // it frees only whole segments
			}
			t.Run(name+"/"+kind, func(t *testing.T) {
				upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
					s, p := create(t, dir, log.Config{SegmentBytes: segmentBytes, RetainAge: time.Hour})
					disk.SetFree(45 * upkeepBatch)
					all := capFill(t, p, func() {})
					disk.SetFree(0)
					if err := s.Close(); !errors.Is(err, log.ErrFull) {
						check(t, err)
					}
					disk.SetFree(0)
					_, p = reopen(t, dir, log.Options{})
					wantLog(t, p, all)
					wantErr(t, errOf(p.Append(log.Record{Value: make([]byte, 10*upkeepBatch)})), log.ErrFull)
					check(t, remove(p))
					more := upkeepAppend(t, p, 10)
					wantRecords(t, must(drain(p.Records(more[0].Offset))), more)
				})
			})
		}
	}
}
