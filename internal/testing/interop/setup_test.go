package interop

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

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
		if !equal(got[i], want[i]) {
			t.Fatalf("record %d:\n got %s\nwant %s", i, describe(got[i]), describe(want[i]))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
}

func equal(a, b log.Record) bool {
	same := func(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }
	return a.Offset == b.Offset && a.Time.Equal(b.Time) && same(a.Key, b.Key) && same(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b log.Header) bool {
			return a.Key == b.Key && same(a.Value, b.Value)
		})
}

func describe(r log.Record) string {
	show := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%.32q (%d bytes)", b, len(b))
	}
	parts := []string{fmt.Sprintf("offset %d, time %s, key %s, value %s",
		r.Offset, r.Time.UTC().Format(time.RFC3339Nano), show(r.Key), show(r.Value))}
	for _, h := range r.Headers {
		parts = append(parts, fmt.Sprintf("header %q %s", h.Key, show(h.Value)))
	}
	return strings.Join(parts, ", ")
}
