package main

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestTheMirrorResumesAndRefusesAnotherSource(t *testing.T) {
	dir := t.TempDir()
	var out strings.Builder
	for range 2 {
		if err := run(t.Context(), dir, &out); err != nil {
			t.Fatal(err)
		}
	}
	if lines := strings.Split(out.String(), "\n"); len(lines) != 7 || lines[5] != "the mirror has 3 hoes at offset 5" {
		t.Fatalf("it printed:\n%s", &out)
	}

	store, err := log.Open(filepath.Join(dir, "source"), log.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(store.Topics()[0].Partitions()[0].TruncateAfter(4), store.Close()); err != nil {
		t.Fatal(err)
	}
	if err := run(t.Context(), dir, &out); !errors.Is(err, log.ErrConflict) {
		t.Fatalf("got %v from a source that was cut", err)
	}
}
