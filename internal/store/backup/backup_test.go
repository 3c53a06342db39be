package backup

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

func directoryWith(t *testing.T, files map[string]string) directory {
	t.Helper()
	d := directory{vfs.Host, t.TempDir()}
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(d.path(name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(d.path(name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

func TestClaim(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  error
	}{
		"empty":                    {},
		"a mount point":            {files: map[string]string{"lost+found/x": ""}},
		"an interrupted first run": {files: map[string]string{pendingName: ""}},
		"somebody's files":         {map[string]string{"notes.txt": ""}, logerr.ErrConflict},
		"a store":                  {map[string]string{catalog.FileName: "{}"}, logerr.ErrConflict},
		"a garbled manifest":       {map[string]string{manifestName: "{"}, logerr.ErrCorrupt},
		"a newer manifest":         {map[string]string{manifestName: `{"format":99}`}, logerr.ErrFormat},
	} {
		target, err := Claim(vfs.Host, directoryWith(t, c.files).root, catalog.ID{1})
		if err == nil {
			err = target.Close()
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestViewShowsWhatRecoverLeaves(t *testing.T) {
	grown, replaced := segment.Name(5, segment.Log), segment.Name(0, segment.Log)
	for name, c := range map[string]struct {
		complete bool
		files    map[string]file
		want     map[string]string
	}{
		"before the switch": {false, map[string]file{grown: {Size: 3}}, map[string]string{grown: "old", replaced: "old"}},
		"after the switch": {
			true, map[string]file{grown: {Size: 6}, replaced: {Size: 3, Staged: true}}, map[string]string{grown: "oldnew", replaced: "new"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := directoryWith(t, map[string]string{
				catalog.FileName: "", "t-0/" + grown: "oldnew", "t-0/" + replaced: "old", "t-0/" + replaced + stagedSuffix: "new",
			})
			if err := d.savePending(&manifest{Complete: c.complete, Partitions: map[string]contents{"t-0": {Files: c.files}}}); err != nil {
				t.Fatal(err)
			}
			check := func(how string, fsys vfs.FS) {
				for file, want := range c.want {
					if got, err := vfs.ReadText(fsys, d.path("t-0", file)); err != nil || string(got) != want {
						t.Errorf("%s: %s holds %q, %v; want %q", how, file, got, err, want)
					}
				}
			}
			viewed, err := View(vfs.Host, d.root)
			if err != nil {
				t.Fatal(err)
			}
			check("viewed", viewed)
			if err := Recover(vfs.Host, d.root); err != nil {
				t.Fatal(err)
			}
			check("recovered", vfs.Host)
		})
	}
}
