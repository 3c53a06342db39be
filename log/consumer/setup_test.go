package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

var (
	orders  = []consumer.Order{consumer.ByPartition, consumer.ByKey, consumer.Unordered}
	errBoom = errors.New("boom")
)

// world is a store on a simulated disk, in a synctest bubble. Its topic is "in"
// and its group "g".
type world struct {
	*testing.T
	disk    *simfs.Disk
	store   *log.Store
	members []*consumer.Member
	unmount func()
}

func simulate(t *testing.T, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t}
		w.open(simfs.New(simfs.Traits{Plain: true}, 1))
		defer w.shut()
		test(w)
	})
}

func inEveryOrder(t *testing.T, test func(w *world, order consumer.Order)) {
	for _, order := range orders {
		t.Run(order.String(), func(t *testing.T) { simulate(t, func(w *world) { test(w, order) }) })
	}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantErr(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got the error %v, want %v", err, want)
	}
}

// equal compares by what is printed, so that nil and empty are the same.
func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) open(disk *simfs.Disk) {
	dir, unmount := disk.Mount()
	store, err := log.Open(dir+"/data", log.Options{Logger: slog.New(slog.DiscardHandler)})
	w.check(err)
	w.disk, w.store, w.unmount = disk, store, unmount
}

func (w *world) shut() {
	for _, m := range w.members {
		w.check(m.Close())
	}
	w.members = nil
	w.check(w.store.Close())
	w.unmount()
}

// restart goes on with a crashed copy of the disk.
func (w *world) restart(image *simfs.Disk) {
	w.shut()
	w.open(image)
}

func (w *world) create(name string, cfg log.Config) *log.Topic {
	if cfg.SegmentBytes == 0 {
		cfg.SegmentBytes = 64 << 10
	}
	topic, err := w.store.EnsureTopic(name, cfg)
	w.check(err)
	return topic
}

func (w *world) topic(name string) *log.Topic { return must(w.store.Topic(name)) }
func (w *world) in(id int) *log.Partition     { return w.topic("in").Partitions()[id] }

// fill creates "in" with n records in each partition, whose keys go round.
func (w *world) fill(partitions, n, keys int) {
	for _, p := range w.create("in", log.Config{Partitions: partitions}).Partitions() {
		w.add(p, n, keys)
	}
}

func (w *world) add(p *log.Partition, n, keys int) {
	_, end := p.Bounds()
	recs := make([]log.Record, n)
	for i := range recs {
		recs[i] = log.Record{Key: fmt.Append(nil, "k", (int(end)+i)%keys), Value: []byte("value")}
	}
	for some := range slices.Chunk(recs, 100) {
		_, err := p.Append(some...)
		w.check(err)
	}
}

func (w *world) join(topics ...string) *consumer.Member {
	if topics == nil {
		topics = []string{"in"}
	}
	m, err := consumer.Join(w.store, "g", topics...)
	w.check(err)
	w.members = append(w.members, m)
	return m
}

func (w *world) progress() log.Progress {
	return must(must(w.store.Group("g")).Progress(w.in(0)))
}

func (w *world) lag() (total int64) {
	for _, lag := range must(must(w.store.Group("g")).Lag()) {
		total += lag.End - lag.Offset
	}
	return total
}

func (w *world) records(topic string) (all []log.Record) {
	for _, p := range w.topic(topic).Partitions() {
		for rec, err := range p.Records(log.Oldest) {
			w.check(err)
			all = append(all, rec)
		}
	}
	return all
}

// pass lets the bubble's time go by, and all that is due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// passCommitTime is long enough for any commit, and for a member to look around.
func passCommitTime() { pass(3 * time.Second) }

// running is a call of Run.
type running struct {
	cancel context.CancelFunc
	wait   func() error
}

func (r running) stop() error {
	r.cancel()
	return r.wait()
}

func (w *world) launch(run func(context.Context) error) running {
	// The deadline turns a Run that should have failed into a failed test.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Hour)
	w.Cleanup(cancel)
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	return running{cancel, sync.OnceValue(func() error { return <-done })}
}

func (w *world) run(src consumer.Source, opts consumer.Options, handle func(context.Context, consumer.Message) error) running {
	return w.launch(func(ctx context.Context) error { return consumer.Run(ctx, src, opts, handle) })
}

func (w *world) runBatches(src consumer.Source, opts consumer.Options, handle func(context.Context, consumer.Batch) error) running {
	return w.launch(func(ctx context.Context) error { return consumer.RunBatches(ctx, src, opts, handle) })
}

// drain runs a new member until it has nothing to do, and returns what it got.
func (w *world) drain(opts consumer.Options) *notes {
	seen := new(notes)
	r := w.run(w.join(), opts, seen.handle)
	passCommitTime()
	w.check(r.stop())
	return seen
}

// notes collects messages.
type notes struct {
	mu       sync.Mutex
	messages []consumer.Message
}

func (n *notes) handle(_ context.Context, m consumer.Message) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.messages = append(n.messages, m)
	return nil
}

// except handles all but one offset, which goes to other.
func (n *notes) except(offset int64, other func(context.Context, consumer.Message) error) func(context.Context, consumer.Message) error {
	return func(ctx context.Context, m consumer.Message) error {
		if m.Offset == offset && m.Partition == 0 {
			return other(ctx, m)
		}
		return n.handle(ctx, m)
	}
}

func (n *notes) all() []consumer.Message {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.messages)
}

// offsets returns them sorted.
func (n *notes) offsets() (offsets []int64) {
	for _, m := range n.all() {
		offsets = append(offsets, m.Offset)
	}
	slices.Sort(offsets)
	return offsets
}

func span(first, next int64) (offsets []int64) {
	for ; first < next; first++ {
		offsets = append(offsets, first)
	}
	return offsets
}

func hang(ctx context.Context, _ consumer.Message) error {
	<-ctx.Done()
	return ctx.Err()
}

func fail(context.Context, consumer.Message) error { return errBoom }
