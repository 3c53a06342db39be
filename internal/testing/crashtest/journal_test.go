package crashtest

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

func isSegment(path string) bool { return strings.HasSuffix(path, segment.Log) }

// hasJournal reports whether any of the store's directories has one.
func (s *spread) hasJournal(disk *simfs.Disk) bool {
	defer vfs.Mount(s.top, disk)()
	for _, dir := range s.dirs {
		for name := range disk.Files(dir) {
			if isJournal(name) {
				return true
			}
		}
	}
	return false
}

// crowd has some writers each make some appends and transactions, and returns their errors.
func (s *spread) crowd(rng *rand.Rand, writers, each int) error {
	errs := make([]error, writers)
	var all sync.WaitGroup
	for w := range writers {
		rng := fork(rng)
		all.Go(func() {
			for range each {
				to := rng.Perm(len(s.partitions))[:oneOf(rng, 1, 1, 2, 3)]
				slices.Sort(to)
				errs[w] = errors.Join(errs[w], s.write(to...))
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

func TestACrowdOnSeveralDisksLosesNothingWhateverFails(t *testing.T) {
	t.Parallel()
	rng, rounds := seeded.Rand(t), 8
	if long() {
		rounds = 80
	} else if brief() {
		rounds = 2
	}
	for range rounds {
		synctest.Test(t, func(t *testing.T) { crashACrowd(t, fork(rng)) })
	}
}

func crashACrowd(t *testing.T, rng *rand.Rand) {
	opts := log.Options{MaxBytes: oneOf[int64](rng, 0, smallJournal, smallJournal), MaxOpenSegments: oneOf(rng, 0, 0, 4)}
	config := log.Config{Partitions: 6, SegmentBytes: oneOf[int64](rng, 1000, 8000)}
	s := openSpread(t, simfs.New(simfs.Traits{}, rng.Uint64()), oneOf(rng, 1, 1, 2, 3), opts, config)
	var mu sync.Mutex
	var crashes []crashed
	dice, faultOdds := fork(rng), oneOf(rng, 10, 40, 200, 1<<30)
	failsSyncs := rng.IntN(2) == 0
	s.disk.Intercept(func(call simfs.Call) error {
		runtime.Gosched()
		mu.Lock()
		defer mu.Unlock()
		if call.Op.Changes() && dice.IntN(50) == 0 {
			crashes = append(crashes, s.cut(dice.Uint64()))
		} else if call.Op == simfs.Sync && dice.IntN(50) == 0 {
			crashes = append(crashes, s.kill())
		}
		mayFail := isJournal(call.Path)
		if call.Op == simfs.Sync {
			mayFail = failsSyncs
		}
		if mayFail && dice.IntN(faultOdds) == 0 {
			return oneOf(dice, simfs.ErrIO, simfs.ErrNoSpace)
		}
		return nil
	})
	for range 3 {
		if err := s.crowd(rng, 6, 5); !failsSyncs {
			check(t, err) // the partitions do without the journal
		}
		time.Sleep(oneOf(rng, 0, 1500*time.Millisecond))
	}
	_ = s.close() // it may have failed
	s.disk.Intercept(nil)
	for _, c := range append(crashes, s.cut(rng.Uint64()), s.kill()) {
		s.mustRecoverTwice(t, c, rng)
	}
}

// mustRecoverTwice also cuts the power during the recovery.
func (s *spread) mustRecoverTwice(t *testing.T, c crashed, rng *rand.Rand) {
	t.Helper()
	var mu sync.Mutex
	var again []crashed
	dice := fork(rng)
	c.disk.Intercept(func(call simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Op.Changes() && dice.IntN(100) == 0 {
			again = append(again, crashed{c.disk.PowerCut(dice.Uint64()), c.outcomes})
		}
		return nil
	})
	s.mustRecover(t, c)
	s.mustRecover(t, again...)
}

func TestAppendsGoOnWhileACheckpointIsStuck(t *testing.T) {
	t.Parallel()
	rng := seeded.Rand(t)
	synctest.Test(t, func(t *testing.T) {
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{MaxBytes: smallJournal}, log.Config{Partitions: 3})
		check(t, s.write(0))
		var journalSyncs atomic.Int64
		unstuck := make(chan struct{})
		s.disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Sync && isSegment(call.Path) && strings.Contains(call.Path, "t-0") {
				<-unstuck
			} else if call.Op == simfs.Sync && isJournal(call.Path) {
				journalSyncs.Add(1)
			}
			return nil
		})
		const appends = 100 // for both files and more
		var crashes []crashed
		for i := range appends {
			check(t, s.write(1+i%2))
			crashes = append(crashes, s.cut(rng.Uint64()))
		}
		full := journalSyncs.Load()
		close(unstuck)
		synctest.Wait()
		check(t, s.write(1))
		if full >= appends || journalSyncs.Load() != full+1 {
			t.Errorf("the journal took %d appends, and %d afterwards", full, journalSyncs.Load()-full)
		}
		s.mustRecover(t, append(crashes, s.cut(rng.Uint64()))...)
	})
}

func TestTheJournalKeepsWhatASegmentFailedToSync(t *testing.T) {
	t.Parallel()
	rng := seeded.Rand(t)
	s := openSpread(t, simfs.New(simfs.Traits{}, rng.Uint64()), 1, log.Options{MaxBytes: smallJournal}, log.Config{Partitions: 3})
	check(t, errors.Join(s.write(0), s.write(0, 1), s.write(0, 2), s.write(0)))
	s.disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Sync && isSegment(call.Path) && strings.Contains(call.Path, "t-0") {
			return simfs.ErrIO
		}
		return nil
	})
	for range 60 {
		check(t, errors.Join(s.write(1), s.write(1, 2)))
	}
	if err := s.close(); !errors.Is(err, log.ErrFailed) {
		t.Fatalf("Close returns %v", err)
	}
	s.mustRecover(t, s.cut(rng.Uint64()), s.cut(rng.Uint64()))

	// Without a power cut the lost pages still read well, until they are written again.
	killed := s.kill()
	s.mustRecover(t, killed)
	s.mustRecover(t, crashed{killed.disk.PowerCut(rng.Uint64()), killed.outcomes})
}

