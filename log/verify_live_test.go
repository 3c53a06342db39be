package log_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/furrow/furrow/log"
)

// verifyAround verifies a live store of four segments again and again, and has its writer
// make a change before each of Verify's calls on the file system in turn.
func verifyAround(t *testing.T, change func(*log.Store, *log.Partition) error) {
	t.Helper()
	stride := 1
	if testing.Short() {
		stride = 5
	}
	for at, reached := 0, true; reached; at += stride {
		dir := t.TempDir()
		spyOn(t, dir, nil) // spares the writer its syncs
		s, p := create(t, dir, log.Config{Sync: log.SyncManual, SegmentBytes: 4096, Compact: true})
		for i := range 14 {
			must(p.Append(log.Record{Key: fmt.Append(nil, i%11), Value: make([]byte, 900)}))
		}
		check(t, p.Sync())

		calls := 0
		reached = false
		spyOn(t, dir, func(fileCall) error {
			if calls == at {
				reached = true
				check(t, change(s, p))
			}
			calls++
			return nil
		})
		if _, err := log.Verify(t.Context(), dir, log.VerifyOptions{}); err != nil {
			t.Fatalf("with the change before call %d: %v", at, err)
		}
		check(t, s.Close())
	}
}

func TestVerifyTakesNoRemovalForDamage(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	for name, change := range map[string]func(*log.Store, *log.Partition) error{
		"start":      func(_ *log.Store, p *log.Partition) error { return p.TruncateBefore(9) },
		"end":        func(_ *log.Store, p *log.Partition) error { return p.TruncateAfter(5) },
		"reset":      func(_ *log.Store, p *log.Partition) error { return p.Reset(100) },
		"compaction": func(_ *log.Store, p *log.Partition) error { return p.Compact(ctx) },
		"erasure":    func(_ *log.Store, p *log.Partition) error { return errOf(p.Erase(ctx, []byte("2"), []byte("7"))) },
		"deletion":   func(s *log.Store, _ *log.Partition) error { return s.DeleteTopic("t") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			verifyAround(t, change)
		})
	}
}

func TestVerifyFindsDamageBesideARemoval(t *testing.T) {
	t.Parallel()
	dir, logs := twelveBatches(t)
	_, p := reopen(t, dir, log.Options{})
	data := must(os.ReadFile(logs[1]))
	data[100]++
	check(t, os.WriteFile(logs[1], data, 0o600))
	spyOn(t, dir, func(c fileCall) error {
		if c.op == "open" && c.path == logs[0] {
			return p.TruncateBefore(4)
		}
		return nil
	})
	report, err := log.Verify(t.Context(), dir, log.VerifyOptions{})
	if !errors.Is(err, log.ErrCorrupt) || len(report.Damage) != 1 || report.Damage[0].File != logs[1] {
		t.Fatalf("%v: %v", err, report.Damage)
	}
}
