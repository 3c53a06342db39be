package crashtest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

// onlyInTheJournal returns a closed store, and a disk on which its segments lack all that was written.
func onlyInTheJournal(t *testing.T) (s *spread, c crashed) {
	synctest.Test(t, func(t *testing.T) { // whose clock stands still, so that no flusher syncs
		s = openSpread(t, simfs.New(simfs.Traits{}, 0), 1, log.Options{}, log.Config{Partitions: 3})
		for range 20 {
			check(t, errors.Join(s.write(0), s.write(0, 1), s.write(2)))
		}
		c = crashed{s.disk.SyncedOnly(), s.promised()}
	})
	return s, c
}

func TestReplayNeedsNoRoomUnderTheCap(t *testing.T) {
	t.Parallel()
	for _, maxBytes := range []int64{1, 1000, 20_000, 100_000} {
		s, c := onlyInTheJournal(t)
		if err := s.recover(t, c, log.Options{MaxBytes: maxBytes}); err != nil {
			t.Errorf("with a MaxBytes of %d: %v", maxBytes, err)
		}
	}
}

func TestReplayOnAFullDiskUsesTheReserveOrLosesNothing(t *testing.T) {
	t.Parallel()
	for _, free := range []int64{0, 100, 3000, 8000} {
		s, c := onlyInTheJournal(t)
		withReserve := crashed{c.disk.Kill(), c.outcomes}
		unmount := vfs.Mount(s.top, c.disk)
		check(t, c.disk.Remove(filepath.Join(s.dirs[0], space.ReserveName)))
		unmount()
		withReserve.disk.SetFree(free)
		s.mustRecover(t, withReserve)

		c.disk.SetFree(free)
		if _, err := s.read(c, log.Options{}); !errors.Is(err, log.ErrFull) {
			t.Errorf("with %d bytes free: %v", free, err)
		}
		c.disk.SetFree(-1)
		s.mustRecover(t, crashed{c.disk.PowerCut(uint64(free)), c.outcomes}, c)
	}
}

func TestAStoreWithoutAJournalReplaysTheLastWritersAndMakesNone(t *testing.T) {
	t.Parallel()
	s, c := onlyInTheJournal(t)
	s.use(t, c.disk, log.Options{NoJournal: true}, func(store *log.Store) {
		s.store, s.partitions, s.disk = store, store.Topics()[0].Partitions(), c.disk
		check(t, errors.Join(s.write(0), s.write(1, 2)))
		c = crashed{c.disk.SyncedOnly(), s.promised()}
	})
	if s.hasJournal(c.disk) {
		t.Error("there is a journal")
	}
	s.mustRecover(t, c)
}

func TestAJournalThatCannotBeReplayedIsSetAside(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"furrow.state", segment.Name(0, segment.Log)} {
		s, c := onlyInTheJournal(t)
		unmount := vfs.Mount(s.top, c.disk)
		check(t, c.disk.Remove(filepath.Join(s.dirs[0], "t-2", lost)))
		unmount()
		s.use(t, c.disk, log.Options{}, func(*log.Store) {
			if !holds(c.disk.Files(s.dirs[0]), []byte("60 [2]")) {
				t.Errorf("without %s, the partition's records are nowhere", lost)
			}
		})
	}
}

func TestAReaderOfTheJournalFollowsTheNextWriter(t *testing.T) {
	t.Parallel()
	later := log.Record{Key: []byte{probeKey}, Value: []byte("later")}
	for name, change := range map[string]func(*log.Partition) error{
		"nothing":        func(*log.Partition) error { return nil },
		"TruncateAfter":  func(p *log.Partition) error { return p.TruncateAfter(0) },
		"TruncateBefore": func(p *log.Partition) error { return p.TruncateBefore(9) },
		"Reset":          func(p *log.Partition) error { return p.Reset(0) },
		"Compact":        func(p *log.Partition) error { return p.Compact(context.Background()) },
	} {
		s, c := onlyInTheJournal(t)
		synctest.Test(t, func(t *testing.T) {
			s.use(t, c.disk, log.Options{ReadOnly: true}, func(reader *log.Store) {
				_, err := c.outcomes.heldBy(reader)
				check(t, err)
				writer, err := log.Open(s.dirs[0], log.Options{Logger: silent})
				check(t, err)
				defer writer.Close()
				topic, err := writer.EnsureTopic("t", log.Config{Partitions: 3, Compact: name == "Compact"})
				check(t, err)
				for _, p := range topic.Partitions() {
					if p.ID() != 1 { // which has nothing but transactions
						check(t, change(p))
					}
					_, err = p.Append(later)
					check(t, err)
				}
				time.Sleep(10 * time.Second) // until the reader has let go of its files
				got, err := writesIn(reader)
				check(t, err)
				want, err := writesIn(writer)
				check(t, err)
				if fmt.Sprint(got) != fmt.Sprint(want) {
					t.Errorf("after %s the reader has %v, want %v", name, got, want)
				}
			})
		})
	}
}
