package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

var hints = map[string]func(syscall.Conn, int64, int64) error{"ReadAhead": ReadAhead, "Drop": Drop}

// syncedFile returns a file that is both on disk and cached. It is written in
// one call, which gives it large folios where the file system has them.
func syncedFile(t *testing.T, size int64) *os.File {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "data"))
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	_, err = f.Write(make([]byte, size))
	must(t, err)
	must(t, f.Sync())
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type failingConn struct{ err error }

func (c failingConn) SyscallConn() (syscall.RawConn, error) { return nil, c.err }

func TestUnsupportedFiles(t *testing.T) {
	files := []syscall.Conn{failingConn{errors.ErrUnsupported}}
	if runtime.GOOS != "linux" {
		files = append(files, syncedFile(t, 100))
	}
	for _, f := range files {
		for name, hint := range hints {
			if err := hint(f, 0, 100); err != nil {
				t.Errorf("%s(%T) = %v, want nil", name, f, err)
			}
		}
		if _, _, err := Resident(f); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("Resident(%T) = %v, want ErrUnsupported", f, err)
		}
	}
}

func TestNegativeRangesAreInvalid(t *testing.T) {
	f := syncedFile(t, 100)
	for name, hint := range hints {
		for _, r := range [][2]int64{{-1, 10}, {10, -1}} {
			if err := hint(f, r[0], r[1]); !errors.Is(err, fs.ErrInvalid) {
				t.Errorf("%s(%d, %d) = %v, want ErrInvalid", name, r[0], r[1], err)
			}
		}
	}
}
