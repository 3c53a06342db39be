package log_test

import (
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// A logger's handler can panic under the lock. Here the disk stands in for it.
func TestAPanicLeavesTheAppendLockFree(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		disk := simfs.New(simfs.Traits{Plain: true}, 0)
		dir, unmount := disk.Mount()
		t.Cleanup(unmount)
		s, p := create(t, dir, log.Config{Sync: mode})
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Write && strings.HasSuffix(call.Path, ".log") {
				disk.Intercept(nil)
				panic("under the lock")
			}
			return nil
		})
		func() {
			defer func() {
				if recover() == nil {
					t.Fatalf("%v: the append did not panic", mode)
				}
			}()
			_, _ = p.Append(value("lost"))
		}()
		check(t, errOf(p.Append(value("next"))))
		check(t, s.Close())
	}
}
