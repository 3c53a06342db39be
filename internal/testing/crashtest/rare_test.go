package crashtest

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// rareCases each take a power cut at one very moment, some just after a kill, which a
// random history hardly ever has. They leave out the syncs that skip names, and
// report whether their promise holds.
var rareCases = map[string]func(t *testing.T, skip func() bool) bool{
	"a takeover on a full disk":         takeoverHolds,
	"an append up to a lost segment":    removalHolds,
	"an append over a torn tail":        trimHolds,
	"the recovery of half a truncation": truncationHolds,
	"a file of the key index":           keysHold,
	"a file of producers":               producersHold,
	"becoming a mirror":                 mirroringHolds,
	"aborting a mirrored transaction":   abortHolds,
	"a backup of unsynced records":      backupHolds,
	"a backup just after a roll":        rolledBackupHolds,
	"a marker behind an append":         markerHolds,
	"a full disk after a kill":          unwritableHolds,
	"a durable mirror":                  mirroredHolds,
	"a disk that fills after a cut":     reserveHolds,
	"a Close":                           closeHolds,
	"a mirror that rolls":               rollsHold,
	"a dead letter in another store":    letterHolds,
	"a compaction of unsynced records":  compactionHolds,
	"a start among unsynced records":    startHolds,
	"a start that was never synced":     shownStartHolds,
	"a truncation that removes nothing": keptHolds,
	"an erasure after an unlink":        erasedLeftoverHolds,
	"a write that fails":                fragmentHolds,
	"an open after a kill":              shownHolds,
	"a change of settings":              changeHolds,
	"a change that was never synced":    unsyncedChangeHolds,
	"an upgrade on a full disk":         upgradeHolds,
	"a journal that is recycled":        recyclingHolds,
	"a journal that cannot be written":  decisionHolds,
	"a journal that Close has removed":  removedJournalHolds,
	"a journal that is set aside":       staleJournalHolds,
	"a file closed just after a roll":   yieldHolds,
	"a partition that Kafka set aside":  strayHolds,
	"a segment that is repacked":        repackHolds,
}

func TestRareCasesBreakNoPromise(t *testing.T) {
	sweep(t)
	for name, holds := range rareCases {
		if !holds(t, func() bool { return false }) {
			t.Errorf("%s breaks a promise", name)
		}
	}
}

// killsBefore returns the disk as a kill would leave it before each such call of do.
func killsBefore(disk *simfs.Disk, op simfs.Op, name string, do func()) (killed []*simfs.Disk) {
	var mu sync.Mutex
	disk.Intercept(func(call simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Op == op && filepath.Base(call.Path) == name {
			killed = append(killed, disk.Kill())
		}
		return nil
	})
	do()
	disk.Intercept(nil)
	mu.Lock()
	defer mu.Unlock()
	return killed
}

func skipping(skip func() bool, call simfs.Call) error {
	if (call.Op == simfs.Sync || call.Op == simfs.SyncDir) && skip() {
		return simfs.ErrSkip
	}
	return nil
}

// recordsOn returns how many records the one partition on a disk has, or -1 if it
// cannot be read.
func recordsOn(disk *simfs.Disk) int {
	mountPoint, unmount := disk.Mount()
	defer unmount()
	store, err := log.Open(storePath(mountPoint), log.Options{ReadOnly: true, Logger: silent})
	if err != nil {
		return -1
	}
	defer store.Close()
	c, err := readPartition(store.Topics()[0].Partitions()[0])
	if err != nil || len(c.damage) > 0 {
		return -1
	}
	return len(c.records)
}

// removalHolds reports whether a segment that recovery has set aside, just before it
// died, stays away once the log has grown up to it.
func removalHolds(t *testing.T, skip func() bool) bool {
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	r := openRig(t, disk, log.Config{})
	stale, err := batch.Encoding{}.Append(nil, 2, 0, log.Record{})
	check(t, errors.Join(err, r.add("0"), r.store.Close(), vfs.Replace(disk, filepath.Join(r.dir, segment.Name(2, segment.Log)), stale)))
	disk = disk.Kill()
	killed := killsBefore(disk, simfs.SyncDir, "t-0", func() { openRig(t, disk, log.Config{}) })[0]

	killed.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
	check(t, openRig(t, killed, log.Config{}).add("1"))
	for seed := range uint64(20) {
		if recordsOn(killed.PowerCut(seed)) != 2 {
			return false
		}
	}
	return true
}

