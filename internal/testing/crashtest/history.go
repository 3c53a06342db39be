package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// Plan says what history to run.
type Plan struct {
	// Choices decides the settings and the calls, and Seed how the disk
	// crashes. Goroutines are not scheduled by either, so a history with
	// concurrency may need a few replays to fail the same way.
	Choices rand.Source
	Seed    uint64

	Steps int

	// Sparse is how many file operations there are to each crashed copy that
	// is checked. Zero means one: a crash before every operation.
	Sparse int

	// EvenFocus gives the histories that dwell on one thing as large a share
	// as the mixed ones.
	EvenFocus bool

	// SkipSync, if set, is asked at each sync whether to leave it out. The
	// calls that follow get extra power cuts, however sparse the plan.
	SkipSync func() bool
}

// Result is the outcome of a history.
type Result struct {
	States int // crashed disks checked
	Ops    map[simfs.Op]int
	Err    error // the first broken promise, with the history that led to it
}

// Run runs a history on a clock of its own.
func Run(t *testing.T, plan Plan) (result Result) {
	// A test that times out prints nothing that it has logged.
	if deadline, ok := t.Deadline(); ok {
		hang := time.AfterFunc(time.Until(deadline)-time.Second, func() {
			fmt.Fprintf(os.Stderr, "%s: the history of seed %d is still running\n", t.Name(), plan.Seed)
		})
		defer hang.Stop()
	}
	synctest.Test(t, func(*testing.T) {
		h := newHistory(plan)
		if err := h.run(); err != nil {
			result.Err = fmt.Errorf("%w\n\t%s", err, strings.Join(h.lines, "\n\t"))
		}
		result.States, result.Ops = h.inspector.states, h.saboteur.ops
	})
	return result
}

// history is a store that is being used, and abused.
type history struct {
	plan      Plan
	rng       *rand.Rand // for the history's own goroutine
	focus     focus
	ledger    ledger
	saboteur  *saboteur
	inspector inspector
	trace

	mounted
	store   *log.Store // nil while it is closed
	options log.Options

	fromKafka bool // it began on a broker's directory
}

// trace is what has happened in a history. It is safe for concurrent use.
type trace struct {
	mu    sync.Mutex
	lines []string
}

func (t *trace) logf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, fmt.Sprintf(format, args...))
}

func newHistory(plan Plan) *history {
	h := &history{plan: plan, rng: rand.New(plan.Choices)}
	traits := simfs.Traits{LikeWindows: h.rng.IntN(5) == 0, Plain: h.rng.IntN(5) == 0}
	h.focus = []focus{mixed, mixed, mixed, mixed, tearing, mending, journaling, journaling}[h.rng.IntN(8)]
	if h.plan.EvenFocus {
		h.focus = focus(h.plan.Seed % 4)
	}
	h.logf("%+v, focus %d", traits, h.focus)
	h.use(simfs.New(traits, plan.Seed))
	h.inspector = inspector{plan: plan, focus: h.focus, ledger: &h.ledger}
	h.saboteur = &saboteur{
		plan: plan, focus: h.focus, on: &h.mounted, ledger: &h.ledger, trace: &h.trace,
		dice: rand.New(rand.NewPCG(plan.Seed, 1)), ops: map[simfs.Op]int{},
	}
	return h
}

func (h *history) run() error {
	defer func() {
		if h.store != nil {
			_ = h.store.Close() // the history has already failed
		}
		h.unmount()
	}()
	if h.rng.IntN(4) == 0 && h.focus == mixed {
		if err := h.beginAsKafka(); err != nil {
			return err
		}
	}
	h.disk.Intercept(h.saboteur.intercept)
	for range h.plan.Steps {
		if err := h.step(); err != nil {
			return err
		}
	}
	return h.end()
}

// step makes one call, perhaps with a failure or a crash in the middle of it.
func (h *history) step() error {
	op := h.open
	if h.store != nil {
		op = h.pick()
	}
	h.saboteur.arm(h.rng)
	err := op()
	synctest.Wait()
	h.disk.SetFree(-1)
	h.saboteur.crash("the next call", h.rng.IntN(12) == 0)
	if !h.saboteur.hasDied() {
		return cmp.Or(err, h.disk.Misuse(), h.checkImages())
	}

	// The old disk has no future, but until the crash it has a past to check.
	h.disk.Intercept(nil)
	if err = cmp.Or(err, h.checkImages()); h.store != nil {
		_ = h.store.Close() // it may have failed
	}
	death := h.saboteur.takeDeath()
	h.ledger.rewind(death.moment)
	h.use(death.disk)
	h.store = nil
	h.disk.Intercept(h.saboteur.intercept)
	return err
}

