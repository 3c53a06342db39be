package recovery

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
)

func TestWhichPartOfAnEntryIsReplayed(t *testing.T) {
	state := sidefile.State{Truncations: 2, Recovery: sidefile.Point{Segment: 10, Position: 100}}
	for name, c := range map[string]struct {
		truncations, segment, position int64
		want                           string
	}{
		"at the point":            {2, 10, 100, "abcd"},
		"beyond the point":        {2, 10, 200, "abcd"},
		"across the point":        {2, 10, 97, "d"},
		"up to the point":         {2, 10, 96, ""},
		"below the point":         {2, 10, 0, ""},
		"in an earlier segment":   {2, 9, 200, ""},
		"in a later segment":      {2, 11, 0, "abcd"},
		"before a truncation":     {1, 10, 100, ""},
		"after a lost truncation": {3, 10, 100, ""},
	} {
		e := journal.Entry{Truncations: c.truncations, Segment: c.segment, Position: c.position, Bytes: []byte("abcd")}
		got, due := dueForReplay(e, state)
		if due != (c.want != "") || due && (string(got.Bytes) != c.want || got.End() != e.End()) {
			t.Errorf("%s: %t, %q at %d", name, due, got.Bytes, got.Position)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantReads requires that every range of a file, and each way to learn its size, agree with want.
func wantReads(t *testing.T, fsys vfs.FS, path, want string) {
	t.Helper()
	f, err := fsys.Open(path, vfs.Read)
	must(t, err)
	defer f.Close()
	stat, statErr := fsys.Stat(path)
	_, identified, identifyErr := fsys.Identify(path)
	info, infoErr := f.Info()
	size, err := f.Size()
	must(t, errors.Join(statErr, identifyErr, infoErr, err))
	if n := int64(len(want)); [4]int64{stat.Size, identified, info.Size, size} != [4]int64{n, n, n, n} {
		t.Fatalf("the sizes are %d, %d, %d and %d, want %d", stat.Size, identified, info.Size, size, n)
	}
	for from := range len(want) + 2 {
		for to := from + 1; to < len(want)+3; to++ {
			buffer := []byte("????????????????")[:to-from]
			n, err := f.ReadAt(buffer, int64(from))
			if string(buffer[:n]) != want[min(from, len(want)):min(to, len(want))] || errors.Is(err, io.EOF) != (to > len(want)) {
				t.Fatalf("from %d to %d of %q: got %q, %v", from, to, want, buffer[:n], err)
			}
		}
	}
}

func TestAnOverlayReadsAsTheReplayedFileDoes(t *testing.T) {
	for name, c := range map[string]struct {
		stored  string
		entries map[int64]string
		limit   int64
		want    string
	}{
		"an empty file":       {"", map[int64]string{0: "abc"}, 99, "abc"},
		"a hole":              {"a..de", map[int64]string{1: "bc"}, 99, "abcde"},
		"across the end":      {"ab.", map[int64]string{2: "cde"}, 99, "abcde"},
		"beyond the end":      {"a", map[int64]string{3: "de"}, 99, "a\x00\x00de"},
		"overlapping":         {"a", map[int64]string{1: "bcd", 2: "cde"}, 99, "abcde"},
		"limited in an entry": {"a", map[int64]string{1: "bcd", 5: "f"}, 3, "abc"},
		"limited in the file": {"a...", map[int64]string{1: "bcde"}, 2, "ab.."},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "log")
			must(t, os.WriteFile(path, []byte(c.stored), 0o600))
			var entries []journal.Entry
			for position, text := range c.entries {
				entries = append(entries, journal.Entry{Position: position, Bytes: []byte(text)})
			}
			lacking, err := findLacking(vfs.Host, path, entries)
			must(t, err)
			lacking.truncate(c.limit)
			patched := &overlay{vfs.Host, map[string]*patch{path: lacking}}
			wantReads(t, patched, path, c.want)
			wantReads(t, vfs.Host, path, c.stored)

			must(t, vfs.With(vfs.Host, path, vfs.Write, lacking.writeTo))
			wantReads(t, vfs.Host, path, c.want)
			must(t, vfs.Replace(vfs.Host, path, []byte("z")))
			wantReads(t, patched, path, "z")
		})
	}
}
