package log_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func wantPaused(t *testing.T, s *log.Store, want bool) {
	t.Helper()
	g := must(s.Group("g"))
	if paused, lags := must(g.Paused()), must(g.Lag()); paused != want || lags[0].Paused != want {
		t.Fatalf("Paused is %v and the lags are %+v, want %v", paused, lags, want)
	}
}

func hasChanged(c log.Control) bool {
	select {
	case <-c.Changed:
		return true
	default:
		return false
	}
}

func TestAPauseLastsUntilResumedOrDeleted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	g := must(s.Group("g"))
	wantErr(t, g.Pause(), log.ErrNotFound)
	wantErr(t, g.Resume(), log.ErrNotFound)
	c := claim(t, s, "g", p)
	before, others := c.Control(), claim(t, s, "other", p).Control()
	check(t, errors.Join(g.Pause(), g.Pause()))
	if after := c.Control(); before.Paused || !hasChanged(before) || !after.Paused || hasChanged(after) || hasChanged(others) {
		t.Fatalf("the holder has heard %+v, and then %+v", before, after)
	}
	beside, _ := reopen(t, dir, log.Options{ReadOnly: true})
	wantPaused(t, beside, true)
	wantErr(t, must(beside.Group("g")).Resume(), log.ErrReadOnly)
	check(t, s.Close())
	wantErr(t, g.Resume(), log.ErrClosed)

	s, _ = reopen(t, dir, log.Options{})
	wantPaused(t, s, true)
	g = must(s.Group("g"))
	check(t, g.Resume())
	wantPaused(t, s, false)
	check(t, errors.Join(g.Pause(), s.DeleteTopic("t")))
	p = must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
	check(t, g.Reset(p, 0))
	wantPaused(t, s, true)
	check(t, errors.Join(s.DeleteGroup("g"), g.Reset(p, 0)))
	wantPaused(t, s, false)
}

func TestWaitingRecordsAreRetriedAndDiscarded(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
		p, g := s.Topics()[0].Partitions()[0], must(s.Group("g"))
		appendMany(t, p, 10)
		now := time.UnixMilli(time.Now().UnixMilli())
		later := now.Add(time.Hour)
		c := claim(t, s, "g", p)
		check(t, c.Commit(log.Progress{Offset: 1, Retries: []log.RetryState{{1, 2, later}, {3, 2, later}, {5, 2, later}, {7, 2, later}}}))
		disk.SetFree(0)
		before := c.Control()
		check(t, errors.Join(g.RetryNow(p, 3), g.Discard(p, 1)))
		heard, next := c.Control(), c.Control()
		if !hasChanged(before) || !slices.Equal(heard.RetryNow, []int64{3}) || !slices.Equal(heard.Discarded, []int64{1}) ||
			len(next.RetryNow)+len(next.Discarded) > 0 {
			t.Fatalf("the holder has heard %+v, and then %+v", heard, next)
		}
		check(t, c.Commit(log.Progress{Retries: []log.RetryState{{1, 3, later}}})) // it had not heard yet
		if lag := must(g.Lag())[0]; lag.Waiting != 3 || !lag.Due.Equal(now) {
			t.Fatalf("the lag is %+v", lag)
		}
		c.Release()
		check(t, errors.Join(g.RetryNow(p, 5), g.Discard(p, 7)))
		for offset, why := range map[int64]string{1: "finished", 7: "finished", 4: "no attempt", -1: "no attempt", 99: "no attempt"} {
			for _, err := range []error{g.RetryNow(p, offset), g.Discard(p, offset)} {
				if !errors.Is(err, log.ErrNotFound) || !strings.Contains(err.Error(), why) {
					t.Errorf("offset %d: %v", offset, err)
				}
			}
		}
		wantErr(t, g.Discard(nil, 3), log.ErrInvalid)
		check(t, s.Close())
		s, p = reopen(t, dir, log.Options{})
		wantProgress(t, s, p, log.Progress{Offset: 2, Finished: []log.OffsetRange{{7, 8}}, Retries: []log.RetryState{{3, 2, now}, {5, 2, now}}})
	})
}

func TestARecordIsDiscardedOrConsumedButNotBoth(t *testing.T) {
	t.Parallel()
	r := newGroupRig(t)
	c := claim(t, r.store, "g", r.p)
	for offset := range int64(10) {
		check(t, c.Commit(log.Progress{Retries: []log.RetryState{{Offset: offset, Attempts: 1}}}))
		var discard, consume error
		var both sync.WaitGroup
		both.Go(func() { discard = r.group.Discard(r.p, offset) })
		both.Go(func() {
			consume = r.store.Update(func(tx *log.Tx) error { return tx.Consume(c, log.OffsetRange{First: offset, Next: offset + 1}) })
		})
		both.Wait()
		if discard == nil {
			wantErr(t, consume, log.ErrConflict)
		} else {
			wantErr(t, discard, log.ErrNotFound)
			check(t, consume)
		}
	}
}

func TestAPauseIsInSnapshotsAndBackups(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
		check(t, s.Close())
		s, p := reopen(t, dir, log.Options{MaxBytes: 1 << 20}) // which keeps the state log short
		g, other := must(s.Group("g")), must(s.Group("other"))
		check(t, errors.Join(g.Reset(p, 0), other.Reset(p, 0), g.Pause()))
		for range 200 {
			check(t, errors.Join(other.Pause(), other.Resume()))
		}
		if _, kept := disk.Files(filepath.Join(dir, "__furrow_state-0"))["00000000000000000000.log"]; kept {
			t.Fatal("there has been no snapshot")
		}
		backup := filepath.Join(t.TempDir(), "backup")
		must(s.Backup(t.Context(), backup, log.BackupOptions{}))
		s, _ = reopen(t, backup, log.Options{})
		wantPaused(t, s, true)
		if must(must(s.Group("other")).Paused()) {
			t.Fatal("a group that was resumed is paused")
		}
	})
}
