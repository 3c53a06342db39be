package follower

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
)

func TestWhatTheStateFileTellsAFollower(t *testing.T) {
	known := sidefile.State{Identity: sidefile.Identity{Topic: [16]byte{1}}, Recovery: sidefile.Point{Offset: 5, Position: 500}}
	for name, c := range map[string]struct {
		edit            func(*sidefile.State)
		durable, resume int64 // resume is where the next read of the tail begins
		relist          bool
		err             error
	}{
		"nothing new":               {func(*sidefile.State) {}, 5, 5, false, nil},
		"a sync":                    {func(s *sidefile.State) { s.Recovery.Offset = 8 }, 8, 8, false, nil},
		"less than it has read":     {func(s *sidefile.State) { s.Recovery.Offset = 2 }, 2, 5, false, nil},
		"a roll":                    {func(s *sidefile.State) { s.Recovery = sidefile.Point{Offset: 5, Segment: 5} }, 5, 5, true, nil},
		"a new start":               {func(s *sidefile.State) { s.Start = 3 }, 5, 5, true, nil},
		"a truncation":              {func(s *sidefile.State) { s.Truncations, s.TruncatedTo = 1, 4 }, 0, 5, false, truncatedError{4}},
		"another topic of its name": {func(s *sidefile.State) { s.Topic[0]++ }, 0, 5, false, logerr.ErrNotFound},
	} {
		saved, seen := known, known
		c.edit(&saved)
		dir := &segfile.Dir{FS: vfs.Host, Path: t.TempDir()}
		if err := os.WriteFile(filepath.Join(dir.Path, sidefile.StateName), saved.Marshal(), 0o600); err != nil {
			t.Fatal(err)
		}
		plan := &recovery.Plan{Source: recovery.Source{ID: known.Identity}, End: known.Recovery}
		f := &Follower{dir: dir, txns: new(txn.Tracker), plan: plan, hadState: true}
		durable, relist, err := f.learnFromState(&seen, false)
		if durable != c.durable || seen.Recovery.Offset != c.resume || relist != c.relist || !errors.Is(err, c.err) {
			t.Errorf("%s: durable below %d, resumes at %d, lists again: %t, %v", name, durable, seen.Recovery.Offset, relist, err)
		}
	}
}
