package crashtest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/testing/simfs"
)

// saboteur makes a history's file operations fail, and takes crashed copies of its disk.
// It is safe for concurrent use.
type saboteur struct {
	plan   Plan
	focus  focus
	on     *mounted
	ledger *ledger // for its clock
	trace  *trace

	mu      sync.Mutex // guards the rest
	dice    *rand.Rand
	ops     map[simfs.Op]int
	images  []image
	armed   bool
	faultIn int    // calls until one fails, if armed
	skipped bool   // a sync has been left out
	deathIn int    // changes until the history moves to a crashed disk
	death   *image // that disk
	alert   int    // calls that get extra power cuts
	faulted bool   // since the store was opened, so that calls may fail
}

// arm decides what, if anything, goes wrong during the history's next call.
func (s *saboteur) arm(rng *rand.Rand) {
	soon := 1 + rng.IntN(1+rng.IntN(24))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.armed, s.deathIn = false, 0
	switch rng.IntN(20) {
	case 0, 1, 2:
		s.faultIn, s.armed = soon, true
		if s.focus == tearing {
			s.faultIn = 1
		}
	case 3, 4, 5:
		s.deathIn = soon
	case 6:
		s.faulted = true
		s.trace.logf("the disk is nearly full")
		s.on.disk.SetFree(rng.Int64N(600))
	}
}

func describe(call simfs.Call) string {
	return fmt.Sprintf("%s %s/%s", call.Op, filepath.Base(filepath.Dir(call.Path)), strings.TrimPrefix(filepath.Base(call.Path), "0000000000000000"))
}

// mayFail reports whether a call is of the kind that the history's faults strike.
func (s *saboteur) mayFail(call simfs.Call) bool {
	switch s.focus {
	case tearing:
		return call.Op == simfs.Write
	case journaling:
		return isJournal(call.Path) || call.Op == simfs.Sync || call.Op == simfs.SyncDir
	default:
		return true
	}
}

func isJournal(path string) bool { return slices.Contains(journal.Names[:], filepath.Base(path)) }

func (s *saboteur) intercept(call simfs.Call) error {
	s.mu.Lock()
	s.ops[call.Op]++
	dies := false
	if call.Op.Changes() {
		s.deathIn--
		dies = s.deathIn == 0
	}
	var fault error
	if s.mayFail(call) {
		s.faultIn--
	}
	if s.faultIn == 0 && s.armed {
		s.armed = false
		s.faulted, fault = true, simfs.ErrIO
		if opens := call.Op == simfs.Open || call.Op == simfs.Create; opens && s.dice.IntN(2) == 0 {
			fault = simfs.ErrDescriptors
		} else if call.Op.Changes() && call.Op != simfs.Remove && s.dice.IntN(2) == 0 {
			fault = simfs.ErrNoSpace
		}
		s.trace.logf("\t%s fails: %v", describe(call), fault)
	}
	s.mu.Unlock()
	if call.Op.Changes() {
		s.crash(describe(call), dies)
	}
	fault = cmp.Or(fault, s.plan.skip(call))
	if errors.Is(fault, simfs.ErrSkip) {
		pending := s.on.disk.Pending(call.Path)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.skipped = true
		if pending {
			s.alert = 6
		}
	}
	return fault
}

// crash takes a crashed copy of the disk, to check or to go on from.
func (s *saboteur) crash(where string, dies bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < 3 && s.alert > 0 && s.death == nil; i++ {
		from := s.ledger.now()
		s.images = append(s.images, image{s.on.disk.PowerCut(s.dice.Uint64()), moment{from, s.ledger.now(), true}, where})
	}
	idle := s.plan.SkipSync != nil && !s.skipped // nothing is wrong yet
	s.alert--
	if s.death != nil || !dies && (s.dice.IntN(max(s.plan.Sparse, 1)) > 0 || idle) {
		return
	}
	img := image{where: where, moment: moment{from: s.ledger.now(), power: s.dice.IntN(5) > 0}}
	if dies {
		img.power = s.dice.IntN(2) == 0
	}
	if img.power {
		img.disk = s.on.disk.PowerCut(s.dice.Uint64())
	} else {
		img.disk = s.on.disk.Kill()
	}
	img.to = s.ledger.now()
	if dies {
		s.death = &img
		s.trace.logf("\tthe history goes on from a crash (power cut: %t) before %s", img.power, where)
	} else {
		s.images = append(s.images, img)
	}
}

// takeImages returns the crashed copies that await their check, and dice for it.
func (s *saboteur) takeImages() ([]image, *rand.Rand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	images := s.images
	s.images = nil
	return images, fork(s.dice)
}

// hasDied reports whether the history is to go on from a crashed disk.
func (s *saboteur) hasDied() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.death != nil
}

// takeDeath returns that disk.
func (s *saboteur) takeDeath() *image {
	s.mu.Lock()
	defer s.mu.Unlock()
	death := s.death
	s.death = nil
	return death
}

// hasFaulted reports whether calls may fail.
func (s *saboteur) hasFaulted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faulted
}

// forgetFaults is called before the store is opened. Only a full disk outlasts that.
func (s *saboteur) forgetFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faulted = s.faulted && s.on.disk.Limited()
}

// ifUnharmed calls f unless there has been a fault or a death, and lets neither happen
// meanwhile. It reports whether there has been a fault and no death.
func (s *saboteur) ifUnharmed(f func()) (onlyFaulted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.death == nil && !s.faulted {
		f()
	}
	return s.death == nil && s.faulted
}
