package producers

import (
	"bytes"
	"log/slog"
	"os"
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment"
)

// The log ends at offset 10. A file that is not trusted is warned of, and counts as empty.
func TestWhichFileIsTrusted(t *testing.T) {
	ours, anothers := sidefile.Identity{Topic: [16]byte{1}}, sidefile.Identity{Topic: [16]byte{2}}
	file := func(id sidefile.Identity, next int64) []byte {
		return sidefile.Producers{Identity: id, Next: next, All: []sidefile.Producer{{ID: 7, Sequence: 3}}}.Marshal()
	}
	garbled := file(ours, 10)
	garbled[len(garbled)-6] ^= 1
	for name, c := range map[string]struct {
		file           []byte
		snapshot       int64
		trusted, warns bool
	}{
		"none":                         {},
		"ours":                         {file: file(ours, 10), trusted: true},
		"ours, if a snapshot has gone": {file: file(ours, 5), snapshot: 8, trusted: true},
		"one from beyond the end":      {file: file(ours, 11), warns: true},
		"a deleted topic's":            {file: file(anothers, 10), warns: true},
		"a garbled one":                {file: garbled, warns: true},
	} {
		var logged bytes.Buffer
		dir := &segfile.Dir{FS: vfs.Host, Path: t.TempDir(), Logger: slog.New(slog.NewTextHandler(&logged, nil))}
		v := view.New(dir, &recovery.Plan{Segments: []recovery.Segment{{Suffix: segment.Log}}, End: sidefile.Point{Offset: 10}})
		p := &Producers{id: ours, dir: dir, view: v.View, snapshot: c.snapshot}
		if c.file != nil {
			if err := os.WriteFile(p.path(), c.file, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		got, _, err := p.read()
		if err != nil || (len(got.All) == 1) != c.trusted || (got.Next > 0) != c.trusted || (logged.Len() > 0) != c.warns {
			t.Errorf("%s: got %+v, %v, and the warning %q", name, got, err, &logged)
		}
	}
}
