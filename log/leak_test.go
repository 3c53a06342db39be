package log_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// wantNothingHeld checks that no file or mapping in dir is open, by the spy's
// account and by the kernel's.
func wantNothingHeld(t *testing.T, files *spy, dir string) {
	t.Helper()
	if open := files.stillOpen(); len(open) > 0 {
		t.Fatalf("still open: %q", open)
	}
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range descriptors {
		if path, _ := os.Readlink(link); strings.HasPrefix(path, dir) {
			t.Fatalf("the process has %s open", path)
		}
	}
	if mappings, _ := os.ReadFile("/proc/self/maps"); strings.Contains(string(mappings), dir) {
		t.Fatalf("the process has a file in %s mapped", dir)
	}
}

// wantNoGoroutines checks that the caller is alone in its synctest bubble, but
// for the goroutines of package testing. The clock does not move meanwhile, so
// one that would leave at its next timer is caught too. It sees every bubble, so
// its caller cannot be a parallel test.
func wantNoGoroutines(t *testing.T) {
	t.Helper()
	synctest.Wait()
	stacks := make([]byte, 1<<20) // the parallel tests that wait for their turn are in it
	size := runtime.Stack(stacks, true)
	if size == len(stacks) {
		t.Fatal("the stacks do not fit in their buffer")
	}
	for _, stack := range strings.Split(string(stacks[:size]), "\n\n")[1:] {
		if strings.Contains(stack, "synctest bubble") && !strings.Contains(stack, "created by testing") {
			t.Fatalf("still running: %s", stack)
		}
	}
}

func TestNothingOutlivesClose(t *testing.T) {
	for _, path := range writePaths {
		t.Run(path.String(), func(t *testing.T) {
			rng, dir := seeded.Rand(t), t.TempDir()
			opts, files := path.options(t, dir), spyOn(t, dir, nil)
			synctest.Test(t, func(t *testing.T) {
				writer, reader := openStore(t, dir, opts), openStore(t, dir, log.Options{ReadOnly: true, MaxOpenSegments: 2})
				use := func(name string) {
					topic, err := writer.EnsureTopic(name, path.config())
					check(t, err)
					for range 400 {
						check(t, errOf(topic.Append(tagged(rng.Uint64())...)))
					}
					for _, s := range []*log.Store{writer, reader} {
						topic, err := s.Topic(name)
						check(t, err)
						p := topic.Partitions()[0]
						readLedger(t, p)
						check(t, errOf(p.OffsetAt(time.Now())))
						check(t, errOf(p.NewReader(100, log.ReadOptions{DropBehind: true}).Poll())) // and abandoned
					}
				}
				use("t")
				check(t, writer.DeleteTopic("t"))
				use("t")
				for i := 0; path.mapped && !isMapped(t, dir); i++ {
					if i == 2000 {
						t.Fatal("the log is never mapped")
					}
					check(t, errOf(writer.Topics()[0].Append(tagged(rng.Uint64())...)))
				}
				if len(files.stillOpen()) == 0 {
					t.Fatal("the spy sees nothing")
				}
				check(t, errors.Join(writer.Close(), reader.Close()))
				wantNothingHeld(t, files, dir)
				wantNoGoroutines(t)
			})
		})
	}
}

func TestNothingOutlivesARefusedOpen(t *testing.T) {
	st := buildStore(t, 3)
	for want, broken := range map[error]tree{
		log.ErrFormat:  st.files.with("furrow.json", []byte(`{"format": 3}`)),
		log.ErrCorrupt: {"furrow.json": st.files["furrow.json"]},
		log.ErrLocked:  st.files,
	} {
		dir := broken.write(t)
		closeOwner := func() error { return nil }
		if errors.Is(want, log.ErrLocked) {
			closeOwner = openStore(t, dir, log.Options{}).Close
		}
		files := spyOn(t, dir, nil)
		synctest.Test(t, func(t *testing.T) {
			wantErr(t, errOf(log.Open(dir, log.Options{})), want)
			wantNoGoroutines(t)
		})
		check(t, closeOwner())
		wantNothingHeld(t, files, dir)
	}
}

