package crashtest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

func TestReplayBringsBackNothingThatWasRemoved(t *testing.T) {
	t.Parallel()
	config := log.Config{Compact: true}
	for name, remove := range map[string]func(*spread) error{
		"TruncateAfter":        func(s *spread) error { return s.partitions[0].TruncateAfter(2) },
		"TruncateAfter of all": func(s *spread) error { return s.partitions[0].TruncateAfter(-1) },
		"TruncateBefore":       func(s *spread) error { return s.partitions[0].TruncateBefore(6) },
		"Reset":                func(s *spread) error { return s.partitions[0].Reset(0) },
		"Compact":              func(s *spread) error { return s.partitions[0].Compact(context.Background()) },
		"DeleteTopic": func(s *spread) error {
			deleting := s.store.DeleteTopic("t")
			topic, err := s.store.EnsureTopic("t", config)
			if err == nil {
				s.partitions = topic.Partitions()
			}
			return errors.Join(deleting, err)
		},
	} {
		for later := range 2 {
			synctest.Test(t, func(t *testing.T) {
				s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{}, config)
				for range 6 {
					check(t, s.write(0))
				}
				check(t, remove(s))
				for range later {
					check(t, s.write(0))
				}
				want, err := writesIn(s.store)
				check(t, err)
				cut := crashed{disk: s.disk.SyncedOnly()}
				check(t, s.close())
				for _, readOnly := range []bool{true, false} {
					if got, err := s.read(cut, log.Options{ReadOnly: readOnly}); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
						t.Errorf("after %s, read-only: %t: got %v, %v, want %v", name, readOnly, got, err, want)
					}
				}
			})
		}
	}
}

// cutsDuring returns what some power cuts leave before each of do's syncs.
func cutsDuring(disk *simfs.Disk, promised outcomes, fault func(simfs.Call) error, do func()) (cuts []crashed) {
	var mu sync.Mutex
	disk.Intercept(func(call simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < 6 && call.Op == simfs.Sync; i++ {
			cuts = append(cuts, crashed{disk.PowerCut(uint64(len(cuts))), promised})
		}
		return fault(call)
	})
	do()
	synctest.Wait()
	disk.Intercept(nil)
	return cuts
}

func TestADecisionThatWasNeverSyncedIsReplayedAfterItsBatches(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{}, log.Config{Partitions: 2})
		check(t, s.write(0, 1))
		promised := s.promised()
		killed := killsBefore(s.disk, simfs.Sync, journal.Names[0], func() { check(t, s.write(0, 1)) })[0]
		check(t, s.close())
		for _, recoverOn := range []func(*simfs.Disk){
			func(disk *simfs.Disk) { s.use(t, disk, log.Options{}, func(*log.Store) {}) },
			func(disk *simfs.Disk) {
				defer vfs.Mount(s.top, disk)()
				_, err := log.Repair(t.Context(), s.dirs[0], log.RepairOptions{})
				check(t, err)
			},
		} {
			disk := killed.Kill()
			s.mustRecover(t, cutsDuring(disk, promised, func(simfs.Call) error { return nil }, func() { recoverOn(disk) })...)
		}
	})
}

func TestADecisionThatTheJournalFailedToTakeWaitsForItsBatches(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{}, log.Config{Partitions: 4})
		check(t, s.write(0, 1, 2, 3))
		refuse := func(call simfs.Call) error {
			if call.Op == simfs.Write && isJournal(call.Path) {
				return simfs.ErrIO
			}
			return nil
		}
		s.mustRecover(t, cutsDuring(s.disk, s.promised(), refuse, func() { check(t, s.write(0, 1, 2, 3)) })...)
	})
}

func TestAReaderIsNotShownTheJournalBeyondABreak(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		large := log.Record{Value: []byte(strings.Repeat("large", 8000))} // which is synced in place
		s := openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{}, log.Config{})
		_, err := s.partitions[0].Append(large)
		check(t, errors.Join(err, s.write(0)))
		disk := s.disk.SyncedOnly()
		check(t, s.close())
		unmount := vfs.Mount(s.top, disk)
		check(t, vfs.With(disk, filepath.Join(s.dirs[0], "t-0", segment.Name(0, segment.Log)), vfs.Write, func(f vfs.File) error {
			_, err := f.WriteAt([]byte("damage"), 1000)
			return err
		}))
		unmount()
		s.use(t, disk, log.Options{ReadOnly: true}, func(reader *log.Store) {
			writer, err := log.Open(s.dirs[0], log.Options{Logger: silent})
			check(t, err)
			defer writer.Close()
			r := rig{Partition: writer.Topics()[0].Partitions()[0]}
			check(t, errors.Join(r.add(string(large.Value)), r.add("in its place")))
			if got := (rig{Partition: reader.Topics()[0].Partitions()[0]}).values(t); len(got) != 2 || got[1] != "in its place" {
				t.Errorf("the reader has %.20q", got)
			}
		})
	})
}

func TestAReaderDropsTheJournalThatAWriterReplaysWhileItOpens(t *testing.T) {
	t.Parallel()
	s, c := onlyInTheJournal(t)
	synctest.Test(t, func(t *testing.T) {
		var hasState, overtaken atomic.Bool
		c.disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Read && strings.HasSuffix(call.Path, filepath.Join("t-2", sidefile.StateName)) {
				hasState.Store(true)
			}
			if call.Op == simfs.List && filepath.Base(call.Path) == "t-2" && hasState.Load() && !overtaken.Swap(true) {
				writer, err := log.Open(s.dirs[0], log.Options{Logger: silent})
				check(t, err)
				r := rig{Partition: writer.Topics()[0].Partitions()[2]}
				check(t, errors.Join(r.Reset(0), r.add("later"), writer.Close()))
			}
			return nil
		})
		s.use(t, c.disk, log.Options{ReadOnly: true}, func(reader *log.Store) {
			rig{Partition: reader.Topics()[0].Partitions()[2]}.want(t, "later")
		})
	})
}
