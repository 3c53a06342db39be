package log_test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

// New entries must not be written behind a hole, where the missing ones would read as zeros.
func TestAShortenedIndexIsNotExtended(t *testing.T) {
	t.Parallel()
	dir, cfg := t.TempDir(), log.Config{Sync: log.SyncManual, IndexInterval: 1}
	var want []log.Record
	grow := func(p *log.Partition, n int) {
		for range n {
			want = append(want, appendAll(t, p, log.Record{Time: time.UnixMilli(int64(10 * len(want)))})...)
		}
	}
	_, p := create(t, dir, cfg)
	grow(p, 600) // more than are gathered before a write
	check(t, os.Truncate(partitionFiles(t, dir, ".timeindex")[0], 0))
	grow(p, 600)
	wantLookups(t, p, want)
}

func TestShorteningAnOpenIndexFromOutsideChangesNoAnswer(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be shortened")
	}
	st := buildStore(t, 80)
	for _, readOnly := range []bool{true, false} {
		for _, suffix := range []string{".index", ".timeindex"} {
			for _, size := range []int64{0, 13} {
				t.Run(fmt.Sprint(suffix, " to ", size, ", read-only ", readOnly), func(t *testing.T) {
					dir, want := st.files.write(t), st.records
					_, p := reopen(t, dir, log.Options{ReadOnly: readOnly})
					wantLookups(t, p, want)
					for _, index := range partitionFiles(t, dir, suffix) {
						check(t, os.Truncate(index, size))
					}
					wantLookups(t, p, want)
					if !readOnly {
						want = slices.Concat(want, fill(t, p, seeded.Rand(t), 20))
						wantLookups(t, p, want)
					}
					wantLog(t, p, want)
				})
			}
		}
	}
}