// skip is an interceptor that leaves out the syncs that the plan says.
func (p Plan) skip(call simfs.Call) error {
	if (call.Op == simfs.Sync || call.Op == simfs.SyncDir) && p.SkipSync != nil && p.SkipSync() {
		return simfs.ErrSkip
	}
	return nil
}

func (h *history) checkImages() error {
	images, rng := h.saboteur.takeImages()
	for _, img := range images {
		if err := h.inspector.checkImage(img, rng); err != nil {
			return fmt.Errorf("after a crash (power cut: %t) before %s: %w", img.power, img.where, err)
		}
	}
	return nil
}

// tolerate returns err unless a fault accounts for it. None accounts for damage.
func (h *history) tolerate(err error) error {
	if err == nil {
		return nil
	}
	h.logf("\treturns %v", err)
	if h.saboteur.hasFaulted() && !errors.Is(err, log.ErrCorrupt) {
		return nil
	}
	return err
}

func (h *history) open() error {
	h.saboteur.forgetFaults()
	if h.ledger.damage.at(moment{from: h.ledger.now(), to: h.ledger.now()}) != mustNot {
		return h.repair()
	}
	h.options = log.Options{Logger: silent, MaxOpenSegments: h.rng.IntN(3), NoMappedWrites: h.rng.IntN(6) == 0}
	h.options.CompactionMemory = h.rng.IntN(2) * 170 // room for three keys
	h.options.NoJournal = h.rng.IntN(8) == 0
	if h.focus == journaling {
		// A cap that is never reached makes the journal's files hold some ten appends.
		h.options.MaxOpenSegments, h.options.MaxBytes = oneOf(h.rng, 0, 0, 2, 4), oneOf[int64](h.rng, 0, 200<<10, 200<<10, 400<<10)
	}
	h.logf("Open with MaxOpenSegments %d, MaxBytes %d, NoJournal %t", h.options.MaxOpenSegments, h.options.MaxBytes, h.options.NoJournal)
	h.ledger.note(func(now tick) {
		h.ledger.store.began, h.ledger.kafka.removalBegan = cmp.Or(h.ledger.store.began, now), cmp.Or(h.ledger.kafka.removalBegan, now)
	})
	store, err := log.Open(h.dir, h.options)
	if err != nil {
		return cmp.Or(h.tolerate(err), h.checkHandles())
	}
	h.store = store
	synctest.Wait()

	// A copy is read, so that the store itself has not used its indexes yet.
	now := moment{from: h.ledger.now()}
	copied := h.disk.Kill()
	now.to = h.ledger.now()
	all, err := survey(copied, true, h.rng)
	if err = cmp.Or(err, h.ledger.check(all, now, true), h.checkImages()); err != nil {
		return fmt.Errorf("after Open: %w", err)
	}
	faulted := h.saboteur.ifUnharmed(func() {
		epoch := int64(store.Epoch())
		h.ledger.note(func(now tick) {
			h.ledger.confirm(all, now)
			h.ledger.epochs = []floor{{lifetime{began: now, acked: now, durable: now}, epoch}}
		})
	})
	if faulted {
		// It may have left a creation or a deletion for the next open to finish.
		h.store = nil
		err = h.tolerate(store.Close())
	}
	return err
}

func (h *history) close() error {
	if h.store == nil {
		return nil
	}
	h.logf("Close")
	began, live := h.ledger.now(), h.ledger.liveTopics()
	err := h.store.Close()
	h.store = nil
	if err == nil {
		h.ledger.note(func(now tick) {
			for _, t := range live {
				for _, p := range t.partitions {
					p.synced(began, now)
					p.floors = append(p.floors, floor{lifetime{began: now, acked: now, durable: now}, p.end()})
				}
			}
		})
	}
	return cmp.Or(h.tolerate(err), h.checkHandles())
}

func (h *history) repair() error {
	h.logf("Repair")
	h.ledger.note(func(now tick) { h.ledger.damage.removalBegan = cmp.Or(h.ledger.damage.removalBegan, now) })
	_, err := log.Repair(context.Background(), h.dir, log.RepairOptions{})
	if err == nil {
		h.ledger.note(func(now tick) { h.ledger.damage.gone = now })
	}
	return cmp.Or(h.tolerate(err), h.checkHandles())
}
