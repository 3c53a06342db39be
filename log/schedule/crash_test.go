package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// model is a schedule in memory. Each entry has a value of its own, and values rise.
type model struct {
	clock   time.Duration
	pending map[string]Entry // by value
	arrived []string
}

func (m model) clone() model { return model{m.clock, maps.Clone(m.pending), slices.Clone(m.arrived)} }

func (m model) remove(id string) bool {
	before := len(m.pending)
	maps.DeleteFunc(m.pending, func(_ string, e Entry) bool { return id != "" && e.ID == id })
	return len(m.pending) < before
}

func (m model) inOrder() []string {
	return slices.SortedFunc(maps.Keys(m.pending), func(a, b string) int {
		return cmp.Or(m.pending[a].At.Compare(m.pending[b].At), cmp.Compare(a, b))
	})
}

func (m model) all() []string { return slices.Concat(m.arrived, m.inOrder()) }

func (m *model) deliver() {
	for _, value := range m.inOrder() {
		if !m.pending[value].At.After(noon.Add(m.clock)) {
			m.arrived = append(m.arrived, value)
			delete(m.pending, value)
		}
	}
}

// step changes the model at random, and returns what does the same to a world.
func (m *model) step(rng *rand.Rand, serial *int) func(*world) {
	randomID := func() string { return fmt.Sprint("id", rng.IntN(40)) }
	switch kind := rng.IntN(10); {
	case kind < 5:
		var entries []Entry
		for range 1 + rng.IntN(1<<rng.IntN(6)) {
			*serial++
			e := entry("", m.clock+time.Duration(rng.IntN(1<<rng.IntN(9))-2)*time.Second, padded(fmt.Sprintf("%06d", *serial), 6+rng.IntN(200)))
			if rng.IntN(2) == 0 {
				e.ID = randomID()
			}
			m.remove(e.ID)
			m.pending[name(e.Record)], entries = e, append(entries, e)
		}
		if kind == 0 {
			return func(w *world) {
				check(w.t, w.store.Update(func(tx *log.Tx) error { return w.AddTx(tx, entries...) }))
			}
		}
		return func(w *world) { check(w.t, w.Add(entries...)) }
	case kind < 7:
		id, want := randomID(), log.ErrNotFound
		if m.remove(id) {
			want = nil
		}
		return func(w *world) { wantErr(w.t, w.Cancel(id), want) }
	case kind < 9:
		m.clock += time.Duration(rng.IntN(30)-8) * time.Second
		m.deliver()
		clock := m.clock
		return func(w *world) { w.drain(clock) }
	}
	return (*world).restart
}

func TestAgreesWithAModel(t *testing.T) {
	t.Parallel()
	rng, serial, m := seeded.Rand(t), 0, model{pending: map[string]Entry{}}
	w := worldOn(t, simfs.New(simfs.Traits{Plain: true}, 1), log.Options{})
	for i := range 600 {
		m.step(rng, &serial)(w)
		same(t, "pending", pendingIn(w.Scheduler), m.inOrder()...)
		if i%20 == 0 {
			same(t, "arrived", w.arrived("out"), m.arrived...)
			reader := must(log.Open(w.dir, log.Options{ReadOnly: true}))
			same(t, "pending in a read-only store", pendingIn(w.another(reader)), m.inOrder()...)
			check(t, reader.Close())
		}
	}
	w.drain(year)
	same(t, "arrived", w.arrived("out"), m.all()...)
}

func TestExactlyOnceWithAPowerCutAtEveryFileOperation(t *testing.T) {
	t.Parallel()
	steps := 60
	if testing.Short() {
		steps = 20
	}
	rng, serial, m := seeded.Rand(t), 0, model{pending: map[string]Entry{}}
	disk := simfs.New(simfs.Traits{Plain: true}, rng.Uint64())
	w := worldOn(t, disk, log.Options{})
	must(w.store.EnsureTopic("ticks", log.Config{}))
	check(t, w.Add(Entry{At: noon, Cron: "@every 50s", Missed: DeliverAll, Topic: "ticks"}))

	var mu sync.Mutex // guards images
	var images []*simfs.Disk
	seed := rng.Uint64()
	disk.Intercept(func(call simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Op.Changes() {
			seed++
			images = append(images, disk.PowerCut(seed))
		}
		return nil
	})
	cuts, latest := 0, time.Duration(0)
	for range steps {
		before := m.clone()
		m.step(rng, &serial)(w)
		latest = max(latest, m.clock)
		mu.Lock()
		taken := images
		images = nil
		mu.Unlock()
		for _, image := range taken {
			cuts++
			recoverFrom(t, image, before, m, latest)
		}
	}
	if cuts < steps {
		t.Fatalf("only %d power cuts", cuts)
	}
	t.Logf("%d power cuts", cuts)
}

// recoverFrom checks a disk that lost power between two states of the model.
func recoverFrom(t *testing.T, image *simfs.Disk, before, after model, latest time.Duration) {
	const horizon = 1000 * time.Second
	dir, unmount := image.Mount()
	defer unmount()
	w := &world{t: t, dir: dir, options: log.Options{Logger: quiet}}
	w.open()
	defer func() { check(t, w.store.Close()) }()

	arrived := w.arrived("out")
	if len(arrived) < len(before.arrived) || len(arrived) > len(after.arrived) {
		t.Fatalf("%d have arrived, want %d to %d", len(arrived), len(before.arrived), len(after.arrived))
	}
	listed := slices.Concat(arrived, slices.DeleteFunc(pendingIn(w.Scheduler), func(value string) bool { return value == "" }))
	if !slices.Equal(listed, before.all()) {
		same(t, "arrived and pending", listed, after.all()...)
	}
	w.drain(latest + horizon)
	same(t, "arrived in the end", w.arrived("out"), listed...)
	ticks := w.records("ticks")
	var err error
	for i, tick := range ticks {
		if !tick.Time.Equal(noon.Add(time.Duration(i) * 50 * time.Second)) {
			err = errors.Join(err, fmt.Errorf("tick %d is that of %v", i, tick.Time))
		}
	}
	if want := 1 + int((latest+horizon)/(50*time.Second)); err != nil || len(ticks) != want {
		t.Fatalf("%d ticks, want %d: %v", len(ticks), want, err)
	}
}