// readCalls are all the ways to read a partition that holds offset 0. Each
// succeeds for as long as the store is open.
func readCalls(ctx context.Context, p *log.Partition) map[string]func() error {
	first := func(seq func(func(log.Record, error) bool)) error {
		for _, err := range seq {
			return err
		}
		return errors.New("it yields nothing")
	}
	return map[string]func() error{
		"Get":      func() error { return errOf(p.Get(0)) },
		"Records":  func() error { return errOf(drain(p.Records(0))) },
		"Backward": func() error { return first(p.Backward(log.Newest, log.ReadOptions{})) },
		"Follow":   func() error { return first(p.Follow(ctx, 0)) },
		"OffsetAt": func() error { return errOf(p.OffsetAt(time.UnixMilli(0))) },
		"CopyTo":   func() error { return errOf(p.CopyTo(io.Discard, 0, 1<<20)) },
		"Poll":     func() error { return errOf(p.NewReader(0, log.ReadOptions{DropBehind: true}).Poll()) },
		"Fetch":    func() error { return errOf(p.NewReader(0, log.ReadOptions{Reuse: true}).Fetch(ctx)) },
	}
}

// raceCalls repeats every call, each in a goroutine of its own, until it fails.
// It closes the store twice over once due is closed, and allows no failure but
// ErrClosed.
func raceCalls(t *testing.T, s *log.Store, calls map[string]func() error, due <-chan struct{}) {
	t.Helper()
	var all sync.WaitGroup
	var closed atomic.Bool
	early := make(chan struct{}, len(calls))
	for name, call := range calls {
		all.Go(func() {
			defer func() { early <- struct{}{} }()
			for {
				late := closed.Load()
				if err := call(); err != nil || late {
					if !errors.Is(err, log.ErrClosed) {
						t.Errorf("%s, begun after Close %t: %v", name, late, err)
					}
					return
				}
				runtime.Gosched()
			}
		})
	}
	select {
	case <-due:
	case <-early:
		t.Error("a call failed before Close")
	}
	for range 2 {
		all.Go(func() {
			if err := s.Close(); err != nil {
				t.Errorf("Close: %v", err)
			}
			closed.Store(true)
		})
	}
	all.Wait()
}

// raceClose closes a writable store with an empty topic "t" in the middle of
// every kind of call, after up to most appends. It returns those that succeeded.
func raceClose(t *testing.T, s *log.Store, rng *rand.Rand, most int) ledger {
	t.Helper()
	topic, err := s.Topic("t")
	check(t, err)
	p, acked := topic.Partitions()[0], ledger{}
	check(t, acked.add(p, rng))

	var mu sync.Mutex
	var tags atomic.Uint64
	tags.Store(rng.Uint64())
	due, enough := make(chan struct{}), 2+rng.IntN(most)
	appender := func(add func([]log.Record) (int64, error)) func() error {
		return func() error {
			tag := tags.Add(1)
			first, err := add(tagged(tag))
			if conflict, ok := errors.AsType[*log.ConflictError](err); ok && conflict.Next > conflict.Expected {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				acked[tag] = first
				if len(acked) == enough {
					close(due)
				}
			}
			return err
		}
	}
	calls := readCalls(t.Context(), p)
	delete(calls, "Records") // its length would set the pace
	maps.Copy(calls, map[string]func() error{
		"Sync":        p.Sync,
		"Topic":       func() error { return errOf(s.Topic("t")) },
		"EnsureTopic": func() error { return errOf(s.EnsureTopic("t", topic.Config())) },
		"DeleteTopic": func() error {
			if _, err := s.EnsureTopic("u", log.Config{}); err != nil {
				return err
			}
			return s.DeleteTopic("u")
		},
		"waiting Follow": func() error { return errOf(drain(p.Follow(t.Context(), log.Oldest))) },
		"durable Fetch": func() error {
			return errOf(p.NewReader(log.Newest, log.ReadOptions{DurableOnly: true}).Fetch(t.Context()))
		},
		"AppendAt": appender(func(recs []log.Record) (int64, error) {
			_, end := p.Bounds()
			return end, p.AppendAt(end, recs...)
		}),
		"Topic.Append": appender(func(recs []log.Record) (int64, error) {
			at, err := topic.Append(recs...)
			if err != nil {
				return -1, err
			}
			return at[0].Offset, nil
		}),
	})
	for i := range 6 {
		calls[fmt.Sprint("Append ", i)] = appender(func(recs []log.Record) (int64, error) { return p.Append(recs...) })
	}
	raceCalls(t, s, calls, due)
	return acked
}

