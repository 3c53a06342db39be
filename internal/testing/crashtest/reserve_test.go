package crashtest

import (
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// reserveHolds reports whether a power cut just after the first Open leaves the reserve.
func reserveHolds(t *testing.T, skip func() bool) bool {
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	disk.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
	mountPoint, unmount := disk.Mount()
	defer unmount()
	store, err := log.Open(storePath(mountPoint), log.Options{Logger: silent})
	check(t, err)
	cut := disk.SyncedOnly()
	check(t, store.Close())
	mountPoint, unmountCut := cut.Mount()
	defer unmountCut()
	info, err := cut.Stat(filepath.Join(storePath(mountPoint), space.ReserveName))
	return err == nil && info.Size >= 128<<10
}

func TestAnUnchangedTopicIsEnsuredOnAFullDiskWithoutAReserve(t *testing.T) {
	t.Parallel()
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	r := openRig(t, disk, log.Config{})
	check(t, r.store.Close())
	check(t, disk.Remove(filepath.Join(filepath.Dir(r.dir), space.ReserveName)))
	disk.SetFree(0)
	store, err := log.Open(filepath.Dir(r.dir), log.Options{Logger: silent})
	check(t, err)
	defer store.Close()
	_, err = store.EnsureTopic("t", log.Config{})
	check(t, err)
}
