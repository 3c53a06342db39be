package log_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
)

// producing is a producer on a simulated disk, with the results that it gave.
type producing struct {
	*log.Producer
	t     *testing.T
	disk  *simfs.Disk
	store *log.Store
	topic *log.Topic
	first *log.Partition

	mu   sync.Mutex
	errs []error
}

// withProducer runs test in a bubble, which fails if a goroutine is left.
func withProducer(t *testing.T, cfg log.Config, opts log.ProducerOptions, test func(*testing.T, *producing)) {
	t.Helper()
	upkeepDisk(t, simfs.Traits{Plain: true}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, first := upkeepCreate(t, dir, log.Options{}, cfg)
		p := &producing{Producer: must(s.Topics()[0].NewProducer(opts)), t: t, disk: disk, store: s, topic: s.Topics()[0], first: first}
		t.Cleanup(func() { _ = p.Close(t.Context()) })
		test(t, p)
	})
}

func (p *producing) note(at log.Position, err error) {
	if (err != nil) != (at.Offset < 0) {
		p.t.Errorf("the result is %v with error %v", at, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.errs = append(p.errs, err)
}

func (p *producing) send(recs ...log.Record) {
	p.t.Helper()
	for _, rec := range recs {
		check(p.t, p.Send(p.t.Context(), rec, p.note))
	}
}

func (p *producing) wantResults(want ...error) {
	p.t.Helper()
	upkeepPass(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.EqualFunc(p.errs, want, errors.Is) {
		p.t.Fatalf("the results are %v, want %v", p.errs, want)
	}
}

// fillUp sends records until Send has waited for a minute, and returns them.
func (p *producing) fillUp() (sent []log.Record) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	for n := range int64(1000) {
		rec := upkeepRecord(n)
		if err := p.Send(ctx, rec, p.note); err != nil {
			wantErr(p.t, err, context.DeadlineExceeded)
			return sent
		}
		rec.Offset = n
		sent = append(sent, rec)
	}
	p.t.Fatal("Send never waited")
	return nil
}

func TestProducerStoresEachRecordWhereItSays(t *testing.T) {
	t.Parallel()
	for _, opts := range []log.ProducerOptions{
		{},
		{BatchBytes: 1000, BufferBytes: 20_000, Linger: time.Millisecond, Partitioner: log.StickyPartitioner()},
		{BufferBytes: 1, Linger: time.Hour, Partitioner: log.RoundRobinPartitioner()},
	} {
		withProducer(t, log.Config{Partitions: 20, Sync: log.SyncManual}, opts, func(t *testing.T, p *producing) {
			const senders, each = 8, 200
			rng := seeded.Rand(t)
			var sent [senders][each]log.Record
			var stored [senders][each]log.Position
			var group sync.WaitGroup
			for s := range senders {
				for i := range each {
					sent[s][i] = randomRecord(rng)
					sent[s][i].Time = time.UnixMilli(rng.Int64N(1 << 50))
				}
				group.Go(func() {
					for i, rec := range sent[s] {
						err := p.Send(t.Context(), rec, func(at log.Position, _ error) { stored[s][i] = at })
						if err == nil && i%70 == 69 {
							err = p.Flush(t.Context())
						}
						if err != nil {
							t.Error(err)
						}
					}
				})
			}
			group.Wait()
			check(t, p.Close(t.Context()))

			total := int64(0)
			for _, part := range p.topic.Partitions() {
				_, end := part.Bounds()
				total += end
			}
			if total != senders*each {
				t.Fatalf("%d records are stored", total)
			}
			for s := range senders {
				next := map[int]int64{}
				for i, at := range stored[s] {
					if at.Offset < next[at.Partition] {
						t.Fatalf("record %d of sender %d is out of order, at %v", i, s, at)
					}
					next[at.Partition], sent[s][i].Offset = at.Offset+1, at.Offset
					wantRecords(t, []log.Record{must(must(p.topic.Partition(at.Partition)).Get(at.Offset))}, sent[s][i:i+1])
				}
			}
		})
	}
}

func TestProducerCopiesAndStampsAtSend(t *testing.T) {
	t.Parallel()
	withProducer(t, log.Config{}, log.ProducerOptions{Linger: time.Second}, func(t *testing.T, p *producing) {
		b, now := []byte("a"), time.UnixMilli(time.Now().UnixMilli())
		headers := []log.Header{{Key: "h", Value: b}}
		p.send(log.Record{Key: []byte{}}, log.Record{Key: b, Value: b, Headers: headers})
		b[0], headers[0].Key = 'x', "x"
		upkeepPass(time.Second)
		a := []byte("a")
		wantLog(t, p.first, []log.Record{
			{Time: now, Key: []byte{}},
			{Offset: 1, Time: now, Key: a, Value: a, Headers: []log.Header{{Key: "h", Value: a}}},
		})
	})
}

func TestProducerBatchesBySizeAndLinger(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cfg        log.Config
		batchBytes int
	}{{log.Config{}, 4000}, {log.Config{MaxAppendBytes: 4000}, 0}, {log.Config{SegmentBytes: 4000}, 0}} {
		withProducer(t, c.cfg, log.ProducerOptions{BatchBytes: c.batchBytes, Linger: time.Second}, func(t *testing.T, p *producing) {
			for n := range int64(10) {
				p.send(upkeepRecord(n))
			}
			upkeepPass(time.Second - 1)
			upkeepBounds(t, p.first, 0, 8)
			upkeepPass(1)
			upkeepBounds(t, p.first, 0, 10)
			if n := p.store.Stats().Partitions[0].Appends; n != 3 {
				t.Fatalf("%d appends", n)
			}
			start := time.Now()
			p.send(value("flushed"))
			check(t, p.Flush(t.Context()))
			upkeepBounds(t, p.first, 0, 11)
			wantElapsed(t, start, 0)
		})
	}
}

func TestProducerRefusesBadRecordsAtSend(t *testing.T) {
	t.Parallel()
	withProducer(t, log.Config{Compact: true, MaxAppendBytes: upkeepBatch + 1}, log.ProducerOptions{Linger: time.Hour}, func(t *testing.T, p *producing) {
		key := []byte("k")
		largest := log.Record{Key: key, Value: upkeepRecord(0).Value}
		p.send(log.Record{Key: key})
		wantErr(t, p.Send(t.Context(), log.Record{Key: []byte("kk"), Value: largest.Value}, p.note), log.ErrTooLarge)
		for _, rec := range []log.Record{{}, {Key: key, Time: time.Unix(-1, 0)}, {Key: key, Headers: []log.Header{{Key: "\xff"}}}} {
			wantErr(t, p.Send(t.Context(), rec, p.note), log.ErrInvalid)
		}
		p.send(largest)
		check(t, p.Close(t.Context()))
		p.wantResults(nil, nil)
	})
}

func TestProducerFailsOnlyTheRecordsThatNewSettingsRefuse(t *testing.T) {
	t.Parallel()
	withProducer(t, log.Config{}, log.ProducerOptions{Linger: time.Hour}, func(t *testing.T, p *producing) {
		good := log.Record{Key: []byte("k"), Value: make([]byte, 300)}
		p.send(good, log.Record{Key: make([]byte, 600)}, good, good, value("no key"), good)
		must(p.store.EnsureTopic("t", log.Config{Compact: true, MaxAppendBytes: 500}))
		wantErr(t, p.Flush(t.Context()), log.ErrTooLarge)
		p.wantResults(nil, log.ErrTooLarge, nil, nil, log.ErrInvalid, nil)
		upkeepBounds(t, p.first, 0, 4)
	})
}

func TestProducerStopsAPartitionAfterAFailure(t *testing.T) {
	t.Parallel()
	byKey := func(rec log.Record, _ int) int { return len(rec.Key) }
	withProducer(t, log.Config{Partitions: 2}, log.ProducerOptions{BatchBytes: 1, Partitioner: byKey}, func(t *testing.T, p *producing) {
		p.send(value("stored"))
		check(t, p.Flush(t.Context()))
		gate := make(chan struct{})
		p.disk.Intercept(func(c simfs.Call) error {
			if c.Op != simfs.Write || !strings.HasSuffix(c.Path, ".log") {
				return nil
			}
			<-gate
			p.disk.Intercept(func(simfs.Call) error { return nil })
			return syscall.EIO
		})
		p.send(value("fails"), value("would overtake"))
		check(t, p.Send(t.Context(), value("has no callback"), nil))
		close(gate)
		wantErr(t, p.Flush(t.Context()), syscall.EIO)
		wantErr(t, p.Send(t.Context(), value("later"), p.note), syscall.EIO)
		p.send(log.Record{Key: []byte("1")})
		if err := p.Close(t.Context()); !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), "3 of the records") {
			t.Fatal(err)
		}
		p.wantResults(nil, syscall.EIO, syscall.EIO, nil)
		upkeepBounds(t, p.first, 0, 1)
		must(p.first.Append(value("the partition itself is fine")))
	})
}

