package crashtest

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// The rare cases in this file are of calls that must sync the log before they rest
// something else on it.

// carelessRig is a rig on a new disk, which leaves out the syncs that skip names.
func carelessRig(t *testing.T, skip func() bool, config log.Config) (rig, *simfs.Disk) {
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	r := openRig(t, disk, config)
	disk.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
	return r, disk
}

// survives reports whether the disk has that many records after any power cut.
func survives(disk *simfs.Disk, records int) bool {
	for seed := range uint64(12) {
		if recordsOn(disk.PowerCut(seed)) != records {
			return false
		}
	}
	return true
}

func (r rig) update() error {
	return r.store.Update(func(tx *log.Tx) error { return tx.Append(r.Partition, log.Record{Value: []byte("in a transaction")}) })
}

// foreignTransaction returns a transaction of one record at an even offset, and its
// marker, as another store would send them.
func foreignTransaction(t *testing.T, offset int64) []byte {
	source := openRig(t, simfs.New(simfs.Traits{Plain: true}, 0), log.Config{})
	for range offset/2 + 1 {
		check(t, source.update())
	}
	var stream bytes.Buffer
	_, err := source.CopyTo(&stream, offset, 1<<20)
	check(t, err)
	return stream.Bytes()
}

// keysHold reports whether the key index on disk stays behind the log, or else it
// would speak of offsets that other records come to have.
func keysHold(t *testing.T, skip func() bool) bool {
	const enoughForAFile = 17 << 10
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual, KeyIndex: true})
	_, err := r.Append(slices.Repeat([]log.Record{{Key: []byte("k")}}, enoughForAFile)...)
	check(t, err)
	_, err = r.Latest([]byte("k"))
	check(t, err)
	return survives(disk, enoughForAFile)
}

// producersHold reports whether a producer is remembered after its append has been
// removed, while another's was not yet synced.
func producersHold(t *testing.T, skip func() bool) (holds bool) {
	synctest.Test(t, func(t *testing.T) {
		config := log.Config{Sync: log.SyncManual, SegmentBytes: 1, RetainBytes: 1}
		disk := simfs.New(simfs.Traits{Plain: true}, 0)
		r := openRigWith(t, disk, log.Options{NoJournal: true}, config) // whose checkpoint would make up for it
		disk.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
		for producer := range int64(2) {
			_, err := r.AppendOnce(producer, 0, log.Record{})
			check(t, err)
		}
		time.Sleep(2 * time.Second) // for retention
		if start, _ := r.Bounds(); start != 1 {
			t.Fatalf("the log starts at %d", start)
		}
		holds = survives(disk, 1)
		for seed := range uint64(12) {
			offset, err := openRig(t, disk.PowerCut(seed), config).AppendOnce(0, 0, log.Record{})
			holds = holds && err == nil && offset == 0
		}
	})
	return holds
}

// mirroringHolds reports whether a store's own transaction keeps its marker when the
// partition becomes a mirror, after which recovery would not write it again.
func mirroringHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual})
	check(t, r.update())
	_, err := r.AppendBatches(bytes.NewReader(foreignTransaction(t, 2)))
	check(t, err)
	for seed := range uint64(12) {
		if recordsOn(disk.PowerCut(seed)) < 1 {
			return false
		}
	}
	return true
}

// abortHolds reports whether a mirrored transaction that was aborted stays so, and
// does not hide the record behind it again.
func abortHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual})
	unended := batch.Batch(foreignTransaction(t, 0))
	_, err := r.AppendBatches(bytes.NewReader(unended[:unended.Size()]))
	check(t, err)
	check(t, errors.Join(r.add("behind"), r.Sync(), r.AbortTransaction(unended.ProducerID())))
	return survives(disk, 1)
}

// backupHolds reports whether a power cut can leave a store behind its backup.
func backupHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual})
	check(t, r.add("0", "1"))
	return r.backUp(t) && survives(disk, 2)
}

