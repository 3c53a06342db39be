package log_test

import (
	"encoding/json"
	"expvar"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// The figures are computed afresh for each request to /debug/vars.
func ExampleStore_Stats() {
	dir, err := os.MkdirTemp("", "furrow")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		panic(err)
	}
	defer func() { _ = store.Close() }()

	expvar.Publish("furrow", expvar.Func(func() any { return store.Stats() }))

	topic, err := store.EnsureTopic("orders", log.Config{})
	if err != nil {
		panic(err)
	}
	if _, err := topic.Append(log.Record{Value: []byte("tea")}); err != nil {
		panic(err)
	}
	var seen log.Stats
	if err := json.Unmarshal([]byte(expvar.Get("furrow").String()), &seen); err != nil {
		panic(err)
	}
	p := seen.Partitions[0]
	fmt.Println(p.Topic, "ends at", p.End, "and has", p.Bytes, "bytes")
	// Output: orders ends at 1 and has 71 bytes
}

func TestStatsFigures(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
		s, p := create(t, dir, log.Config{Sync: log.SyncManual, Partitions: 2, SegmentBytes: 4 * upkeepBatch})
		want := log.PartitionStats{Topic: "t", End: 3, Segments: 1, Bytes: 3 * upkeepBatch, Appends: 3, AppendedBytes: 3 * upkeepBatch}
		compare := func() {
			t.Helper()
			upkeepPass(0)
			got := s.Stats().Partitions
			got[0].ResidentBytes = 0
			if len(got) != 2 || got[0] != want || got[1].Partition != 1 || got[1].Appends != 0 {
				t.Fatalf("got %+v\nwant %+v", got, want)
			}
		}
		upkeepAppend(t, p, 3)
		compare()
		check(t, p.Sync())
		want.Durable, want.Syncs = 3, 1
		compare()
		upkeepAppend(t, p, 7)
		check(t, p.TruncateBefore(5))
		check(t, s.Close())
		want = log.PartitionStats{Topic: "t", Start: 5, End: 10, Durable: 10, Segments: 2, Bytes: 6 * upkeepBatch}
		for _, readOnly := range []bool{false, true} {
			s = openStore(t, dir, log.Options{ReadOnly: readOnly})
			compare()
		}
	})
}

func TestStatsTimeSyncs(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, p := create(t, dir, log.Config{Sync: log.SyncManual, SegmentBytes: 4 * upkeepBatch})
		for _, took := range []time.Duration{7 * time.Millisecond, 3 * time.Millisecond} {
			upkeepAppend(t, p, 1)
			upkeepPass(0)
			disk.Intercept(func(c simfs.Call) error {
				if c.Op == simfs.Sync {
					disk.Intercept(nil)
					time.Sleep(took)
				}
				return nil
			})
			check(t, p.Sync())
		}
		if got := s.Stats().Partitions[0]; got.Syncs != 2 || got.SyncTime != 10*time.Millisecond || got.LongestSync != 7*time.Millisecond {
			t.Fatalf("%+v", got)
		}
	})
}

func TestStatsOfAReadOnlyStoreFollowTheWriter(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, p := create(t, dir, log.Config{SegmentBytes: 4 * upkeepBatch})
	view := openStore(t, dir, log.Options{ReadOnly: true})
	upkeepAppend(t, p, 10)
	got := view.Stats().Partitions[0]
	if got.End != 10 || got.Segments != 3 || got.Bytes != 10*upkeepBatch || runtime.GOOS == "linux" && got.ResidentBytes != got.Bytes {
		t.Fatalf("%+v", got)
	}
}
