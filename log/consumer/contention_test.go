package consumer_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// On a real clock, turns are recalled and keys moved while workers are in the
// middle of them. The counts have no lock, so the race detector checks the order too.
func TestQuickHandlersUnderRebalancesInRealTime(t *testing.T) {
	const partitions, records, keys = 3, 30_000, 50
	store := must(log.Open(t.TempDir(), log.Options{}))
	defer store.Close()
	for _, p := range must(store.EnsureTopic("in", log.Config{Partitions: partitions, Sync: log.SyncManual})).Partitions() {
		recs := make([]log.Record, 10*keys)
		for i := range recs {
			recs[i].Key = []byte(strconv.Itoa(i % keys))
		}
		for range records / len(recs) {
			must(p.Append(recs...))
		}
	}
	for order, behind := range map[consumer.Order]int64{consumer.ByPartition: 1, consumer.ByKey: keys, consumer.Unordered: records} {
		var counts [partitions][records]uint8
		var handled atomic.Int64
		ctx, done := context.WithTimeout(t.Context(), 2*time.Minute)
		opts := consumer.Options{Workers: 4, Order: order, Retry: consumer.Retry{Attempts: 2, Delay: time.Microsecond}}
		var members sync.WaitGroup
		for range 2 {
			members.Go(func() {
				m := must(consumer.Join(store, order.String(), "in"))
				defer m.Close()
				for ctx.Err() == nil {
					spell, leave := context.WithCancel(ctx)
					err := consumer.Run(spell, m, opts, func(_ context.Context, m consumer.Message) error {
						if m.Offset%997 == 0 && m.Attempt == 1 {
							return errBoom
						}
						if m.Offset >= behind && counts[m.Partition][m.Offset-behind] == 0 || counts[m.Partition][m.Offset] != 0 {
							t.Errorf("%v: offset %d is early or repeated", order, m.Offset)
						}
						counts[m.Partition][m.Offset]++
						switch n := handled.Add(1); {
						case n == partitions*records:
							done()
						case n%7001 == 0:
							leave()
						case n%3001 == 0:
							time.Sleep(3 * time.Millisecond) // a slow record
						}
						return nil
					})
					leave()
					if err != nil {
						t.Error(err)
						done()
					}
				}
			})
		}
		members.Wait()
		done()
		equal(t, "handled "+order.String(), handled.Load(), partitions*records)
	}
}
