package crashtest

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func retain(t *testing.T, store *log.Store, name string, limit int64) {
	t.Helper()
	_, err := store.EnsureTopic(name, log.Config{RetainBytes: limit})
	check(t, err)
}

func TestACrashAnywhereInARunOfChangesLosesNone(t *testing.T) {
	t.Parallel()
	sweep(t)
	const first, changes = 1 << 30, 8
	outlineWith := func(limit int) string { return fmt.Sprintf("t/%d[] u/0[] v/0[]", limit) }
	synctest.Test(t, func(t *testing.T) {
		r, disk := newDataDirs(2), simfs.New(simfs.Traits{}, 0)
		var during, after [changes + 1][]image
		var sizes []int
		r.use(t, disk, r.named(), func(store *log.Store) {
			retain(t, store, "t", first)
			retain(t, store, "u", 0)
			retain(t, store, "v", 0)
			for i := range changes {
				during[i], after[i] = crashes(disk, seeded.Seed(t), func() { retain(t, store, "t", int64(first+i+1)) })
				sizes = append(sizes, len(disk.Files(r.dirs[0])[catalog.ChangesName]))
			}
			during[changes], after[changes] = crashes(disk, seeded.Seed(t), func() { check(t, store.Close()) })
		})
		if !slices.Contains(sizes, 0) || slices.Max(sizes) == 0 {
			t.Fatalf("the changes were not both appended and folded in: their sizes were %v", sizes)
		}
		for i := range during {
			r.wantOldOrNew(t, during[i], after[i], outlineWith(first+i), outlineWith(first+min(i+1, changes)))
		}
	})
}

// storeWithTopic returns a closed store with the topic "t".
func storeWithTopic(t *testing.T) (dataDirs, *simfs.Disk) {
	r, disk := newDataDirs(1), simfs.New(simfs.Traits{}, 0)
	r.use(t, disk, log.Options{}, func(store *log.Store) { retain(t, store, "t", 0) })
	return r, disk
}

// openWithoutRoom opens and closes a store whose catalog cannot be replaced.
func (r dataDirs) openWithoutRoom(t *testing.T, disk *simfs.Disk, skip func() bool) {
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Write && strings.HasSuffix(call.Path, catalog.FileName+vfs.ScratchSuffix) {
			return simfs.ErrNoSpace
		}
		return skipping(skip, call)
	})
	r.use(t, disk, log.Options{}, func(*log.Store) {})
}

// outlivesPowerCuts reports whether the disk's store always has that outline afterwards.
func (r dataDirs) outlivesPowerCuts(t *testing.T, disk *simfs.Disk, want string) bool {
	holds := func(cut *simfs.Disk) bool {
		defer vfs.Mount(r.top, cut)()
		store, err := log.Open(r.dirs[0], log.Options{ReadOnly: true, Logger: silent})
		if err != nil {
			return false
		}
		defer store.Close()
		return outline(t, store) == want
	}
	for seed := range uint64(40) {
		if !holds(disk.PowerCut(seed)) {
			return false
		}
	}
	return true
}

// changeHolds reports whether the first change after an Open outlives a power cut.
func changeHolds(t *testing.T, skip func() bool) (holds bool) {
	r, disk := storeWithTopic(t)
	var changed *simfs.Disk
	r.use(t, disk, log.Options{}, func(store *log.Store) {
		disk.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
		retain(t, store, "t", 1000000)
		disk.Intercept(nil)
		changed = disk.Kill()
	})
	return r.outlivesPowerCuts(t, changed, "t/1000000[]")
}

// unsyncedChangeHolds reports whether a change that an Open finds, from a writer that died
// before it synced it, outlives a power cut though there is no room to fold it in.
func unsyncedChangeHolds(t *testing.T, skip func() bool) bool {
	r, disk := storeWithTopic(t)
	var killed []*simfs.Disk
	r.use(t, disk, log.Options{}, func(store *log.Store) {
		killed = killsBefore(disk, simfs.Sync, catalog.ChangesName, func() { retain(t, store, "t", 1000000) })
	})
	r.openWithoutRoom(t, killed[0], skip)
	return r.outlivesPowerCuts(t, killed[0], "t/1000000[]")
}

// storeOfFormat1 returns a closed store with the topic "t" that says it has format 1.
func storeOfFormat1(t *testing.T) (dataDirs, *simfs.Disk) {
	r, disk := storeWithTopic(t)
	c, _, err := catalog.Load(disk, r.dirs[0])
	check(t, err)
	c.Revision = catalog.ID{}
	data, err := c.Marshal()
	check(t, err)
	check(t, vfs.Replace(disk, filepath.Join(r.dirs[0], catalog.FileName), bytes.Replace(data, []byte(`"format": 2`), []byte(`"format": 1`), 1)))
	return r, disk
}

// isRaised reports whether a store's format stays 2 through any power cut.
func (r dataDirs) isRaised(disk *simfs.Disk) bool {
	for seed := range uint64(40) {
		c, _, err := catalog.Load(disk.PowerCut(seed), r.dirs[0])
		if err != nil || c.Outdated {
			return false
		}
	}
	return true
}

// upgradeHolds reports whether a format that is raised without room outlives a power cut.
func upgradeHolds(t *testing.T, skip func() bool) bool {
	r, disk := storeOfFormat1(t)
	r.openWithoutRoom(t, disk, skip)
	return r.isRaised(disk)
}

func TestTheFormatIsRaisedBeforeAnythingElseChanges(t *testing.T) {
	t.Parallel()
	for _, free := range []int64{-1, 0} {
		r, disk := storeOfFormat1(t)
		if free < 0 {
			check(t, disk.Remove(filepath.Join(r.dirs[0], "t-0", "furrow.state"))) // so that recovery has work to do
		}
		disk.SetFree(free)
		changes := disk.Changes()
		r.use(t, disk, log.Options{ReadOnly: true}, func(*log.Store) {})
		if disk.Changes() != changes || r.isRaised(disk) {
			t.Fatal("a read-only open has changed the store")
		}
		disk.Intercept(func(call simfs.Call) error {
			name := filepath.Base(call.Path)
			harmless := call.Path == r.dirs[0] || name == ".lock" || name == space.ReserveName || strings.HasPrefix(name, catalog.FileName)
			if call.Op.Changes() && !harmless && !r.isRaised(disk) {
				t.Errorf("%v comes while the format is 1", call)
			}
			return nil
		})
		r.use(t, disk, log.Options{}, func(*log.Store) {})
		if !r.isRaised(disk) {
			t.Fatal("the format is still 1")
		}
	}
}
