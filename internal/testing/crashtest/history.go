package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/disk/journal"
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
	synctest.Test(t, func(*testing.T) {
		h := &history{plan: plan, rng: rand.New(plan.Choices), dice: rand.New(rand.NewPCG(plan.Seed, 1))}
		h.result.Ops = map[simfs.Op]int{}
		if err := h.run(); err != nil {
			h.result.Err = fmt.Errorf("%w\n\t%s", err, strings.Join(h.trace, "\n\t"))
		}
		result = h.result
	})
	return result
}

// history is a store that is being used, and abused.
type history struct {
	plan   Plan
	rng    *rand.Rand // for the history's own goroutine
	focus  focus
	ledger ledger
	result Result

	disk    *simfs.Disk
	dir     string
	unmount func()
	store   *log.Store // nil while it is closed
	options log.Options

	mu      sync.Mutex // guards the rest, which the disk's interceptor uses
	dice    *rand.Rand
	trace   []string
	images  []image
	armed   bool
	faultIn int    // calls until one fails, if armed
	skipped bool   // a sync has been left out
	deathIn int    // changes until the history moves to a crashed disk
	death   *image // that disk
	alert   int    // calls that get extra power cuts
	faulted bool   // since the store was opened, so that calls may fail
}

func (h *history) logf(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.trace = append(h.trace, fmt.Sprintf(format, args...))
}

func describe(call simfs.Call) string {
	return fmt.Sprintf("%s %s/%s", call.Op, filepath.Base(filepath.Dir(call.Path)), strings.TrimPrefix(filepath.Base(call.Path), "0000000000000000"))
}

func (h *history) run() (err error) {
	traits := simfs.Traits{LikeWindows: h.rng.IntN(5) == 0, Plain: h.rng.IntN(5) == 0}
	h.focus = []focus{mixed, mixed, mixed, mixed, tearing, mending, journaling, journaling}[h.rng.IntN(8)]
	if h.plan.EvenFocus {
		h.focus = focus(h.plan.Seed % 4)
	}
	h.logf("%+v, focus %d", traits, h.focus)
	h.use(simfs.New(traits, h.plan.Seed))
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
	h.disk.Intercept(h.intercept)
	for range h.plan.Steps {
		if err := h.step(); err != nil {
			return err
		}
	}
	return h.end()
}

func (h *history) use(disk *simfs.Disk) {
	if h.unmount != nil {
		h.unmount()
	}
	var mountPoint string
	mountPoint, h.unmount = disk.Mount()
	h.disk, h.dir = disk, storePath(mountPoint)
}

// step makes one call, perhaps with a failure or a crash in the middle of it.
func (h *history) step() error {
	op := h.open
	if h.store != nil {
		op = h.pick()
	}
	soon := 1 + h.rng.IntN(1+h.rng.IntN(24))
	h.mu.Lock()
	h.armed, h.deathIn = false, 0
	switch h.rng.IntN(20) {
	case 0, 1, 2:
		h.faultIn, h.armed = soon, true
		if h.focus == tearing {
			h.faultIn = 1
		}
	case 3, 4, 5:
		h.deathIn = soon
	case 6:
		h.faulted = true
		h.trace = append(h.trace, "the disk is nearly full")
		h.disk.SetFree(h.rng.Int64N(600))
	}
	h.mu.Unlock()

	err := op()
	synctest.Wait()
	h.disk.SetFree(-1)
	h.crash("the next call", h.rng.IntN(12) == 0)
	if h.death == nil {
		return cmp.Or(err, h.disk.Misuse(), h.checkImages())
	}

	// The old disk has no future, but until the crash it has a past to check.
	h.disk.Intercept(nil)
	if err = cmp.Or(err, h.checkImages()); h.store != nil {
		_ = h.store.Close() // it may have failed
	}
	h.ledger.rewind(h.death.moment)
	h.use(h.death.disk)
	h.store, h.death = nil, nil
	h.disk.Intercept(h.intercept)
	return err
}

func (h *history) skip(call simfs.Call) error {
	if (call.Op == simfs.Sync || call.Op == simfs.SyncDir) && h.plan.SkipSync != nil && h.plan.SkipSync() {
		return simfs.ErrSkip
	}
	return nil
}

