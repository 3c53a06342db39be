package cli_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

func TestBenchKeepsToItsSpaceAndLeavesNothing(t *testing.T) {
	o := newOperator(t, "precious\n")
	o.unchanged(func() {
		type trial struct {
			Sync, Survives string
			Writers        int
			Records, Syncs int64
			Median         int64 `json:"median_ns"`
			Longest        int64 `json:"longest_ns"`
		}
		var got string
		for _, r := range parseJSON[struct{ Trials []trial }](t, o.exits(0, "bench DIR --writers 3 --duration 1h --record-bytes 1000 --max-bytes 10KB --json"))[0].Trials {
			got += fmt.Sprintf("%s %d %s, ", r.Sync, r.Writers, r.Survives)
			if r.Records != 9 || r.Median > r.Longest || r.Sync == "always" && r.Writers == 1 && r.Syncs < r.Records || r.Sync == "manual" && r.Syncs > 0 {
				t.Errorf("got %+v", r)
			}
		}
		wantIn(t, got, "always 1 power cut, always 3 power cut, periodic 1 process crash, periodic 3 process crash, manual 1 process crash, manual 3 process crash")
		o.prints("bench DIR --writers 1 --duration 1ms --max-bytes 1MiB", "always power cut 1 ")
		o.exits(1, "bench DIR/absent", "does not exist")
	})
}

func TestInterruptedBenchLeavesNothing(t *testing.T) {
	o := operator{t, t.TempDir()}
	o.unchanged(func() {
		bench := start(t, o.args("bench DIR --duration 1h --max-bytes 32MiB")...)
		for ; len(bench.done) == 0; time.Sleep(time.Millisecond) { // nothing announces a file
			if logs, _ := filepath.Glob(filepath.Join(o.dir, "*", "*", "*.log")); len(logs) > 0 {
				break
			}
		}
		bench.interrupt()
		(<-bench.done).wantExit(t, 1, "furrow: interrupted\n")
	})
}
