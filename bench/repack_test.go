package bench

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

// jsonEvents returns events of about 170 bytes, with the random fields of an event store's.
func jsonEvents(count int) []log.Record {
	rng, events := rand.New(rand.NewPCG(1, 2)), make([]log.Record, count)
	for n := range events {
		account := rng.IntN(10_000)
		events[n].Key = fmt.Appendf(nil, "account-%d", account)
		events[n].Value = fmt.Appendf(nil,
			`{"type":%q,"account":"account-%d","version":%d,"amount":%d,"currency":"EUR","channel":%q,"metadata":{"source":"payments-api","schema":"v2"}}`,
			[]string{"MoneyDeposited", "MoneyWithdrawn"}[rng.IntN(2)], account, n/10_000, rng.IntN(100_000), []string{"web", "mobile", "branch"}[rng.IntN(3)])
	}
	return events
}

// byteCounter is an io.Writer that only counts.
type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

func storedBytes(b *testing.B, p *log.Partition) float64 {
	var size byteCounter
	_, err := p.CopyTo(&size, 0, math.MaxInt64)
	check(b, err)
	return float64(size)
}

// timeGets reads at random among the offsets that are multiples of stride.
func timeGets(b *testing.B, p *log.Partition, count, stride int) float64 {
	rng, began := rand.New(rand.NewPCG(3, 4)), time.Now()
	for range 20_000 {
		_, err := p.Get(int64(rng.IntN(count) * stride))
		check(b, err)
	}
	return float64(time.Since(began)) / 20_000
}

// awaitRepack returns once the log, which is one segment, has been replaced.
func awaitRepack(b *testing.B, p *log.Partition) {
	for next := int64(0); next <= 2; time.Sleep(10 * time.Millisecond) {
		var err error
		next, err = p.CopyTo(io.Discard, 0, 1) // one batch
		check(b, err)
	}
}

// BenchmarkRepack reports how much smaller single events get with zstd (the target is 6
// times), how much slower a random Get of one gets (at most 10 times), and the share of
// their speed that appends keep meanwhile (at least 0.7).
func BenchmarkRepack(b *testing.B) {
	events := jsonEvents(100_000)
	for _, way := range []struct {
		name          string
		count, stride int
		write         func(s *keyedStore, n int) error
	}{
		{"Append", len(events), 1, func(s *keyedStore, n int) error { _, err := s.Append(events[n]); return err }},
		{"AppendOnce", len(events), 1, func(s *keyedStore, n int) error {
			_, err := s.AppendOnce(int64(n%10), int64(n/10), events[n])
			return err
		}},
		{"Update", len(events) / 20, 2, func(s *keyedStore, n int) error {
			return s.store.Update(func(tx *log.Tx) error { return tx.Append(s.Partition, events[n]) })
		}},
	} {
		b.Run(way.name, func(b *testing.B) {
			figures := ratios{}
			for b.Loop() {
				s := newKeyedStore(b, log.Options{}, log.Config{Sync: log.SyncManual}, 1, 1)
				for n := range way.count {
					check(b, way.write(s, n))
				}
				size, get := storedBytes(b, s.Partition), timeGets(b, s.Partition, way.count, way.stride)
				_, err := s.store.EnsureTopic("bench", log.Config{Sync: log.SyncManual, Repack: log.Zstd, SegmentAge: time.Millisecond})
				check(b, err)
				awaitRepack(b, s.Partition)
				figures.add("x-get", timeGets(b, s.Partition, way.count, way.stride)/get)
				figures.add("x-smaller", size/storedBytes(b, s.Partition))
				figures.add("B/event", storedBytes(b, s.Partition)/float64(way.count))
				s.discard()
			}
			figures.report(b)
		})
	}
	b.Run("Meanwhile", func(b *testing.B) {
		timeOf := func(codec log.Codec) float64 {
			p, discard := newPartition(b, log.Config{Sync: log.SyncPeriodic, SegmentBytes: 16 << 20, Repack: codec})
			defer discard()
			began := time.Now()
			for n := range 1_000_000 {
				_, err := p.Append(events[n%len(events)])
				check(b, err)
			}
			took := time.Since(began)
			if codec != log.Uncompressed {
				awaitRepack(b, p)
			}
			return float64(took)
		}
		figures := ratios{}
		for b.Loop() {
			figures.add("x-without", timeOf(log.Uncompressed)/timeOf(log.Zstd))
		}
		figures.report(b)
	})
}
