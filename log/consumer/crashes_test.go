package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// deadOffsets returns where the dead letters are from, if a crash is what they died of.
func deadOffsets(t *testing.T, letters []log.Record) (offsets []string) {
	t.Helper()
	for _, rec := range letters {
		for _, h := range rec.Headers {
			if h.Key == consumer.HeaderOffset {
				offsets = append(offsets, string(h.Value))
			}
			if h.Key == consumer.HeaderError && !strings.Contains(string(h.Value), "process died") {
				t.Errorf("a letter has the error %q", h.Value)
			}
		}
	}
	slices.Sort(offsets)
	return offsets
}

// mortal is a process on a simulated disk, whose power some records cut.
type mortal struct {
	w       *world
	killers []int64
	handled notes

	mu    sync.Mutex
	image *simfs.Disk // nil while it lives
}

func (p *mortal) handle(ctx context.Context, m consumer.Message) error {
	time.Sleep(time.Duration(1+m.Offset%3) * time.Millisecond)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.image != nil:
	case m.Topic == "in" && slices.Contains(p.killers, m.Offset):
		p.image = p.w.disk.PowerCut(uint64(m.Offset))
	default:
		return p.handled.handle(ctx, m)
	}
	return nil
}

// outlive starts the process until it survives, and returns how often it has died.
func (p *mortal) outlive(start func() []running) (deaths int) {
	for ; deaths < 30; deaths++ {
		runs := start()
		pass(time.Minute)
		for _, r := range runs {
			p.w.check(r.stop())
		}
		if p.image == nil {
			break
		}
		p.w.restart(p.image)
		p.image = nil
	}
	return deaths
}

func TestARecordThatKillsTheProcessDiesAlone(t *testing.T) {
	for _, attempts := range []int{1, 3} {
		for _, batches := range []bool{false, true} {
			t.Run(fmt.Sprint("attempts ", attempts, " batches ", batches), func(t *testing.T) {
				inEveryOrder(t, func(w *world, order consumer.Order) {
					w.fill(1, 200, 7)
					w.add(w.create("other", log.Config{}).Partitions()[0], 200, 7)
					w.create("dead", log.Config{})
					w.check(errors.Join(w.in(0).Sync(), w.topic("other").Partitions()[0].Sync()))
					p := &mortal{w: w, killers: []int64{50}}
					deaths := p.outlive(func() []running {
						opts := consumer.Options{
							Workers: 8, Order: order, DeadLetter: w.topic("dead"), Batch: consumer.BatchLimits{Records: 5},
							Window: consumer.Window{Waiting: 100 * (attempts - 1)}, Retry: consumer.Retry{Attempts: attempts, CountCrashes: true},
						}
						bystander := must(consumer.Join(w.store, "another group", "other"))
						w.members = append(w.members, bystander)
						if !batches {
							return []running{w.run(w.join(), opts, p.handle), w.run(bystander, opts, p.handle)}
						}
						return []running{w.run(bystander, opts, p.handle), w.runBatches(w.join(), opts, func(ctx context.Context, b consumer.Batch) (err error) {
							for _, m := range b {
								err = errors.Join(err, p.handle(ctx, m))
							}
							return err
						})}
					})
					equal(w, "deaths", deaths, 2+attempts)
					equal(w, "dead letters", deadOffsets(w.T, w.records("dead")), []string{"50"})
					own := notes{messages: slices.DeleteFunc(p.handled.all(), func(m consumer.Message) bool { return m.Topic != "in" })}
					equal(w, "handled", slices.Compact(own.offsets()), append(span(0, 50), span(51, 200)...))
					equal(w, "an innocent is charged", slices.ContainsFunc(p.handled.all(), func(m consumer.Message) bool { return m.Attempt > 1 }), false)
				})
			})
		}
	}
}

