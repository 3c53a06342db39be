package log_test

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// onSimulatedDisk runs a test on a store with the topic "t", and on a clock of its own.
func onSimulatedDisk(t *testing.T, test func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store)) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Traits{}, 0)
		dir, unmount := disk.Mount()
		t.Cleanup(unmount)
		s, _ := create(t, dir, log.Config{})
		test(t, disk, dir, s)
	})
}

func wantReserve(t *testing.T, disk *simfs.Disk, dir string) {
	t.Helper()
	files := disk.Files(dir)
	if got, want := len(files[".reserve"]), 128<<10+len(files["furrow.json"])+len(files["furrow.changes"]); got != want {
		t.Fatalf("the reserve has %d bytes, want %d", got, want)
	}
}

func TestTheReserveIsForSettingsAndDeletionOnly(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
		labelPartitions(t, s.Topics()[0])
		disk.SetFree(0)
		wantErr(t, errOf(s.EnsureTopic("u", log.Config{})), log.ErrFull)
		wantErr(t, s.Topics()[0].AddPartitions(1), log.ErrFull)
		wantReserve(t, disk, dir)

		for limit := int64(1 << 40); limit > 1<<20; limit >>= 4 {
			disk.SetFree(0)
			must(s.EnsureTopic("t", log.Config{RetainBytes: limit}))
			if got := openStore(t, dir, log.Options{ReadOnly: true}).Topics()[0].Config().RetainBytes; got != limit {
				t.Fatalf("RetainBytes is %d, want %d", got, limit)
			}
		}
		disk.SetFree(0)
		check(t, s.DeleteTopic("t"))
		wantReserve(t, disk, dir)
		if n := len(openStore(t, dir, log.Options{ReadOnly: true}).Topics()); n != 0 {
			t.Fatalf("%d topics are left", n)
		}
	})
}

func TestTheReserveServesThoughFreeSpaceIsTakenAtOnce(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, _ string, s *log.Store) {
		disk.Intercept(func(simfs.Call) error {
			disk.SetFree(0)
			return nil
		})
		must(s.EnsureTopic("t", log.Config{RetainBytes: 1 << 20}))
	})
}

func TestTheReserveServesWhereOverwritingTakesSpace(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
		disk.SetFree(0)
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Write && must(disk.Free(dir)) == 0 {
				return simfs.ErrNoSpace
			}
			return nil
		})
		must(s.EnsureTopic("t", log.Config{RetainBytes: 1 << 20}))
	})
}

func TestTheReserveComesBackAndIsThenLeftAlone(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
		check(t, s.Close())
		check(t, disk.Remove(filepath.Join(dir, ".reserve")))
		disk.SetFree(0)
		s = openStore(t, dir, log.Options{})
		wantErr(t, errOf(s.EnsureTopic("t", log.Config{RetainBytes: 1 << 20})), log.ErrFull)
		time.Sleep(time.Minute)
		disk.SetFree(-1)
		time.Sleep(time.Second)
		synctest.Wait()
		wantReserve(t, disk, dir)

		var changes, syncs atomic.Int64
		disk.Intercept(func(call simfs.Call) error {
			switch {
			case filepath.Base(call.Path) != ".reserve":
			case call.Op == simfs.Sync: // once at Open, since the last writer may have died before its own
				syncs.Add(1)
			case call.Op.Changes():
				changes.Add(1)
			}
			return nil
		})
		time.Sleep(time.Minute)
		check(t, s.Close())
		s, _ = create(t, dir, log.Config{})
		check(t, s.Close())
		if changes.Load() > 0 || syncs.Load() != 1 {
			t.Fatalf("the reserve was changed %d times, and synced %d times", changes.Load(), syncs.Load())
		}
	})
}

func TestAFullDiskOpensThoughItsCatalogMustChange(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
		labelPartitions(t, s.Topics()[0])
		check(t, s.Close())
		check(t, disk.Remove(filepath.Join(dir, "furrow.json")))
		disk.SetFree(0)
		wantLabelled(t, openStore(t, dir, log.Options{}), "t", 1)
	})
}
