package soak

import (
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
)

var duration = flag.Duration("soak", 0, "how long to go on; by default, for a few lives")

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		runChild()
		return
	}
	m.Run()
}

func TestEverythingAtOnce(t *testing.T) {
	dir := must(os.MkdirTemp("", "furrow-soak"))
	p := &parent{
		rng: seeded.Rand(t), model: newModel(), done: map[kind]int{},
		store: filepath.Join(dir, "store"), backup: filepath.Join(dir, "backup"),
	}
	defer func() {
		if failure := recover(); failure != nil {
			t.Fatalf("life %d: %v\n%s\n%s\nThe files are kept in %s.", p.model.life, failure, p.lastWords(), debug.Stack(), dir)
		}
		check(os.RemoveAll(dir))
	}()
	createStore(p.store, p.rng)

	began := time.Now()
	p.round(t, 3, 400*time.Millisecond)
	for time.Since(began) < *duration {
		p.round(t, 12, pick(p.rng, 300*time.Millisecond, 2*time.Second, 5*time.Second))
	}
	p.run(ending{after: 100 * time.Millisecond, closes: true})
	t.Logf("%d lives did %v", p.model.life, p.done)
}

// parent starts the lives, and checks the store between them.
type parent struct {
	rng           *rand.Rand
	store, backup string
	model         *model
	life          *life // the last
	done          map[kind]int
}

// round runs some lives that are cut short, and one that must do every kind of work.
func (p *parent) round(t *testing.T, lives int, longest time.Duration) {
	for range lives {
		p.run(chooseEnding(p.rng, longest))
	}
	began := time.Now()
	p.run(ending{afterAll: true})
	t.Logf("life %d did all in %v, %q last, and left %d records in the model",
		p.model.life, time.Since(began).Round(time.Second/10), p.life.slowest, len(p.model.entries))
	for _, e := range p.model.entries {
		if e.offset == unknown && e.Due.Before(began) {
			failf("%v is overdue, though later timers have arrived", e)
		}
	}
}

func (p *parent) run(end ending) {
	p.model.life++
	p.life = startLife(plan{
		Store: p.store, Backup: p.backup, Life: p.model.life, Seed: p.rng.Uint64(),
		Secrets: slices.Collect(maps.Keys(p.model.secrets)), Sequences: p.model.sequences,
	}, p.model)
	p.life.live(end)
	for k, count := range p.life.done {
		p.done[k] += count
	}
	p.inspect()
	deleteSetAside(p.store)
}

func (p *parent) inspect() {
	m := p.model
	checkCap(p.store)
	m.now++
	store := readSnapshot("the store", p.store, m.now+1, never, time.Now())
	checkErased(p.store, m.erasedBefore(never)...)
	m.learn(store)
	if copied := p.readBackup(); copied != nil {
		m.learn(copied)
		m.audit(copied)
	}
	m.audit(store)
	m.settle(store)
}

// readBackup returns the backup if this life has finished one. The model has forgotten
// what an older one holds, so that only has to be readable.
func (p *parent) readBackup() *snapshot {
	if p.done[backup] == 0 {
		return nil
	}
	copied := readSnapshot("the backup", p.backup, never, never, time.Now())
	for _, op := range p.model.backups {
		copied.to = op.ended // One that did not finish may count too.
		if op.outcome == succeeded {
			copied.from = op.began
		}
	}
	if copied.from == never {
		return nil
	}
	checkErased(p.backup, p.model.erasedBefore(copied.from)...)
	return copied
}

func (p *parent) lastWords() string {
	if p.life == nil {
		return ""
	}
	return p.life.abandon()
}