// trimHolds is removalHolds for a batch behind a torn one, in the same segment.
func trimHolds(t *testing.T, skip func() bool) bool {
	disk, config := simfs.New(simfs.Traits{Plain: true}, 0), log.Config{Sync: log.SyncManual}
	r := openRig(t, disk, config)
	check(t, errors.Join(r.add("0"), r.store.Close()))
	name := segment.Name(0, segment.Log)
	intact := disk.Files(r.dir)[name]
	stale := batch.Batch(slices.Clone(intact))
	stale.SetBaseOffset(2)
	check(t, vfs.Replace(disk, filepath.Join(r.dir, name), slices.Concat(intact, make([]byte, len(intact)), stale)))
	disk = disk.Kill()
	killed := killsBefore(disk, simfs.Sync, name, func() { openRig(t, disk, config) })[0]

	killed.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
	check(t, openRig(t, killed, config).add("1"))
	for seed := range uint64(100) {
		if !slices.Contains([]int{1, 2}, recordsOn(killed.PowerCut(seed))) {
			return false
		}
	}
	return true
}

// truncationHolds reports whether a truncation whose writer died before syncing the state is whole
// or absent after a power cut in its recovery.
func truncationHolds(t *testing.T, skip func() bool) bool {
	disk, config := simfs.New(simfs.Traits{Plain: true}, 0), log.Config{SegmentBytes: 1}
	r := openRig(t, disk, config)
	check(t, errors.Join(r.add("0", "1"), r.add("2"), r.add("3")))
	var broken atomic.Bool
	for _, killed := range killsBefore(disk, simfs.Sync, sidefile.StateName, func() { check(t, r.TruncateAfter(0)) }) {
		killed.Intercept(func(call simfs.Call) error {
			for seed := uint64(0); seed < 4 && call.Op == simfs.SyncDir; seed++ {
				if !slices.Contains([]int{1, 4}, recordsOn(killed.PowerCut(seed))) {
					broken.Store(true)
				}
			}
			return skipping(skip, call)
		})
		check(t, openRig(t, killed, config).store.Close())
	}
	return !broken.Load()
}

// takeoverHolds reports whether the settings that an Open finds, from a writer that
// died before it synced their name, outlive a power cut. Saving the new epoch syncs
// that name too, so it takes a full disk at that very moment, which histories miss.
func takeoverHolds(t *testing.T, skip func() bool) bool {
	disk, changed := simfs.New(simfs.Traits{}, 0), log.Config{RetainBytes: 1 << 30}
	r := openRig(t, disk, log.Config{})
	var killed atomic.Pointer[simfs.Disk]
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.SyncDir {
			killed.CompareAndSwap(nil, disk.Kill())
		}
		return nil
	})
	_, err := r.store.EnsureTopic("t", changed)
	check(t, err)

	hasChanged := func(disk *simfs.Disk) bool {
		mountPoint, unmount := disk.Mount()
		defer unmount()
		store, err := log.Open(storePath(mountPoint), log.Options{Logger: silent})
		check(t, err)
		defer func() { _ = store.Close() }()
		return store.Topics()[0].Config().RetainBytes == changed.RetainBytes
	}
	full := killed.Load()
	full.Intercept(func(call simfs.Call) error {
		switch {
		case call.Op == simfs.Write && strings.Contains(call.Path, catalog.FileName):
			return simfs.ErrNoSpace
		case (call.Op == simfs.Write || call.Op == simfs.Allocate) && filepath.Base(call.Path) == ".reserve":
			return simfs.ErrNoSpace // refilling it would sync the name too
		case call.Op == simfs.SyncDir && skip():
			return simfs.ErrSkip
		default:
			return nil
		}
	})
	if !hasChanged(full) {
		t.Fatal("the writer died before it changed the settings")
	}
	for seed := range uint64(20) {
		if !hasChanged(full.PowerCut(seed)) {
			return false
		}
	}
	return true
}
