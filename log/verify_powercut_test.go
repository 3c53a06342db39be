package log_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func TestVerifyFindsNoDamageAfterAPowerCut(t *testing.T) {
	t.Parallel()
	rng := seeded.Rand(t)
	holes := 0
	for _, mode := range []log.SyncMode{log.SyncAlways, log.SyncPeriodic, log.SyncManual} {
		for _, traits := range []simfs.Traits{{}, {Plain: true}} {
			for _, image := range powerCutsWhileAppending(t, simfs.New(traits, rng.Uint64()), mode, rng.Uint64()) {
				root, unmount := image.Mount()
				dir := filepath.Join(root, "store")
				report, err := log.Verify(t.Context(), dir, log.VerifyOptions{})
				check(t, err)
				if dry := must(log.Repair(t.Context(), dir, log.RepairOptions{DryRun: true})); len(dry.Damage) > 0 {
					t.Fatalf("a dry run finds %v", dry.Damage)
				}
				if strings.Contains(strings.Join(report.Notes, "\n"), "has a hole") {
					holes++
					must(log.Repair(t.Context(), dir, log.RepairOptions{}))
					check(t, errOf(log.Verify(t.Context(), dir, log.VerifyOptions{})))
					s, p := reopen(t, dir, log.Options{})
					if got := must(drain(p.Records(log.Oldest))); int64(len(got)) != report.Records {
						t.Fatalf("Repair kept %d of %d intact records", len(got), report.Records)
					}
					check(t, s.Close())
				}
				unmount()
			}
		}
	}
	if holes == 0 {
		t.Error("no power cut left a hole")
	}
}

// powerCutsWhileAppending returns what a power cut might leave before each sync of
// a store that fills a few segments, and is closed.
func powerCutsWhileAppending(t *testing.T, disk *simfs.Disk, mode log.SyncMode, seed uint64) (images []*simfs.Disk) {
	root, unmount := disk.Mount()
	defer unmount()
	s, p := create(t, filepath.Join(root, "store"), log.Config{Sync: mode, SegmentBytes: 4096})
	var mu sync.Mutex
	disk.Intercept(func(call simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < 4 && (call.Op == simfs.Sync || call.Op == simfs.SyncDir); i++ {
			images = append(images, disk.PowerCut(seed+uint64(len(images))))
		}
		return nil
	})
	for range 40 {
		must(p.Append(log.Record{Value: bytes.Repeat([]byte("v"), 300)}))
	}
	check(t, s.Close())
	return images
}

func TestVerifyTellsAHolePastTheRecoveryPointFromDamage(t *testing.T) {
	t.Parallel()
	dir, logs := twelveBatches(t)
	tail := append(flipped(plainBatches(12, 13), 30), plainBatches(13, 15)...)
	check(t, os.WriteFile(logs[2], append(must(os.ReadFile(logs[2])), tail...), 0o600))
	if report := must(log.Verify(t.Context(), dir, log.VerifyOptions{})); len(report.Notes) != 1 || report.Records != 14 {
		t.Errorf("%+v", report)
	}

	check(t, os.WriteFile(logs[2], flipped(must(os.ReadFile(logs[2])), 100), 0o600))
	report, err := log.Verify(t.Context(), dir, log.VerifyOptions{})
	wantErr(t, err, log.ErrCorrupt)
	wantOffsetsLost(t, report.Damage, []int64{8})
}

func TestWithoutARecoveryPointAHoleIsDamage(t *testing.T) {
	t.Parallel()
	dir, logs := twelveBatches(t)
	check(t, os.WriteFile(logs[2], flipped(must(os.ReadFile(logs[2])), 100), 0o600))
	check(t, os.Remove(filepath.Join(dir, "t-0", "furrow.state")))
	report, err := log.Verify(t.Context(), dir, log.VerifyOptions{})
	wantErr(t, err, log.ErrCorrupt)
	wantOffsetsLost(t, report.Damage, []int64{8})
}
