package cleaner

import (
	"errors"
	"log/slog"
	"math"
	"os"
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// logOf returns a log with a batch for each character of spec. A dot is a plain record, t
// one of a transaction of this store's, and + the commit of that.
func logOf(t *testing.T, spec string) Log {
	t.Helper()
	var file []byte
	tracker, producer := txn.NewTracker(sidefile.State{}), batch.Producer{ID: txn.FirstID, Transactional: true}
	for offset, c := range spec {
		var b batch.Batch
		b, err := batch.Encoding{}.Append(nil, 0, 1, batch.Record{})
		if err != nil {
			t.Fatal(err)
		}
		switch c {
		case 't':
			b.SetProducer(producer)
			producer.Sequence++
		case '+':
			b = batch.Encoding{}.AppendMarker(nil, 1, producer, batch.Commit)
			producer.ID, producer.Sequence = producer.ID+1, 0
		}
		b.SetBaseOffset(int64(offset))
		tracker.Observe(b)
		file = append(file, b...)
	}
	dir := &segfile.Dir{FS: vfs.Host, Path: t.TempDir(), Pool: segfile.NewPool(2), Logger: slog.New(slog.DiscardHandler)}
	dir.IndexInterval.Store(4096)
	if err := os.WriteFile(dir.File(0, segment.Log), file, 0o600); err != nil {
		t.Fatal(err)
	}
	end := sidefile.Point{Offset: int64(len(spec)), Position: int64(len(file))}
	v := view.New(dir, &recovery.Plan{Segments: []recovery.Segment{{Suffix: segment.Log}}, End: end})
	t.Cleanup(func() { v.Close(func() {}) })
	return Log{View: v, Txns: tracker}
}

func TestTheBoundsThatATruncationChooses(t *testing.T) {
	for name, c := range map[string]struct {
		spec       string
		choose     Truncation
		start, end int64
		err        error
	}{
		"after the last":           {"...", After(2), 0, 3, nil},
		"after none":               {"...", After(-1), 0, 0, nil},
		"after the end":            {"...", After(3), 0, 0, logerr.ErrOutOfRange},
		"before the start":         {"...", After(-2), 0, 0, logerr.ErrOutOfRange},
		"before a transaction":     {".tt+", After(0), 0, 1, nil},
		"between two":              {"t+t+", After(1), 0, 2, nil},
		"inside one":               {".tt+", After(1), 0, 0, logerr.ErrInvalid},
		"before its marker":        {".t.+", After(2), 0, 0, logerr.ErrInvalid},
		"inside one that is open":  {".t..", After(2), 0, 0, logerr.ErrInvalid},
		"a reset":                  {".t", Reset(9), 9, 9, nil},
		"a reset below zero":       {"..", Reset(-1), 0, 0, logerr.ErrInvalid},
		"a reset with no room":     {"..", Reset(math.MaxInt64), 0, 0, logerr.ErrInvalid},
		"beginning a new log":      {"", Begin(9), 9, 9, nil},
		"beginning one that began": {"..", Begin(9), 0, 2, nil},
	} {
		start, end, err := c.choose(logOf(t, c.spec), 0, int64(len(c.spec)))
		if !errors.Is(err, c.err) || err == nil && (start != c.start || end != c.end) {
			t.Errorf("%s: got %d to %d, %v; want %d to %d, %v", name, start, end, err, c.start, c.end, c.err)
		}
	}
}