func TestProducerOnAFullDisk(t *testing.T) {
	t.Parallel()
	waiting := log.ProducerOptions{WaitWhenFull: true, BufferBytes: 10 * upkeepBatch}
	t.Run("fails", func(t *testing.T) {
		withProducer(t, log.Config{}, log.ProducerOptions{}, func(t *testing.T, p *producing) {
			p.disk.SetFree(0)
			p.send(upkeepRecord(0))
			wantErr(t, p.Flush(t.Context()), log.ErrFull)
		})
	})
	t.Run("waits for room", func(t *testing.T) {
		withProducer(t, log.Config{}, waiting, func(t *testing.T, p *producing) {
			p.disk.SetFree(0)
			sent := p.fillUp()
			if len(sent) < 8 || len(sent) > 10 {
				t.Fatalf("the buffer took %d records", len(sent))
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			wantErr(t, p.Flush(ctx), context.DeadlineExceeded)
			p.disk.SetFree(-1)
			check(t, p.Flush(t.Context()))
			wantLog(t, p.first, sent)
		})
	})
	t.Run("gives up at Close", func(t *testing.T) {
		withProducer(t, log.Config{}, waiting, func(t *testing.T, p *producing) {
			p.disk.SetFree(0)
			sent := p.fillUp()
			blocked := make(chan error, 2)
			for range 2 {
				go func() { blocked <- p.Send(t.Context(), upkeepRecord(0), p.note) }()
			}
			upkeepPass(0)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			wantErr(t, p.Close(ctx), log.ErrFull)
			wantErr(t, <-blocked, log.ErrClosed)
			wantErr(t, <-blocked, log.ErrClosed)
			p.wantResults(slices.Repeat([]error{log.ErrFull}, len(sent))...)
		})
	})
	t.Run("gives up when the store closes", func(t *testing.T) {
		withProducer(t, log.Config{}, waiting, func(t *testing.T, p *producing) {
			p.disk.SetFree(0)
			p.fillUp()
			check(t, p.store.Close())
			wantErr(t, p.Close(t.Context()), log.ErrClosed)
		})
	})
}

func TestProducerDoesNotWaitForRoomThatCannotCome(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{Plain: true}, func(t *testing.T, _ *simfs.Disk, dir string) {
		s, first := upkeepCreate(t, dir, log.Options{MaxBytes: capBytes}, log.Config{})
		p := must(s.Topics()[0].NewProducer(log.ProducerOptions{WaitWhenFull: true}))
		check(t, p.Send(t.Context(), log.Record{Value: make([]byte, 2*capBytes)}, nil))
		check(t, p.Send(t.Context(), value("fits"), nil))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantErr(t, p.Close(ctx), log.ErrFull)
		upkeepBounds(t, first, 0, 1)
	})
}

