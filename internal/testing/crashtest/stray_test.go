package crashtest

import (
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// strayHolds reports whether a repair durably gives a partition that a broker has set aside its
// name back, and never with the list of epochs that would make it pass for the broker's.
func strayHolds(t *testing.T, skip func() bool) bool {
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	r := openRig(t, disk, log.Config{})
	root, stray := filepath.Dir(r.dir), r.dir+".0123456789abcdef0123456789abcdef-stray"
	check(t, errors.Join(r.add("0"), r.store.Close(), disk.Rename(r.dir, stray),
		vfs.Replace(disk, filepath.Join(stray, sidefile.EpochCheckpoint), []byte("0\n1\n0 0\n")),
		vfs.Replace(disk, filepath.Join(root, sidefile.RecoveryCheckpoint), []byte("0\n0\n")),
		vfs.SyncDir(disk, stray), vfs.SyncDir(disk, root)))
	synced := func() map[string][]byte {
		cut := disk.SyncedOnly()
		mountPoint, unmount := cut.Mount()
		defer unmount()
		return cut.Files(filepath.Join(storePath(mountPoint), "t-0"))
	}
	var passesForBrokers atomic.Bool
	disk.Intercept(func(call simfs.Call) error {
		if synced()[sidefile.EpochCheckpoint] != nil {
			passesForBrokers.Store(true)
		}
		return skipping(skip, call)
	})
	_, err := log.Repair(t.Context(), root, log.RepairOptions{})
	check(t, err)
	return !passesForBrokers.Load() && len(synced()) > 0
}