func TestACallThatRacesCloseSucceedsOrSaysClosed(t *testing.T) {
	for _, path := range writePaths {
		t.Run(path.String(), func(t *testing.T) {
			rng := seeded.Rand(t)
			for _, most := range []int{1, 5, 20, 50, 100, 600} {
				dir := t.TempDir()
				opts, files := path.options(t, dir), spyOn(t, dir, nil)
				opts.MaxOpenSegments = 1 + rng.IntN(3)
				var acked ledger
				synctest.Test(t, func(t *testing.T) {
					s := openStore(t, dir, opts)
					check(t, errOf(s.EnsureTopic("t", path.config())))
					acked = raceClose(t, s, rng, most)
					wantNothingHeld(t, files, dir)
					wantNoGoroutines(t)
				})
				_, p := reopen(t, dir, log.Options{})
				readLedger(t, p).wantExactly(t, acked)
			}
		})
	}
}

func TestATruncationThatHasMovedTheStartSucceedsThoughTheStoreCloses(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, p := upkeepCreate(t, dir, log.Options{}, log.Config{SegmentBytes: 3 * upkeepBatch})
		upkeepAppend(t, p, 10)
		check(t, s.Close())
		s, p = reopen(t, dir, log.Options{}) // so that Close need not wait to save the topics
		synctest.Wait()
		var closing atomic.Bool
		closed := make(chan error, 1)
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Remove && closing.CompareAndSwap(false, true) {
				go func() { closed <- s.Close() }()
				for p.Sync() == nil { // until Close has reached the partition
					runtime.Gosched()
				}
			}
			return nil
		})
		check(t, p.TruncateBefore(4))
		check(t, <-closed)
		_, p = reopen(t, dir, log.Options{})
		upkeepBounds(t, p, 4, 10)
	})
}

// The store closes at a chosen file call, while the readers rebuild its indexes.
func TestAReadThatRacesCloseSucceedsOrSaysClosed(t *testing.T) {
	t.Parallel()
	rng, st := seeded.Rand(t), buildStore(t, 80)
	bare := maps.Clone(st.files)
	maps.DeleteFunc(bare, func(name string, _ []byte) bool { return strings.HasSuffix(name, "index") })
	for round := range 40 {
		dir, due := bare.write(t), make(chan struct{})
		var left atomic.Int64
		files := spyOn(t, dir, func(fileCall) error {
			if left.Add(-1) == 0 {
				close(due)
			}
			runtime.Gosched()
			return nil
		})
		s, p := reopen(t, dir, log.Options{ReadOnly: round%2 == 0, MaxOpenSegments: 1 + rng.IntN(3)})
		calls := readCalls(t.Context(), p)
		calls["Topic"] = func() error { return errOf(s.Topic("t")) }
		calls["waiting Follow"] = func() error { return errOf(drain(p.Follow(t.Context(), log.Newest))) }
		left.Store(1 + rng.Int64N(200))
		raceCalls(t, s, calls, due)
		wantNothingHeld(t, files, dir)
	}
}