func TestProducerClose(t *testing.T) {
	t.Parallel()
	lingering := log.ProducerOptions{Linger: time.Hour}
	withProducer(t, log.Config{}, lingering, func(t *testing.T, p *producing) {
		p.send(value("kept"))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		wantErr(t, p.Send(ended, value("refused"), p.note), context.Canceled)
		check(t, p.Close(ended))
		upkeepBounds(t, p.first, 0, 1)
		wantErr(t, p.Send(t.Context(), value("late"), p.note), log.ErrClosed)
		check(t, p.Close(t.Context()))
	})
	withProducer(t, log.Config{}, lingering, func(t *testing.T, p *producing) {
		p.send(value("lost"))
		check(t, p.store.Close())
		wantErr(t, p.Close(t.Context()), log.ErrClosed)
		p.wantResults(log.ErrClosed)
		wantErr(t, errOf(p.topic.NewProducer(lingering)), log.ErrClosed)
	})
}

func TestNewProducerRefuses(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, _ := create(t, dir, log.Config{})
	for _, opts := range []log.ProducerOptions{{BatchBytes: -1}, {Linger: -1}, {BufferBytes: -1}} {
		wantErr(t, errOf(s.Topics()[0].NewProducer(opts)), log.ErrInvalid)
	}
	s, _ = reopen(t, dir, log.Options{ReadOnly: true})
	wantErr(t, errOf(s.Topics()[0].NewProducer(log.ProducerOptions{})), log.ErrReadOnly)
}

