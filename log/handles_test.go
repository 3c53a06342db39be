package log_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func handlesWantAtMost(t *testing.T, disk *simfs.Disk, most int) {
	t.Helper()
	if open := disk.Handles(); open > most {
		t.Fatalf("%d files and mappings are open, want at most %d", open, most)
	}
}

func TestHandlesStayBoundedOverThousandsOfSegments(t *testing.T) {
	t.Parallel()
	const segments = 2000
	files := tree{kafkaCheckpoint: checkpointAt(segments)}
	for base := range int64(segments) {
		files[logFile(base)] = plainBatches(base, base+1)
	}
	if runtime.GOOS != "linux" {
		t.Skip("it counts through /proc")
	}
	dir := must(filepath.EvalSymlinks(files.write(t)))
	held := func() (paths []string) {
		for _, link := range must(filepath.Glob("/proc/self/fd/*")) {
			path, _ := os.Readlink(link) // the listing's own descriptor is gone
			paths = append(paths, path)
		}
		var inDir []string
		for _, path := range append(paths, strings.Split(string(must(os.ReadFile("/proc/self/maps"))), "\n")...) {
			if strings.Contains(path, dir) {
				inDir = append(inDir, path)
			}
		}
		return inDir
	}
	_, p := reopen(t, dir, log.Options{MaxOpenSegments: 16})
	var abandoned []*log.Reader
	for offset := range int64(segments) {
		r := p.NewReader(offset, log.ReadOptions{MaxBytes: 1})
		wantOffsets(t, must(r.Poll()), offset)
		abandoned = append(abandoned, r)
		if offset%100 == 0 && len(held()) > 4*16 {
			t.Fatalf("held: %q", held())
		}
	}
	check(t, p.TruncateBefore(segments-1))
	for _, path := range held() {
		if strings.Contains(path, "(deleted)") {
			t.Fatalf("%s still takes space", path)
		}
	}
	if logs := partitionFiles(t, dir, ".log"); len(logs) != 1 {
		t.Fatalf("%d log files are left", len(logs))
	}
	wantErr(t, errOf(abandoned[0].Poll()), log.ErrOutOfRange)
}

func TestHandlesStayBoundedOverManyPartitions(t *testing.T) {
	t.Parallel()
	const most = 4*4 + 4 // a segment's files and mappings, and the store's own
	for _, mode := range allModes {
		upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
			opts := log.Options{MaxOpenSegments: 4}
			s, _ := upkeepCreate(t, dir, opts, log.Config{Sync: mode, Partitions: 40, SegmentBytes: 2 * upkeepBatch, RetainAge: time.Hour})
			want := make([][]log.Record, 40)
			for range 5 {
				for i, p := range s.Topics()[0].Partitions() {
					want[i] = append(want[i], upkeepAppend(t, p, 1)...)
					upkeepPass(0)
					handlesWantAtMost(t, disk, most)
				}
			}
			check(t, s.Close())
			s = openStore(t, dir, opts)
			upkeepPass(0)
			for i, p := range s.Topics()[0].Partitions() {
				wantLog(t, p, want[i])
				handlesWantAtMost(t, disk, most)
			}
			upkeepPass(2 * time.Hour)
			for _, p := range s.Topics()[0].Partitions() {
				upkeepBounds(t, p, 5, 5)
				check(t, p.Reset(0))
				handlesWantAtMost(t, disk, most)
			}
			check(t, s.Close())
			handlesWantAtMost(t, disk, 0)
		})
	}
}

func TestHandlesComeBackUnderTheLimitAfterManyReadsAtOnce(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		const limit = 4
		s, _ := upkeepCreate(t, dir, log.Options{MaxOpenSegments: limit}, log.Config{Partitions: 40})
		partitions := s.Topics()[0].Partitions()
		for _, p := range partitions {
			upkeepAppend(t, p, 1)
		}
		upkeepPass(time.Minute)

		gate := make(chan struct{})
		disk.Intercept(func(c simfs.Call) error {
			if c.Op == simfs.Read && strings.HasSuffix(c.Path, ".log") {
				<-gate
			}
			return nil
		})
		var readers sync.WaitGroup
		for _, p := range partitions {
			readers.Go(func() {
				if _, err := p.Get(0); err != nil {
					t.Error(err)
				}
			})
		}
		upkeepPass(0)
		during := disk.Handles()
		close(gate)
		readers.Wait()
		if during < len(partitions) {
			t.Fatalf("only %d files were open at once", during)
		}
		handlesWantAtMost(t, disk, limit+1) // and the store's lock
	})
}

func TestABackgroundSyncThatGetsNoDescriptorTriesAgain(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, _ := upkeepCreate(t, dir, log.Options{MaxOpenSegments: 1}, log.Config{Partitions: 2, Sync: log.SyncPeriodic})
		partitions := s.Topics()[0].Partitions()
		for _, p := range partitions {
			upkeepAppend(t, p, 1)
		}
		durable := func() int64 { return s.Stats().Partitions[0].Durable }
		disk.Intercept(func(c simfs.Call) error {
			if c.Op == simfs.Open {
				return simfs.ErrDescriptors
			}
			return nil
		})
		upkeepPass(3 * time.Second)
		disk.Intercept(nil)
		if got := durable(); got != 0 {
			t.Fatalf("%d records are durable, although their file could not be opened", got)
		}
		upkeepPass(3 * time.Second)
		if got := durable(); got != 1 {
			t.Fatalf("%d records are durable, want 1", got)
		}
		upkeepAppend(t, partitions[0], 1)
	})
}