func TestTheJournalComesBackAfterAnyFailureToUseIt(t *testing.T) {
	t.Parallel()
	for failing, reached := int64(1), true; reached; failing++ {
		synctest.Test(t, func(t *testing.T) {
			s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{}, log.Config{})
			var calls, syncs atomic.Int64
			s.disk.Intercept(func(call simfs.Call) error {
				if isJournal(call.Path) && call.Op == simfs.Sync {
					syncs.Add(1)
				} else if isJournal(call.Path) && calls.Add(1) == failing {
					return simfs.ErrIO
				}
				return nil
			})
			check(t, s.write(0))
			reached = calls.Load() >= failing
			calls.Store(failing)
			time.Sleep(2 * time.Second)
			syncs.Store(0)
			check(t, errors.Join(s.write(0), s.close()))
			if syncs.Load() != 1 || s.hasJournal(s.disk) {
				t.Errorf("after call %d failed: %d syncs of the journal; left after Close: %t", failing, syncs.Load(), s.hasJournal(s.disk))
			}
		})
	}
}

func TestAWriteBackThatFailsWhileTheFileIsClosedIsHeard(t *testing.T) {
	t.Parallel()
	for _, mode := range []log.SyncMode{log.SyncAlways, log.SyncManual} {
		for _, reopened := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				opts := log.Options{MaxOpenSegments: 2, NoMappedWrites: true}
				s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, opts, log.Config{Partitions: 4, Sync: mode})
				check(t, errors.Join(s.write(0), s.write(1), s.write(2), s.write(3)))
				s.disk.FailWriteBack(filepath.Join(s.dirs[0], "t-0", segment.Name(0, segment.Log)))
				if reopened {
					check(t, s.write(0))
				}
				if mode == log.SyncManual && !errors.Is(s.partitions[0].Sync(), log.ErrFailed) {
					t.Error("Sync has not failed")
				}
				if err := s.close(); !errors.Is(err, log.ErrFailed) {
					t.Errorf("Close returns %v", err)
				}
				if mode == log.SyncAlways {
					s.mustRecover(t, s.kill(), s.cut(0))
				}
			})
		}
	}
}

// countSyncs returns how many do takes, of files and directories.
func (s *spread) countSyncs(do func()) int64 {
	var syncs atomic.Int64
	s.disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Sync || call.Op == simfs.SyncDir {
			syncs.Add(1)
		}
		return nil
	})
	defer s.disk.Intercept(nil)
	do()
	synctest.Wait()
	return syncs.Load()
}

func TestAppendsToSixtyFourPartitionsShareASync(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const partitions = 64
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{}, log.Config{Partitions: partitions, SegmentBytes: 1000})
		for i := range partitions {
			check(t, s.write(i))
		}
		var syncs atomic.Int64
		arrived := make(chan struct{})
		var written atomic.Int64
		s.disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Sync && syncs.Add(1) == 1 {
				<-arrived
			} else if call.Op == simfs.Write && isSegment(call.Path) && written.Add(1) == partitions {
				close(arrived)
			}
			return nil
		})
		var writers sync.WaitGroup
		for i := range partitions {
			writers.Go(func() {
				if err := s.write(i); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		// Those who were between their write and the journal when the first sync ended may take their own.
		if n := syncs.Load(); n > partitions/8 {
			t.Errorf("%d syncs", n)
		}
	})
}

func TestATransactionOnOneDiskTakesOneSync(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{}, log.Config{Partitions: 3})
		check(t, s.write(0, 1, 2))
		for range 10 {
			if n := s.countSyncs(func() { check(t, s.write(0, 1, 2)) }); n != 1 {
				t.Fatalf("%d syncs", n)
			}
		}
	})
}

func TestTakingTurnsForDescriptorsTakesNoSync(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		config := log.Config{Partitions: 16, Sync: log.SyncPeriodic, SegmentBytes: 4000}
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{MaxOpenSegments: 4}, config)
		writeToAll := func() {
			for i := range s.partitions {
				check(t, s.write(i))
			}
		}
		writeToAll()
		if n := s.countSyncs(writeToAll); n != 0 || s.disk.Handles() >= config.Partitions {
			t.Errorf("%d syncs, and %d handles", n, s.disk.Handles())
		}
		time.Sleep(5 * time.Second)
		s.mustRecover(t, crashed{s.disk.SyncedOnly(), s.promised()})
	})
}

func TestCloseLeavesNoJournal(t *testing.T) {
	t.Parallel()
	s := openSpread(t, simfs.New(simfs.Traits{}, 0), 2, log.Options{MaxBytes: smallJournal}, log.Config{Partitions: 4})
	check(t, s.crowd(seeded.Rand(t), 4, 20))
	open := s.disk.SyncedOnly()
	check(t, s.close())
	if before, after := s.hasJournal(open), s.hasJournal(s.disk.SyncedOnly()); !before || after {
		t.Errorf("there is a journal before Close: %t, and after: %t", before, after)
	}
}