func TestNeighbouringKillersAreEachFound(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 100, 100)
		w.check(w.in(0).Sync())
		w.create("dead", log.Config{})
		p := &mortal{w: w, killers: []int64{20, 21, 23, 90}}
		p.outlive(func() []running {
			retry := consumer.Retry{Attempts: 2, CountCrashes: true}
			return []running{w.run(w.join(), consumer.Options{Workers: 8, Order: consumer.ByKey, DeadLetter: w.topic("dead"), Retry: retry}, p.handle)}
		})
		equal(w, "dead letters", deadOffsets(w.T, w.records("dead")), []string{"20", "21", "23", "90"})
		equal(w, "lag", w.lag(), 0)
	})
}

func TestCountingCrashesCostsRecordsNothingAcrossCleanStops(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 0, 1)
		opts := consumer.Options{Workers: 4, Order: consumer.Unordered, Retry: consumer.Retry{CountCrashes: true}}
		for range 4 {
			w.add(w.in(0), 1000, 10)
			w.check(w.in(0).Sync())
			var syncs atomic.Int32
			w.disk.Intercept(func(call simfs.Call) error {
				if call.Op == simfs.Sync {
					syncs.Add(1)
				}
				return nil
			})
			r := w.run(w.join(), opts, func(ctx context.Context, m consumer.Message) error {
				if m.Offset == 0 {
					return hang(ctx, m)
				}
				time.Sleep(time.Millisecond)
				return nil
			})
			passCommitTime()
			w.check(r.stop())
			if syncs.Load() > 25 {
				w.Fatalf("%d syncs for 1000 records", syncs.Load())
			}
			equal(w, "retries", w.progress().Retries, nil)
			w.restart(w.disk.Kill())
		}
	})
}

func TestCountCrashesNeedsAMember(t *testing.T) {
	simulate(t, func(w *world) {
		w.fill(1, 1, 1)
		foreign := altered{w.join(), func(l consumer.Lease) consumer.Lease { return inheriting{l, l.Progress()} }}
		w.wantErr(w.run(foreign, consumer.Options{Retry: consumer.Retry{CountCrashes: true}}, fail).wait(), log.ErrInvalid)
	})
}

const childStore = "FURROW_TEST_KILLED_STORE"

// consumeUntilKilled is the child process of the test below.
func consumeUntilKilled(t *testing.T, dir string) {
	store := must(log.Open(dir, log.Options{Logger: slog.New(slog.DiscardHandler)}))
	member := must(consumer.Join(store, "g", "in"))
	ctx, stop := member.UntilCaughtUp(t.Context())
	defer stop()
	opts := consumer.Options{Workers: 8, Order: consumer.ByKey, DeadLetter: must(store.Topic("dead")), Retry: consumer.Retry{Attempts: 2, CountCrashes: true}}
	err := consumer.Run(ctx, member, opts, func(ctx context.Context, m consumer.Message) error {
		if m.Offset != 3000 {
			return nil
		}
		return errors.Join(must(os.FindProcess(os.Getpid())).Kill(), hang(ctx, m))
	})
	equal(t, "error", errors.Join(err, member.Close(), store.Close()), nil)
}

func TestARecordThatKillsARealProcessDiesAlone(t *testing.T) {
	if dir := os.Getenv(childStore); dir != "" {
		consumeUntilKilled(t, dir)
		return
	}
	t.Parallel()
	dir := t.TempDir()
	w := &world{T: t, store: must(log.Open(dir, log.Options{}))}
	w.fill(1, 4000, 50)
	w.create("dead", log.Config{})
	w.check(w.store.Close())
	deaths := 0
	for ; deaths < 10; deaths++ {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		child.Env = append(os.Environ(), childStore+"="+dir)
		output, err := child.CombinedOutput()
		if err == nil {
			break
		}
		equal(t, "the output of a killed child", string(output), "")
	}
	w.store = must(log.Open(dir, log.Options{}))
	equal(t, "deaths", deaths, 4)
	equal(t, "dead letters", deadOffsets(t, w.records("dead")), []string{"3000"})
	equal(t, "lag", w.lag(), 0)
	w.check(w.store.Close())
}
