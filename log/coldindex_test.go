package log_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

// The active segment's index shares a lock with its appender, so a search must
// not read all of it to check it, as it does for a rolled segment.
func TestASearchDoesNotReadTheActiveIndexThrough(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	skipUnlessMappable(t, dir)
	var reads atomic.Int64
	spyOn(t, dir, func(c fileCall) error {
		if c.op == "read" && strings.HasSuffix(c.path, "index") {
			reads.Add(1)
		}
		return nil
	})
	_, p := create(t, dir, log.Config{Sync: log.SyncManual, IndexInterval: 1})
	for i := range int64(1000) { // enough for entries to reach the files
		appendAll(t, p, log.Record{Time: time.UnixMilli(i)})
	}
	if offset, err := p.OffsetAt(time.UnixMilli(100)); offset != 100 || err != nil || reads.Load() > 0 {
		t.Fatalf("got %d, %v, after %d reads of an index", offset, err, reads.Load())
	}
}
