package tail

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// mappings notes what is mapped of a file.
type mappings struct {
	vfs.File
	count   int
	largest int64
}

func (m *mappings) Map(off, n int64) (vfs.Mapping, error) {
	m.count, m.largest = m.count+1, max(m.largest, n)
	return m.File.Map(off, n)
}

func TestTheMappingMovesWithTheEnd(t *testing.T) {
	const size, count, minWindow = 1000, 24_000, 64 << 10
	path := filepath.Join(t.TempDir(), "log")
	w, err := Open(vfs.Host, path, 0, 1<<30, Ahead{MinBytes: minWindow})
	check(t, err)
	defer func() { check(t, w.Close()) }()
	check(t, w.Write([]byte{1}, space.Append))
	probe, err := w.file.Map(0, 1)
	if err == nil {
		err = errors.Join(w.allocate(minWindow), probe.Populate(0, 1), probe.Close())
	}
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("this system cannot write through a mapping")
	}
	check(t, err)
	file := &mappings{File: w.file}
	w.file = file

	want, mapped := []byte{1}, 0
	for i := range count {
		b := fmt.Appendf(nil, "%0*d", size, i)
		want = append(want, b...)
		room := w.Room(size, int64(i/10)) // 10 MB a second
		if room == nil {
			check(t, w.Write(b, space.Append))
			continue
		}
		check(t, vfs.Guard(func() { copy(room[:size], b) }))
		w.Advance(size)
		mapped++
	}
	check(t, w.Trim())
	got, err := os.ReadFile(path)
	check(t, err)
	if !bytes.Equal(got, want) {
		t.Error("the file does not hold what was appended")
	}
	if file.largest > 4<<20 || file.count > 16 || mapped < count*9/10 {
		t.Errorf("%d mappings of up to %d bytes took %d of %d appends", file.count, file.largest, mapped, count)
	}
}
func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