// mayFail reports whether a call is of the kind that the history's faults strike.
func (h *history) mayFail(call simfs.Call) bool {
	switch h.focus {
	case tearing:
		return call.Op == simfs.Write
	case journaling:
		return isJournal(call.Path) || call.Op == simfs.Sync || call.Op == simfs.SyncDir
	default:
		return true
	}
}

func isJournal(path string) bool { return slices.Contains(journal.Names[:], filepath.Base(path)) }

func (h *history) intercept(call simfs.Call) error {
	h.mu.Lock()
	h.result.Ops[call.Op]++
	dies := false
	if call.Op.Changes() {
		h.deathIn--
		dies = h.deathIn == 0
	}
	var fault error
	if h.mayFail(call) {
		h.faultIn--
	}
	if h.faultIn == 0 && h.armed {
		h.armed = false
		h.faulted, fault = true, simfs.ErrIO
		if opens := call.Op == simfs.Open || call.Op == simfs.Create; opens && h.dice.IntN(2) == 0 {
			fault = simfs.ErrDescriptors
		} else if call.Op.Changes() && call.Op != simfs.Remove && h.dice.IntN(2) == 0 {
			fault = simfs.ErrNoSpace
		}
		h.trace = append(h.trace, fmt.Sprintf("\t%s fails: %v", describe(call), fault))
	}
	h.mu.Unlock()
	if call.Op.Changes() {
		h.crash(describe(call), dies)
	}
	fault = cmp.Or(fault, h.skip(call))
	if errors.Is(fault, simfs.ErrSkip) {
		pending := h.disk.Pending(call.Path)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.skipped = true
		if pending {
			h.alert = 6
		}
	}
	return fault
}

// crash takes a crashed copy of the disk, to check or to go on from.
func (h *history) crash(where string, dies bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := 0; i < 3 && h.alert > 0 && h.death == nil; i++ {
		from := h.ledger.now()
		h.images = append(h.images, image{h.disk.PowerCut(h.dice.Uint64()), moment{from, h.ledger.now(), true}, where})
	}
	idle := h.plan.SkipSync != nil && !h.skipped // nothing is wrong yet
	h.alert--
	if h.death != nil || !dies && (h.dice.IntN(max(h.plan.Sparse, 1)) > 0 || idle) {
		return
	}
	img := image{where: where, moment: moment{from: h.ledger.now(), power: h.dice.IntN(5) > 0}}
	if dies {
		img.power = h.dice.IntN(2) == 0
	}
	if img.power {
		img.disk = h.disk.PowerCut(h.dice.Uint64())
	} else {
		img.disk = h.disk.Kill()
	}
	img.to = h.ledger.now()
	if dies {
		h.death = &img
		h.trace = append(h.trace, fmt.Sprintf("\tthe history goes on from a crash (power cut: %t) before %s", img.power, where))
	} else {
		h.images = append(h.images, img)
	}
}

func (h *history) checkImages() error {
	h.mu.Lock()
	images, rng := h.images, rand.New(rand.NewPCG(h.dice.Uint64(), 0))
	h.images = nil
	h.mu.Unlock()
	for _, img := range images {
		if err := h.checkImage(img, rng); err != nil {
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
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.faulted && !errors.Is(err, log.ErrCorrupt) {
		return nil
	}
	return err
}

func (h *history) open() error {
	h.mu.Lock()
	h.faulted = h.faulted && h.disk.Limited()
	h.mu.Unlock()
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
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.death == nil && !h.faulted {
		epoch := int64(store.Epoch())
		h.ledger.note(func(now tick) {
			h.ledger.confirm(all, now)
			h.ledger.epochs = []floor{{lifetime{began: now, acked: now, durable: now}, epoch}}
		})
	} else if h.death == nil {
		// It may have left a creation or a deletion for the next open to finish.
		h.store = nil
		h.mu.Unlock()
		err = h.tolerate(store.Close())
		h.mu.Lock()
	}
	return err
}

func (h *history) checkHandles() error {
	if n := h.disk.Handles(); n > 0 {
		return fmt.Errorf("%d handles are left open", n)
	}
	return nil
}

func (h *history) close() error {
	if h.store == nil {
		return nil
	}
	h.logf("Close")
	began, live := h.ledger.now(), h.liveTopics()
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
