package consumer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log/consumer"
)

func TestAGroupGetsPastRecordsThatAreErasedWhileTheyWait(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			inEveryOrder(t, func(w *world, order consumer.Order) {
				w.fill(1, 7, 3)
				opts := consumer.Options{Order: order, Retry: consumer.Retry{Attempts: consumer.Forever, Delay: time.Minute}}
				opts.Window.Waiting = 100
				seen, erased := new(notes), new(atomic.Bool)
				handle := func(ctx context.Context, m consumer.Message) error {
					switch inMemory := order == consumer.ByPartition && !restart; {
					case string(m.Key) != "k0":
						return seen.handle(ctx, m)
					case inMemory && erased.Load():
						return nil
					default:
						return errBoom
					}
				}
				r := w.run(w.join(), opts, handle)
				passCommitTime()
				equal(w, "erased", must(w.in(0).Erase(w.Context(), []byte("k0"))), 3)
				erased.Store(true)
				if restart {
					w.check(r.stop())
					w.restart(w.disk.Kill())
					r = w.run(w.join(), opts, handle)
				}
				pass(10 * time.Minute)
				w.check(r.stop())
				equal(w, "handled", seen.offsets(), []int64{1, 2, 4, 5})
				equal(w, "the lag", w.lag(), 0)
				equal(w, "the retries", len(w.progress().Retries), 0)
			})
		})
	}
}
