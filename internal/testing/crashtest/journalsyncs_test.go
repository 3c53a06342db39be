package crashtest

import (
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

// The rare cases in this file are of the journal. Their clock stands still, so that no
// flusher makes up for a sync.

// carelessSpread reports what holds says of a spread, which leaves out the syncs that skip names.
func carelessSpread(t *testing.T, skip func() bool, disks int, holds func(*testing.T, *spread) bool) (held bool) {
	synctest.Test(t, func(t *testing.T) {
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), disks, log.Options{MaxBytes: smallJournal}, log.Config{Partitions: 2})
		s.disk.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
		held = holds(t, s)
	})
	return held
}

// survives reports whether all that was promised is on disk now. It closes the store.
func (s *spread) survives(t *testing.T) bool {
	c := crashed{s.disk.SyncedOnly(), s.promised()}
	_ = s.close() // it may have failed
	return s.recover(t, c, log.Options{}) == nil
}

// recyclingHolds reports whether appends outlive the overwriting of their entries.
func recyclingHolds(t *testing.T, skip func() bool) bool {
	return carelessSpread(t, skip, 1, func(t *testing.T, s *spread) bool {
		for range 80 {
			check(t, s.write(0))
			synctest.Wait()
		}
		return s.survives(t)
	})
}

// decisionHolds reports whether a transaction is durable whose one sync never came.
func decisionHolds(t *testing.T, skip func() bool) bool {
	return carelessSpread(t, skip, 1, func(t *testing.T, s *spread) bool {
		for range 20 { // the journal's own checkpoint may get there first
			check(t, s.write(0, 1))
			s.disk.Intercept(func(call simfs.Call) error {
				if call.Op == simfs.Write && isJournal(call.Path) {
					return simfs.ErrNoSpace
				}
				return skipping(skip, call)
			})
			check(t, s.write(0, 1))
			synctest.Wait()
			if s.disk.Pending(filepath.Join(s.dirs[0], catalog.DirName(catalog.StateTopic, 0), segment.Name(0, segment.Log))) {
				return false
			}
			s.disk.Intercept(nil)
			time.Sleep(time.Second) // for which the journal rests
		}
		return s.survives(t)
	})
}

// removedJournalHolds reports whether a closed store stays one that Kafka may open and change.
func removedJournalHolds(t *testing.T, skip func() bool) bool {
	return carelessSpread(t, skip, 1, func(t *testing.T, s *spread) bool {
		check(t, errors.Join(s.write(0), s.close()))
		return !s.hasJournal(s.disk.SyncedOnly())
	})
}

// staleJournalHolds reports whether truncated records stay away when the state file, which
// counts the truncations, has been lost.
func staleJournalHolds(t *testing.T, skip func() bool) bool {
	return carelessSpread(t, skip, 2, func(t *testing.T, s *spread) bool {
		for i, p := range s.partitions {
			check(t, errors.Join(s.write(i), p.Reset(0)))
		}
		disk := s.disk.Kill()
		check(t, s.close())
		unmount := vfs.Mount(s.top, disk)
		for _, dir := range s.dirs {
			for _, partition := range []string{"t-0", "t-1"} {
				check(t, vfs.IgnoreMissing(disk.Remove(filepath.Join(dir, partition, sidefile.StateName))))
			}
		}
		unmount()
		disk.Intercept(func(call simfs.Call) error { return skipping(skip, call) })
		var cut *simfs.Disk
		s.use(t, disk, log.Options{}, func(*log.Store) { cut = disk.SyncedOnly() })
		found, err := s.read(crashed{disk: cut}, log.Options{})
		return err == nil && len(found) == 0
	})
}

// yieldHolds reports whether a partition keeps its records when it must give up its
// descriptors before its flusher has synced a roll.
func yieldHolds(t *testing.T, skip func() bool) bool {
	return holdsBeforeTheFlusher(t, skip, func(t *testing.T, s *spread) {
		for _, i := range []int{2, 3, 4, 5, 6} {
			check(t, s.write(i))
		}
	})
}

// repackHolds is yieldHolds for a partition whose rolled segment is repacked first.
func repackHolds(t *testing.T, skip func() bool) bool {
	return holdsBeforeTheFlusher(t, skip, func(t *testing.T, s *spread) {
		_, err := s.store.EnsureTopic("t", log.Config{Sync: log.SyncManual, SegmentBytes: 1, Repack: log.Zstd})
		check(t, err)
		synctest.Wait()
	})
}

// holdsBeforeTheFlusher calls do once partition 0 has rolled, and while its flusher waits for its turn.
func holdsBeforeTheFlusher(t *testing.T, skip func() bool, do func(*testing.T, *spread)) (held bool) {
	synctest.Test(t, func(t *testing.T) {
		// Six partitions may have a file open, and one flusher may sync at a time.
		config := log.Config{Partitions: 7, Sync: log.SyncManual, SegmentBytes: 1}
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{MaxOpenSegments: 7}, config)
		stuck, err := s.store.EnsureTopic("u", log.Config{Sync: log.SyncManual, SegmentBytes: 1})
		check(t, errors.Join(err, s.write(0)))
		_, err = stuck.Append(log.Record{})
		check(t, err)
		unstuck := make(chan struct{})
		s.disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.SyncDir && filepath.Base(call.Path) == "u-0" {
				<-unstuck
			}
			return skipping(skip, call)
		})
		_, err = stuck.Append(log.Record{})
		check(t, err)
		synctest.Wait()
		check(t, s.write(0))
		do(t, s)
		close(unstuck)
		for _, p := range s.partitions {
			check(t, p.Sync())
		}
		held = s.survives(t)
	})
	return held
}
