package log_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestVerifyKafkaDirectories(t *testing.T) {
	t.Parallel()
	root := fixtureRoot(t)
	for _, entry := range must(os.ReadDir(root)) {
		if !entry.IsDir() {
			continue
		}
		t.Run(entry.Name(), func(t *testing.T) {
			dir := fixtureLoad(t, entry.Name()).copy(t)
			before := readTree(t, dir)
			want := map[string]error{"corrupt-middle": log.ErrCorrupt, "legacy-v1": log.ErrFormat}[entry.Name()]
			if _, err := log.Verify(t.Context(), dir, log.VerifyOptions{}); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			wantTree(t, dir, before)
		})
	}
}

func TestVerifyTakesATornTailForANote(t *testing.T) {
	t.Parallel()
	dir, logs := twelveBatches(t)
	last := logs[len(logs)-1]
	data := must(os.ReadFile(last))
	check(t, os.WriteFile(last, append(data, data[:30]...), 0o600))
	report, err := log.Verify(t.Context(), dir, log.VerifyOptions{})
	if err != nil || report.Records != 12 || len(report.Notes) != 1 {
		t.Fatalf("%+v, %v", report, err)
	}
}

func TestVerifyBesideAWriter(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	_, p := create(t, dir, log.Config{Sync: log.SyncManual, SegmentBytes: 64 << 10})
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 30_000 && err == nil; i++ {
			_, err = p.Append(value("busy"))
		}
		done <- err
	}()
	for len(done) == 0 {
		if _, err := log.Verify(t.Context(), dir, log.VerifyOptions{}); err != nil {
			t.Error(err)
			break
		}
	}
	check(t, <-done)
	wantErr(t, errOf(log.Repair(t.Context(), dir, log.RepairOptions{})), log.ErrLocked)
}

func TestVerifyAndRepairStopWhenCancelled(t *testing.T) {
	t.Parallel()
	dir, _ := twelveBatches(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantErr(t, errOf(log.Verify(ctx, dir, log.VerifyOptions{})), context.Canceled)
	wantErr(t, errOf(log.Repair(ctx, dir, log.RepairOptions{})), context.Canceled)
}