// rolledBackupHolds is backupHolds for a log that ends in an empty segment, where
// every record is durable and the roll is not.
func rolledBackupHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual, SegmentBytes: 1})
	check(t, errors.Join(r.add("0"), r.Sync()))
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Write && strings.HasSuffix(call.Path, segment.Name(1, segment.Log)) {
			return simfs.ErrNoSpace
		}
		return skipping(skip, call)
	})
	if err := r.add("refused"); !errors.Is(err, log.ErrFull) {
		t.Fatalf("got %v", err)
	}
	return r.backUp(t) && survives(disk, 1)
}

func (r rig) backUp(t *testing.T) bool {
	target, unmount := simfs.New(simfs.Traits{Plain: true}, 0).Mount()
	defer unmount()
	_, err := r.store.Backup(t.Context(), filepath.Join(target, "copy"), log.BackupOptions{})
	return err == nil
}

// markerHolds reports whether a transaction can be read once Update returns, when
// its marker came behind an append that was still being synced. That takes a sync
// that begins after the marker.
func markerHolds(t *testing.T, skip func() bool) bool {
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	r := openRigWith(t, disk, log.Options{NoJournal: true}, log.Config{})
	check(t, r.update())
	appended := make(chan error, 1)
	var stage atomic.Int32
	syncing, marked := make(chan struct{}), make(chan struct{})
	disk.Intercept(func(call simfs.Call) error {
		own := filepath.Dir(call.Path) == r.dir
		switch {
		case !strings.HasSuffix(call.Path, segment.Log):
		case call.Op == simfs.Sync && !own && stage.CompareAndSwap(0, 1): // the decision
			go func() { appended <- r.add("beside") }()
			select {
			case <-syncing:
			case err := <-appended: // without a sync
				appended <- err
			}
		case call.Op == simfs.Sync && own && stage.CompareAndSwap(1, 2):
			close(syncing)
			<-marked
		case call.Op == simfs.Write && own && stage.CompareAndSwap(2, 3):
			close(marked)
		case call.Op == simfs.Sync && own && !skip():
			stage.CompareAndSwap(3, 4)
		}
		return skipping(skip, call)
	})
	check(t, r.update())
	visible := len(r.values(t))
	check(t, <-appended)
	return visible == 3 && stage.Load() == 4
}

// compactionHolds reports whether a key keeps a record when the one that replaces
// it was not yet synced.
func compactionHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual, Compact: true})
	keyed := log.Record{Key: []byte("k"), Value: []byte("v")}
	for range 5 { // upkeep may get there first
		_, err := r.Append(keyed)
		check(t, errors.Join(err, r.Sync()))
		_, err = r.Append(keyed)
		check(t, err)
		if r.Compact(t.Context()) != nil || !survives(disk, 1) {
			return false
		}
	}
	return true
}

// startHolds reports whether the log reaches its new start after a power cut, when
// the records below that were not yet synced.
func startHolds(t *testing.T, skip func() bool) bool {
	config := log.Config{Sync: log.SyncManual}
	r, disk := carelessRig(t, skip, config)
	check(t, errors.Join(r.add("0"), r.add("1"), r.add("2"), r.TruncateBefore(2)))
	for seed := range uint64(12) {
		cut := disk.PowerCut(seed)
		if recordsOn(cut) < 0 {
			return false
		}
		if start, end := openRig(t, cut, config).Bounds(); start != 2 || end < 2 {
			return false
		}
	}
	return true
}

// shownStartHolds reports whether the start that an Open shows outlives a power cut, if
// the writer that moved it died before it synced that.
func shownStartHolds(t *testing.T, skip func() bool) bool {
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	r := openRig(t, disk, log.Config{})
	check(t, errors.Join(r.add("0"), r.add("1"), r.add("2"), r.store.Close()))
	r = openRig(t, disk, log.Config{})
	for _, killed := range killsBefore(disk, simfs.Sync, sidefile.StateName, func() { check(t, r.TruncateBefore(2)) }) {
		killed.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
		start, end := openRig(t, killed, log.Config{}).Bounds()
		for seed := range uint64(12) {
			if recordsOn(killed.PowerCut(seed)) != int(end-start) {
				return false
			}
		}
	}
	return true
}

// keptHolds reports whether a truncation that removes nothing makes the log durable, as any
// other does.
func keptHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual})
	check(t, r.add("0", "1"))
	return r.TruncateAfter(1) == nil && survives(disk, 2)
}

