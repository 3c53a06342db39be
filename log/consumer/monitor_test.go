package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/quota"
)

func TestTotalsOutlastRunAndLeaveOutTheQuota(t *testing.T) {
	inEveryOrder(t, func(w *world, order consumer.Order) {
		w.fill(2, 10, 3)
		var monitor consumer.Monitor
		opts := consumer.Options{
			Order: order, Monitor: &monitor, Quota: quota.Records(1),
			Retry: consumer.Retry{Attempts: 3}, DeadLetter: w.create("dead", log.Config{}),
		}
		r := w.run(w.join(), opts, func(_ context.Context, m consumer.Message) error {
			time.Sleep(time.Millisecond)
			if m.Offset == 4 {
				return errBoom
			}
			return nil
		})
		pass(time.Millisecond * 1500)
		equal(w, "age", monitor.Stats()[1].Age, time.Millisecond*1500)
		pass(time.Minute)
		w.check(r.stop())
		equal(w, "totals", monitor.Totals(), []consumer.Totals{{Topic: "in", Handled: 18, Dead: 2, Failed: 6, HandlerTime: 24 * time.Millisecond}})
	})
}

func TestWorkersThatCannotRunAtOnceGetOneWarning(t *testing.T) {
	var output bytes.Buffer
	store := must(log.Open(t.TempDir(), log.Options{Logger: slog.New(slog.NewTextHandler(&output, nil))}))
	must(store.EnsureTopic("in", log.Config{Partitions: 2}))
	member := must(consumer.Join(store, "g", "in"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		opts     consumer.Options
		warnings int
	}{
		{consumer.Options{Workers: 2}, 0},
		{consumer.Options{Workers: 8, Order: consumer.ByKey}, 0},
		{consumer.Options{Workers: 8}, 1},
		{consumer.Options{Workers: 8}, 1},
	} {
		equal(t, "error", consumer.Run(ctx, member, c.opts, fail), nil)
		equal(t, "warnings so far", strings.Count(output.String(), "workers=8 partitions=2"), c.warnings)
	}
	equal(t, "error", errors.Join(member.Close(), store.Close()), nil)
	equal(t, "lines", strings.Count(output.String(), "\n"), 1)
}
