package bench

import (
	"fmt"
	"log/slog"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
)

func producerTopic(b *testing.B, cfg log.Config) *log.Topic {
	store, err := log.Open(b.TempDir(), log.Options{Logger: slog.New(slog.DiscardHandler)})
	check(b, err)
	b.Cleanup(func() { check(b, store.Close()) })
	topic, err := store.EnsureTopic("bench", cfg)
	check(b, err)
	return topic
}

// BenchmarkProducer reports how many times faster one goroutine gets records on
// disk through a Producer than with one Append each.
func BenchmarkProducer(b *testing.B) {
	const appends, sends = 200, 200_000 // in one round; the two take turns
	rec := records(1, 100)[0]
	topic := producerTopic(b, log.Config{Sync: log.SyncAlways, RetainBytes: 256 << 20})
	producer, err := topic.NewProducer(log.ProducerOptions{})
	check(b, err)
	b.ReportAllocs()
	var appending, sending time.Duration
	for b.Loop() {
		start := time.Now()
		for range appends {
			_, err := topic.Append(rec)
			check(b, err)
		}
		appending += time.Since(start)

		start = time.Now()
		for range sends {
			check(b, producer.Send(b.Context(), rec, nil))
		}
		check(b, producer.Flush(b.Context()))
		sending += time.Since(start)
	}
	check(b, producer.Close(b.Context()))
	b.ReportMetric(float64(b.N)*sends/sending.Seconds(), "records/s")
	b.ReportMetric(appending.Seconds()/appends/(sending.Seconds()/sends), "x-append")
}

// BenchmarkQuota reports the rate that producers with one quota reach, as a share
// of its limit, over runs of half a second from a cold start. It fails beyond 5%.
func BenchmarkQuota(b *testing.B) {
	const limit, total, size = 10_000_000, 5_000_000, 1000
	rec := records(1, size)[0]
	for _, producers := range []int{1, 20} {
		b.Run(fmt.Sprint("producers=", producers), func(b *testing.B) {
			topic := producerTopic(b, log.Config{Sync: log.SyncManual})
			for b.Loop() {
				opts := log.ProducerOptions{Quota: quota.Bytes(limit)}
				var group sync.WaitGroup
				for range producers {
					producer, err := topic.NewProducer(opts)
					check(b, err)
					group.Go(func() {
						for range total / size / producers {
							if err := producer.Send(b.Context(), rec, nil); err != nil {
								b.Error(err)
								break
							}
						}
						if err := producer.Close(b.Context()); err != nil {
							b.Error(err)
						}
					})
				}
				group.Wait()
			}
			share := float64(b.N) * total / b.Elapsed().Seconds() / limit
			b.ReportMetric(share, "x-limit")
			if math.Abs(share-1) > 0.05 {
				b.Errorf("the rate is %.3f of the limit", share)
			}
		})
	}
}
