package log_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
)

// Each file call of a store's life fails in turn, from an Open that has two
// topics to recover to its Close.
func TestNothingOutlivesAFailedOpenOrAFailedCall(t *testing.T) {
	st := buildStore(t, 30)
	last := st.logs[len(st.logs)-1]
	crashed := st.files.with(stateFile, st.newState).with(last, slices.Concat(st.files[last], []byte("torn")))
	crashed["u-0/00000000000000000000.log"] = st.files[st.logs[0]]
	injected := errors.New("injected")
	for _, readOnly := range []bool{true, false} {
		refused := 0
		for n, reached := int64(1), true; reached; n++ {
			dir := crashed.write(t)
			var calls atomic.Int64
			files := spyOn(t, dir, func(fileCall) error {
				// A read-only open looks a second time, so there the failure lasts.
				if call := calls.Add(1); call == n || call > n && readOnly {
					return injected
				}
				return nil
			})
			synctest.Test(t, func(t *testing.T) {
				if s, err := log.Open(dir, log.Options{ReadOnly: readOnly, Logger: quiet}); err != nil {
					wantErr(t, err, injected)
					refused++
				} else {
					if topic, err := s.Topic("t"); err == nil {
						_, _ = topic.Append(log.Record{Value: make([]byte, 6000)})
						_, _ = topic.Partitions()[0].OffsetAt(time.UnixMilli(0))
					}
					_ = s.Close()
				}
				wantNothingHeld(t, files, dir)
				wantNoGoroutines(t)
			})
			reached = calls.Load() >= n
		}
		if refused < 10 {
			t.Fatalf("only %d opens failed", refused)
		}
	}
}