// fragmentHolds reports whether an append that failed stays away. A batch ends in a
// zero, so a write that lacks only its last byte can come back whole.
func fragmentHolds(t *testing.T, skip func() bool) bool {
	for seed := range uint64(16) { // which decides how far the write gets
		disk := simfs.New(simfs.Traits{}, seed)
		r := openRig(t, disk, log.Config{SegmentBytes: 200})
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Write && strings.HasSuffix(call.Path, segment.Log) {
				return simfs.ErrIO
			}
			return skipping(skip, call)
		})
		if err := r.add("fragment"); !errors.Is(err, simfs.ErrIO) {
			t.Fatalf("got %v", err)
		}
		for cut := range uint64(16) {
			if recordsOn(disk.PowerCut(seed<<8+cut)) != 0 {
				return false
			}
		}
	}
	return true
}

// shownHolds reports whether the unsynced records that Open shows outlive a power cut.
func shownHolds(t *testing.T, skip func() bool) bool { return shownAfter(t, skip, nil) }

// unwritableHolds is shownHolds where there is no room to write them again.
func unwritableHolds(t *testing.T, skip func() bool) bool {
	return shownAfter(t, skip, simfs.ErrNoSpace)
}

func shownAfter(t *testing.T, skip func() bool, writeFailure error) bool {
	config := log.Config{Sync: log.SyncManual}
	r, disk := carelessRig(t, skip, config)
	check(t, errors.Join(r.add("0"), r.add("1")))
	killed := disk.Kill()
	var writes atomic.Int32
	killed.Intercept(func(call simfs.Call) error {
		// The first write is an empty one, which takes no space.
		if call.Op == simfs.Write && strings.HasSuffix(call.Path, segment.Log) && writes.Add(1) > 1 {
			return writeFailure
		}
		return skipping(skip, call)
	})
	mountPoint, unmount := killed.Mount()
	defer unmount()
	store, err := log.Open(storePath(mountPoint), log.Options{Logger: silent})
	if err != nil {
		return false
	}
	defer func() { _ = store.Close() }()
	return survives(killed, 2)
}

// mirroredHolds reports whether a mirror's batches are durable under SyncAlways.
func mirroredHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{})
	stream, err := batch.Encoding{}.Append(nil, 0, 0, log.Record{})
	check(t, err)
	_, err = r.AppendBatches(bytes.NewReader(stream))
	check(t, err)
	return survives(disk, 1)
}

// closeHolds reports whether Close leaves every record on disk.
func closeHolds(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual})
	check(t, errors.Join(r.add("0"), r.store.Close()))
	return survives(disk, 1)
}

// rollsHold reports whether a mirror has synced the segments that it has filled by
// the time it returns, so that they cannot pile up.
func rollsHold(t *testing.T, skip func() bool) bool {
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual, SegmentBytes: 1})
	for offset := range int64(20) { // upkeep may get there first
		stream, err := batch.Encoding{}.Append(nil, offset, 0, log.Record{})
		check(t, err)
		_, err = r.AppendBatches(bytes.NewReader(stream))
		check(t, err)
		if disk.Pending(filepath.Join(r.dir, segment.Name(max(offset-1, 0), segment.Log))) && offset > 0 {
			return false
		}
	}
	return true
}

// letterHolds reports whether a dead letter in another store is on disk once its
// record counts as finished.
func letterHolds(t *testing.T, skip func() bool) bool {
	source := openRig(t, simfs.New(simfs.Traits{Plain: true}, 0), log.Config{})
	check(t, source.add("bad"))
	r, disk := carelessRig(t, skip, log.Config{Sync: log.SyncManual})
	member, err := consumer.Join(source.store, group, "t")
	check(t, err)
	ctx, stop := member.UntilCaughtUp(t.Context())
	defer stop()
	refuse := func(context.Context, consumer.Message) error { return errors.New("refused") }
	check(t, consumer.Run(ctx, member, consumer.Options{DeadLetter: r.store.Topics()[0]}, refuse))
	check(t, member.Close())
	return survives(disk, 1)
}
