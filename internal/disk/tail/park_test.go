package tail

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment/batch"
)

func TestASyncChecksWhatWasUnsyncedWhileTheFileWasParked(t *testing.T) {
	const none = -1
	for name, c := range map[string]struct {
		lost   int64 // the batch that reads as zeros; only the first was synced
		resume bool
		fails  bool
	}{
		"nothing is lost":              {none, false, false},
		"nothing is lost, and resumed": {none, true, false},
		"the first unsynced batch":     {1, false, true},
		"the last batch":               {2, false, true},
		"the last batch, and resumed":  {2, true, true},
		"a synced batch is not read":   {0, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "log")
			w, err := Open(vfs.Host, path, 0, 1<<20, Ahead{})
			check(t, err)
			write := func(offset int64) {
				b, err := batch.Encoding{}.Append(nil, offset, 1, batch.Record{Value: []byte("value")})
				check(t, errors.Join(err, w.Write(b, space.Append)))
			}
			write(0)
			size := w.Size()
			write(1)
			write(2)
			w.Park(size)
			if c.lost != none {
				check(t, vfs.With(vfs.Host, path, vfs.Write, func(f vfs.File) error {
					_, err := f.WriteAt(make([]byte, size), c.lost*size)
					return err
				}))
			}
			if c.resume {
				check(t, w.Resume())
				defer func() { check(t, w.Close()) }()
				write(3)
			}
			check(t, w.Trim())
			info, err := os.Stat(path)
			check(t, err)
			if err := w.Sync(); (err != nil) != c.fails || w.IsParked() == c.resume || info.Size() != w.Size() {
				t.Errorf("Sync returns %v; parked: %t; %d bytes of %d hold batches", err, w.IsParked(), w.Size(), info.Size())
			}
		})
	}
}
