package keyindex

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDir(t *testing.T) *segfile.Dir {
	return &segfile.Dir{FS: vfs.Host, Path: t.TempDir(), Pool: segfile.NewPool(8)}
}

func load(t *testing.T, dir *segfile.Dir, truncations, start, durable int64) *Index {
	t.Helper()
	x, err := Load(dir, truncations, start, durable)
	check(t, err)
	t.Cleanup(x.Close)
	return x
}

func TestNewestBelowAgreesWithAScan(t *testing.T) {
	rng, x := seeded.Rand(t), load(t, newDir(t), 0, 0, 0)
	// Low keys have many blocks of entries, and high ones none.
	randomKey := func() []byte { return fmt.Append(nil, rng.IntN(1<<rng.IntN(12))) }
	var log []string
	for _, records := range []int{3000, 300, 20, 200, 50} {
		check(t, x.Flush(0))
		for range records {
			key := randomKey()
			x.Add(key, int64(len(log)))
			log = append(log, string(key))
		}
		for range 200 {
			key, limit := randomKey(), len(log)-rng.IntN(1+rng.IntN(len(log)))
			var want []int64
			for offset, k := range slices.Backward(log[:limit]) {
				if k == string(key) {
					want = append(want, int64(offset))
				}
			}
			got := make([]int64, 1+rng.IntN(200))
			n, err := x.NewestBelow(Hash(key), int64(limit), got)
			check(t, err)
			if n > len(want) || n == 0 && len(want) > 0 || !slices.Equal(got[:n], want[:n]) {
				t.Fatalf("key %s below %d: got %v, want the first of %v", key, limit, got[:n], want)
			}
		}
	}
	if len(x.runs) != 2 {
		t.Errorf("%d runs, want the last three merged into one", len(x.runs))
	}
}

// TestWhichRunsAreLoaded starts from two runs, of offsets 0 to 100 and 100 to 110.
func TestWhichRunsAreLoaded(t *testing.T) {
	const all = math.MaxInt64
	for name, c := range map[string]struct {
		truncations, start, durable int64
		garbleFirst                 bool
		next                        int64
		files                       int
	}{
		"both":                          {durable: 110, next: 110, files: 2},
		"none beyond what is durable":   {durable: 109, next: 100, files: 1},
		"none from before a truncation": {truncations: 1, durable: all},
		"one that the start is in":      {start: 50, durable: all, next: 110, files: 2},
		"none below the start":          {start: 100, durable: all, next: 110, files: 1},
		"none from a garbled one on":    {durable: all, garbleFirst: true},
	} {
		dir := newDir(t)
		x := load(t, dir, 0, 0, 0)
		for _, end := range []int64{100, 110} {
			for x.Next() < end {
				x.Add([]byte("key"), x.Next())
			}
			check(t, x.Flush(0))
		}
		if c.garbleFirst {
			data, err := os.ReadFile(x.runs[0].Path())
			check(t, err)
			data[20] ^= 1
			check(t, os.WriteFile(x.runs[0].Path(), data, 0o600))
		}
		next := load(t, dir, c.truncations, c.start, c.durable).Next()
		files, err := filepath.Glob(filepath.Join(dir.Path, "*"+sidefile.KeysSuffix))
		check(t, err)
		if next != c.next || len(files) != c.files {
			t.Errorf("%s: goes on at %d with %d files, want %d with %d", name, next, len(files), c.next, c.files)
		}
	}
}
