package interop

import (
	"log/slog"
	"testing"

	"github.com/furrow/furrow/internal/testing/recordtest"
	"github.com/furrow/furrow/log"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, dir string) *log.Store {
	t.Helper()
	s, err := log.Open(dir, log.Options{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { _ = s.Close() }) // for a test that stops early; the others check Close
	return s
}

func wantRecords(t *testing.T, got, want []log.Record) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !recordtest.Equal(got[i], want[i]) {
			t.Fatalf("record %d:\n got %s\nwant %s", i, recordtest.Describe(got[i]), recordtest.Describe(want[i]))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
}
