package crashtest

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

// The tests in this file go through every case of one kind of fault, where the
// histories sample all kinds.

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a store with one partition on a simulated disk.
type rig struct {
	*log.Partition
	store *log.Store
	dir   string
}

func openRig(t *testing.T, disk *simfs.Disk, config log.Config) rig {
	t.Helper()
	return openRigWith(t, disk, log.Options{}, config)
}

func openRigWith(t *testing.T, disk *simfs.Disk, opts log.Options, config log.Config) rig {
	t.Helper()
	opts.Logger = silent
	mountPoint, unmount := disk.Mount()
	store, err := log.Open(storePath(mountPoint), opts)
	check(t, err)
	t.Cleanup(func() { _ = store.Close(); unmount() })
	topic, err := store.EnsureTopic("t", config)
	check(t, err)
	return rig{topic.Partitions()[0], store, filepath.Join(storePath(mountPoint), "t-0")}
}

func (r rig) add(values ...string) error {
	recs := make([]log.Record, len(values))
	for i, v := range values {
		recs[i].Value = []byte(v)
	}
	_, err := r.Append(recs...)
	return err
}

func (r rig) values(t *testing.T) (all []string) {
	t.Helper()
	for rec, err := range r.Records(log.Oldest) {
		check(t, err)
		all = append(all, string(rec.Value))
	}
	return all
}

func (r rig) want(t *testing.T, values ...string) {
	t.Helper()
	if got := r.values(t); !slices.Equal(got, values) {
		t.Fatalf("got %q, want %q", got, values)
	}
}

func TestAnyTearLeavesWholeAppendsAndRoomForMore(t *testing.T) {
	t.Parallel()
	sweep(t)
	rng := seeded.Rand(t)
	disk, manual := simfs.New(simfs.Traits{Plain: true}, 0), log.Config{Sync: log.SyncManual}
	r, name := openRig(t, disk, manual), segment.Name(0, segment.Log)
	var values []string
	var ends []int // where each append of two records ends
	for i := range 8 {
		values = append(values, fmt.Sprint(i, strings.Repeat("a", 150)), fmt.Sprint(i, "b"))
		check(t, r.add(values[2*i:]...))
		if ends = append(ends, len(disk.Files(r.dir)[name])); i == 0 {
			check(t, errors.Join(r.Sync(), r.store.Close()))
			r = openRig(t, disk, manual)
		}
	}
	whole := disk.Files(r.dir)[name]

	// try gives the segment other bytes, the first wrong one at position wrong.
	try := func(data []byte, wrong int) {
		torn := disk.Kill()
		mountPoint, unmount := torn.Mount()
		defer unmount()
		check(t, vfs.Replace(torn, filepath.Join(storePath(mountPoint), "t-0", name), data))
		kept, _ := slices.BinarySearch(ends, wrong+1)
		r := openRig(t, torn, log.Config{})
		check(t, r.add("later"))
		openRig(t, torn.PowerCut(rng.Uint64()), log.Config{}).want(t, append(values[:2*kept:2*kept], "later")...)
	}
	for size := ends[0]; size <= len(whole); size++ {
		try(whole[:size], size)
	}
	for from := 0; from < len(whole); from += 512 {
		for _, fill := range []byte{0, 0xa5} {
			data, wrong := slices.Clone(whole), len(whole)
			for i := min(from+512, len(data)) - 1; i >= max(from, ends[0]); i-- {
				if data[i] != fill {
					data[i], wrong = fill, i
				}
			}
			try(data, wrong)
		}
	}
}

func TestAPowerCutTakesNothingFromSixteenWriters(t *testing.T) {
	t.Parallel()
	disk, seed := simfs.New(simfs.Traits{}, 0), seeded.Seed(t)
	config := log.Config{SegmentBytes: 2000}
	r := openRig(t, disk, config)
	var mu sync.Mutex
	var acked []string
	type cut struct {
		disk  *simfs.Disk
		acked []string
	}
	var cuts []cut
	disk.Intercept(func(call simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Op.Changes() {
			cuts = append(cuts, cut{disk.PowerCut(seed + uint64(len(cuts))), slices.Clip(acked)})
		}
		return nil
	})
	var writers sync.WaitGroup
	for w := range 16 {
		writers.Go(func() {
			for i := range 10 {
				if err := r.add(fmt.Sprint(w, "/", i)); err != nil {
					t.Error(err)
				}
				mu.Lock()
				acked = append(acked, fmt.Sprint(w, "/", i))
				mu.Unlock()
			}
		})
	}
	writers.Wait()
	check(t, r.store.Close())
	for _, c := range cuts {
		found := openRig(t, c.disk, config).values(t)
		for _, v := range c.acked {
			if !slices.Contains(found, v) {
				t.Fatalf("%s is lost", v)
			}
		}
	}
}