func TestProducerQuotaHoldsUnderShortDeadlines(t *testing.T) {
	t.Parallel()
	for _, deadline := range []time.Duration{time.Hour, 30 * time.Millisecond} {
		withProducer(t, log.Config{}, log.ProducerOptions{}, func(t *testing.T, p *producing) {
			limited, start := must(p.topic.NewProducer(log.ProducerOptions{Quota: quota.Bytes(50)})), time.Now()
			for time.Since(start) < 10*time.Second {
				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				err := limited.Send(ctx, value("12345"), nil)
				cancel()
				if err != nil {
					wantErr(t, err, context.DeadlineExceeded)
				}
			}
			check(t, limited.Close(t.Context()))
			if _, end := p.first.Bounds(); end < 100 || end > 101 {
				t.Fatalf("%d records in %v", end, time.Since(start))
			}
		})
	}
}

func TestProducerFollowsAddPartitions(t *testing.T) {
	t.Parallel()
	opts := log.ProducerOptions{Linger: time.Hour, Partitioner: func(rec log.Record, _ int) int { return len(rec.Value) - 1 }}
	withProducer(t, log.Config{}, opts, func(t *testing.T, p *producing) {
		p.send(value("0"))
		wantErr(t, p.Send(t.Context(), value(""), p.note), log.ErrInvalid)
		wantErr(t, p.Send(t.Context(), value("01"), p.note), log.ErrInvalid)
		check(t, p.topic.AddPartitions(1))
		p.send(value("0"), value("01"))
		check(t, p.Close(t.Context()))
		upkeepBounds(t, p.first, 0, 2)
		upkeepBounds(t, p.topic.Partitions()[1], 0, 1)
		if n := p.store.Stats().Partitions[0].Appends; n != 1 {
			t.Fatalf("the old partition's records took %d appends", n)
		}
	})
}

func TestPartitioners(t *testing.T) {
	t.Parallel()
	withProducer(t, log.Config{Partitions: 3}, log.ProducerOptions{}, func(t *testing.T, p *producing) {
		for i := range 50 {
			rec := log.Record{Key: fmt.Append(nil, i)}
			if want := p.topic.PartitionFor(rec.Key).ID(); log.HashPartitioner()(rec, 3) != want || log.StickyPartitioner()(rec, 3) != want {
				t.Fatalf("key %s does not go to partition %d", rec.Key, want)
			}
		}
	})
	for name, c := range map[string]struct {
		choose log.Partitioner
		rec    log.Record
		want   []int
	}{
		"hash":          {log.HashPartitioner(), log.Record{}, []int{0, 1, 2, 0}},
		"round-robin":   {log.RoundRobinPartitioner(), log.Record{Key: []byte("k")}, []int{0, 1, 2, 0}},
		"sticky":        {log.StickyPartitioner(), log.Record{Value: make([]byte, 32<<10)}, []int{0, 0, 1, 1, 2, 2, 0}},
		"sticky, large": {log.StickyPartitioner(), log.Record{Value: make([]byte, 192<<10)}, []int{0, 1, 2, 0}},
	} {
		for i, want := range c.want {
			if got := c.choose(c.rec, 3); got != want {
				t.Errorf("%s: record %d goes to partition %d, want %d", name, i, got, want)
			}
		}
	}
}
