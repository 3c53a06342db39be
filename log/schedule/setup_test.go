package schedule

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

var (
	noon  = time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC)
	quiet = slog.New(slog.DiscardHandler)
)

const year = 365 * 24 * time.Hour

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func same(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %d %.600s, want %d %.600s", what, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

// eventually is for what the store does in the background, of which there is no event.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// world is a store with the topic "out", and a Scheduler whose clock the test sets. Its tail
// is short, so that a few entries make runs.
type world struct {
	*Scheduler
	t       *testing.T
	dir     string
	options log.Options
	clock   atomic.Int64
	runner  *runner // of drain
}

func newWorld(t *testing.T) *world { return worldIn(t, t.TempDir(), log.Options{}) }

func worldOn(t *testing.T, disk *simfs.Disk, options log.Options) *world {
	dir, unmount := disk.Mount()
	t.Cleanup(unmount)
	return worldIn(t, dir, options)
}

func worldIn(t *testing.T, dir string, options log.Options) *world {
	options.Logger = quiet
	w := &world{t: t, dir: dir, options: options}
	w.set(0)
	w.open()
	t.Cleanup(func() { _ = w.store.Close() })
	if _, err := w.store.Topic("out"); err != nil {
		must(w.store.EnsureTopic("out", log.Config{}))
	}
	return w
}

func (w *world) open() {
	w.Scheduler, w.runner = w.another(must(log.Open(w.dir, w.options))), nil
}

func (w *world) restart() {
	check(w.t, w.store.Close())
	w.open()
}

func (w *world) another(store *log.Store) *Scheduler {
	s := must(Open(store, Options{Logger: quiet}))
	s.now = func() time.Time { return time.Unix(0, w.clock.Load()) }
	s.maxSleep, s.maxTail, s.minGarbage = time.Millisecond, 32, 2<<10
	return s
}

func (w *world) set(sinceNoon time.Duration) { w.clock.Store(noon.Add(sinceNoon).UnixNano()) }

// drain sets the clock, and does what Run would until that would wait.
func (w *world) drain(sinceNoon time.Duration) pause {
	w.t.Helper()
	w.set(sinceNoon)
	if w.runner == nil {
		w.runner = newRunner(must(w.awaitKeeper(w.t.Context())))
	}
	for range 100_000 {
		next, err := w.runner.turn()
		check(w.t, err)
		if next != (pause{}) {
			return next
		}
	}
	w.t.Fatal("the scheduler never comes to rest")
	return pause{}
}

// start runs s until stop is called, or the test ends.
func (w *world) start(s *Scheduler) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := s.Run(ctx); err != nil {
			w.t.Error(err)
		}
	}()
	stop = func() { cancel(); <-stopped }
	w.t.Cleanup(stop)
	return stop
}

func (w *world) records(topic string) (recs []log.Record) {
	for _, p := range must(w.store.Topic(topic)).Partitions() {
		for rec, err := range p.Records(log.Oldest) {
			recs = append(recs, must(rec, err))
		}
	}
	return recs
}

func name(rec log.Record) string { return strings.TrimRight(string(rec.Value), " ") }

func (w *world) arrived(topic string) (values []string) {
	for _, rec := range w.records(topic) {
		values = append(values, name(rec))
	}
	return values
}

func pendingIn(s *Scheduler) (values []string) {
	for e, err := range s.Pending() {
		values = append(values, name(must(e, err).Record))
	}
	return values
}

func (w *world) ownBytes() int64 {
	all := w.store.Stats().Partitions
	return all[slices.IndexFunc(all, func(p log.PartitionStats) bool { return p.Topic == topicName })].Bytes
}

func entry(id string, sinceNoon time.Duration, value string) Entry {
	return Entry{ID: id, At: noon.Add(sinceNoon), Topic: "out", Record: log.Record{Value: []byte(value)}}
}

func padded(value string, size int) string { return value + strings.Repeat(" ", size-len(value)) }

func sorted(values []string) []string { return slices.Sorted(slices.Values(values)) }
