package tail

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
)

const minBytes = 256 << 10

// counted notes how many bytes are written to a file.
type counted struct {
	vfs.File
	written int64
	longest int
}

func (c *counted) WriteAt(b []byte, at int64) (int, error) {
	c.written += int64(len(b))
	c.longest = max(c.longest, len(b))
	return c.File.WriteAt(b, at)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWriter(t *testing.T, ahead Ahead) (*Writer, *counted) {
	t.Helper()
	w, err := Open(vfs.Host, filepath.Join(t.TempDir(), "log"), 0, 1<<30, ahead)
	check(t, err)
	t.Cleanup(func() { check(t, w.Close()) })
	if err := w.allocate(4 * minBytes); errors.Is(err, errors.ErrUnsupported) {
		t.Skip("this file system cannot allocate ahead")
	}
	file := &counted{File: w.file}
	w.file = file
	return w, file
}

func TestZerosGoOnlyAheadOfAStreamOfSmallWrites(t *testing.T) {
	for _, c := range []struct {
		name        string
		ahead       Ahead
		size, count int64
		zeroed      bool
	}{
		{"small", Ahead{MinBytes: minBytes}, 1000, 700, true},
		{"without mapping", Ahead{MinBytes: minBytes, NoMapping: true}, 1000, 700, true},
		{"few", Ahead{MinBytes: minBytes}, 1000, 60, false},
		{"large", Ahead{MinBytes: minBytes}, 40_000, 20, false},
		{"copy on write", Ahead{}, 1000, 700, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, file := newWriter(t, c.ahead)
			var want []byte
			for i := range c.count {
				b := bytes.Repeat([]byte{byte(i%255 + 1)}, int(c.size))
				check(t, w.Write(b, space.Append))
				w.ZeroAhead(c.size)
				want = append(want, b...)
			}
			minZeros, maxZeros := int64(0), int64(0)
			if c.zeroed {
				minZeros, maxZeros = w.size-minBytes/4-c.size, w.size+minBytes
			}
			if got := file.written - w.size; got < minZeros || got > maxZeros {
				t.Errorf("wrote %d zeros beside %d bytes, want from %d to %d", got, w.size, minZeros, maxZeros)
			}
			if c.zeroed && file.longest > 4096 {
				t.Errorf("wrote %d zeros at once, which makes a large folio", file.longest)
			}
			check(t, w.Trim())
			got, err := os.ReadFile(w.path)
			check(t, err)
			if !bytes.Equal(got, want) {
				t.Error("the file does not hold what was written")
			}
		})
	}
}

// A store at its cap trims every file for each append that it refuses.
func TestZerosAreNotWrittenAgainAfterEachTrim(t *testing.T) {
	w, file := newWriter(t, Ahead{MinBytes: minBytes})
	check(t, w.Write(make([]byte, minBytes), space.Append))
	for range 100 {
		check(t, w.Trim())
		check(t, w.Write(make([]byte, 1000), space.Append))
		w.ZeroAhead(1000)
	}
	if got := file.written - w.size; got != 0 {
		t.Errorf("wrote %d zeros, want none", got)
	}
}

func TestZerosDoNotHideThatAFileWasShortened(t *testing.T) {
	w, _ := newWriter(t, Ahead{MinBytes: minBytes})
	// Zeros from here on would bring the file back to its full length.
	check(t, w.Write(make([]byte, 3*minBytes), space.Append))
	check(t, os.Truncate(w.path, 100))
	check(t, w.Write([]byte{1}, space.Append))
	w.ZeroAhead(1)
	if err := w.Sync(); !errors.Is(err, ErrBroken) {
		t.Fatalf("got %v, want ErrBroken", err)
	}
}