func TestACrashAnywhereInCreationAndRollLeavesNoHole(t *testing.T) {
	t.Parallel()
	sweep(t)
	rng := seeded.Rand(t)
	for _, mode := range []log.SyncMode{log.SyncAlways, log.SyncManual} {
		disk, config := simfs.New(simfs.Traits{}, 0), log.Config{Sync: mode, SegmentBytes: 1}
		var mu sync.Mutex
		var cuts []*simfs.Disk
		disk.Intercept(func(call simfs.Call) error {
			mu.Lock()
			defer mu.Unlock()
			for i := 0; i < 10 && call.Op.Changes(); i++ {
				cuts = append(cuts, disk.PowerCut(rng.Uint64()))
			}
			return nil
		})
		r, values := openRig(t, disk, config), []string{"a", "b", "c", "d"}
		for _, v := range values {
			check(t, r.add(v))
		}
		check(t, r.store.Close())
		for _, cut := range cuts {
			r := openRig(t, cut, config)
			_, end := r.Bounds()
			r.want(t, values[:end]...)
		}
	}
}

func TestAFailedSyncFailsItsWaitersAndIsNeverTrusted(t *testing.T) {
	t.Parallel()
	rng := seeded.Rand(t)
	for range 50 {
		disk := simfs.New(simfs.Traits{}, rng.Uint64())
		r := openRig(t, disk, log.Config{})
		check(t, r.add("before"))
		var syncs atomic.Int64
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Sync && syncs.Add(1) == 1 {
				return simfs.ErrIO
			}
			return nil
		})
		var waiters sync.WaitGroup
		for range 8 {
			waiters.Go(func() {
				if err := r.add("unsure"); !errors.Is(err, log.ErrFailed) || !errors.Is(err, simfs.ErrIO) {
					t.Errorf("a waiter got %v", err)
				}
			})
		}
		waiters.Wait()
		r.want(t, "before")
		if err := r.store.Close(); !errors.Is(err, log.ErrFailed) || syncs.Load() != 1 {
			t.Fatalf("Close returns %v, after %d syncs", err, syncs.Load())
		}

		r = openRig(t, disk, log.Config{})
		check(t, r.add("after"))
		openRig(t, disk.PowerCut(rng.Uint64()), log.Config{}).want(t, r.values(t)...)
	}
}

// A batch ends in a zero, so in allocated space it is whole without its last byte.
func TestWhatOpenFoundAbsentStaysAbsent(t *testing.T) {
	t.Parallel()
	rng := seeded.Rand(t)
	for range 20 {
		disk := simfs.New(simfs.Traits{}, rng.Uint64())
		config := log.Config{SegmentBytes: 200}
		r := openRig(t, disk, config)
		var killed atomic.Pointer[simfs.Disk]
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Sync && strings.HasSuffix(call.Path, segment.Log) {
				killed.CompareAndSwap(nil, disk.Kill()) // the fragment is trimmed, and that is not synced
			} else if call.Op == simfs.Write && strings.HasSuffix(call.Path, segment.Log) {
				return simfs.ErrIO
			}
			return nil
		})
		if err := r.add("fragment"); !errors.Is(err, simfs.ErrIO) {
			t.Fatalf("got %v", err)
		}
		openRig(t, killed.Load(), config).want(t)
		for range 30 {
			openRig(t, killed.Load().PowerCut(rng.Uint64()), config).want(t)
		}
	}
}

func TestAShortWriteAtAnyByteLeavesNothingInTheWay(t *testing.T) {
	t.Parallel()
	sweep(t)
	rng := seeded.Rand(t)
	const batchSize = 61 + 7 + len("refused")
	for _, mode := range []log.SyncMode{log.SyncAlways, log.SyncPeriodic} {
		for free := range int64(batchSize) {
			disk, config := simfs.New(simfs.Traits{Plain: free%2 == 0}, rng.Uint64()), log.Config{Sync: mode}
			r := openRig(t, disk, config)
			check(t, errors.Join(r.add("first"), r.store.Close()))
			r = openRig(t, disk, config)
			disk.SetFree(free)
			if err := r.add("refused"); !errors.Is(err, log.ErrFull) {
				t.Fatalf("with %d bytes free: %v", free, err)
			}
			openRig(t, disk.PowerCut(rng.Uint64()), config).want(t, "first")
			disk.SetFree(-1)
			check(t, errors.Join(r.add("second"), r.add("third"), r.Sync()))
			openRig(t, disk.PowerCut(rng.Uint64()), config).want(t, "first", "second", "third")
		}
	}
}
