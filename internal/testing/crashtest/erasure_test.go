package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

var secret = log.Record{Key: []byte("person"), Value: []byte("a secret")}

func holdsSecret(disk *simfs.Disk) bool {
	mountPoint, unmount := disk.Mount()
	defer unmount()
	return holds(filesOf(disk, filepath.Join(storePath(mountPoint), "t-0")), secret.Value)
}

// erasedLeftoverHolds reports whether a segment that was unlinked before an erasure, which
// took no sync, stays away after it.
func erasedLeftoverHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual})
	_, err := r.Append(secret)
	check(t, errors.Join(err, r.Sync(), r.TruncateBefore(1)))
	_, err = r.Erase(t.Context(), secret.Key)
	return err == nil && !holdsSecret(disk.SyncedOnly())
}

// A version check must never find an older event as the newest.
func TestACrashLeavesAKeysNewestRecordsOrNone(t *testing.T) {
	t.Parallel()
	config := log.Config{Sync: log.SyncAlways, KeyIndex: true, SegmentBytes: 200}
	r, disk := carelessRig(t, func() bool { return false }, config)
	var offsets []int64
	const others = 6
	for i := range others {
		first, err := r.Append(secret, log.Record{Key: []byte("other"), Value: fmt.Append(nil, i)})
		check(t, err)
		offsets = append(offsets, first)
	}
	cuts := make(chan *simfs.Disk, 1000)
	disk.Intercept(func(call simfs.Call) error {
		if call.Op.Changes() {
			cuts <- disk.Kill()
			cuts <- disk.PowerCut(uint64(len(cuts)))
		}
		return nil
	})
	_, err := r.Erase(t.Context(), secret.Key)
	check(t, err)
	disk.Intercept(nil)
	partly := false
	for len(cuts) > 0 {
		cut := <-cuts
		p := openRig(t, cut, config)
		c, err := readPartition(p.Partition)
		check(t, err)
		var left []int64
		for _, rec := range c.records {
			if bytes.Equal(rec.Key, secret.Key) {
				left = append(left, rec.Offset)
			}
		}
		if len(c.records) != others+len(left) || !slices.Equal(left, offsets[len(offsets)-len(left):]) {
			t.Fatalf("%d records are left, with %v of the key's %v", len(c.records), left, offsets)
		}
		partly = partly || len(left) > 0 && len(left) < len(offsets)
		if removed, err := p.Erase(t.Context(), secret.Key); err != nil || removed != int64(len(left)) {
			t.Fatalf("the repeat removes %d of %d: %v", removed, len(left), err)
		}
		if holdsSecret(cut.SyncedOnly()) || holdsSecret(cut.Kill()) {
			t.Fatal("the repeat leaves the value in a file")
		}
	}
	if !partly {
		t.Fatal("no crash came in the middle")
	}
}
