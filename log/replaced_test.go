//go:build unix

package log_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
)

// mishaps are what can befall a partition's directory, whose newest segment is at
// active, while a writer has it.
var mishaps = map[string]func(t *testing.T, active string){
	"segment deleted": func(t *testing.T, active string) { check(t, os.Remove(active)) },
	"segment replaced": func(t *testing.T, active string) {
		check(t, os.WriteFile(active+".copy", must(os.ReadFile(active)), 0o600))
		check(t, os.Rename(active+".copy", active))
	},
	"partition deleted":  func(t *testing.T, active string) { check(t, os.RemoveAll(filepath.Dir(active))) },
	"partition moved":    func(t *testing.T, active string) { moveAway(t, filepath.Dir(active)) },
	"partition restored": func(t *testing.T, active string) { restore(t, filepath.Dir(active)) },
	"store deleted":      func(t *testing.T, active string) { check(t, os.RemoveAll(filepath.Join(active, "../.."))) },
	"store moved":        func(t *testing.T, active string) { moveAway(t, filepath.Join(active, "../..")) },
	"store restored":     func(t *testing.T, active string) { restore(t, filepath.Join(active, "../..")) },
}

func moveAway(t *testing.T, dir string) {
	check(t, os.Rename(dir, filepath.Join(t.TempDir(), "moved")))
}

func restore(t *testing.T, dir string) {
	copied := readTree(t, dir).write(t)
	check(t, os.RemoveAll(dir))
	check(t, os.Rename(copied, dir))
}

// pass lets time go by in a bubble, and all that falls due in it finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func wantFailedByOthers(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, log.ErrFailed) || !strings.Contains(err.Error(), "by someone else") {
		t.Fatalf("got %v, want ErrFailed and its cause", err)
	}
}

func TestAWriterStopsWhenItsFilesAreTakenAway(t *testing.T) {
	t.Parallel()
	appendOne := func(_ *log.Store, p *log.Partition) error { return errOf(p.Append(value("more"))) }
	moments := map[string]struct {
		mode          log.SyncMode
		before, after time.Duration // the mishap
		mapped        bool
		notice        func(*log.Store, *log.Partition) error
	}{
		"durable append": {mode: log.SyncAlways, notice: appendOne},
		"periodic":       {mode: log.SyncPeriodic, after: time.Second, notice: appendOne},
		"manual":         {mode: log.SyncManual, after: time.Second, notice: appendOne},
		"mapped":         {mode: log.SyncManual, after: time.Second, mapped: true, notice: appendOne},
		"waking":         {mode: log.SyncPeriodic, before: time.Minute, notice: appendOne},
		"waking dirty":   {mode: log.SyncManual, before: time.Minute, notice: appendOne},
		"sync":           {mode: log.SyncManual, notice: func(_ *log.Store, p *log.Partition) error { return p.Sync() }},
		"needless sync":  {mode: log.SyncAlways, notice: func(_ *log.Store, p *log.Partition) error { return p.Sync() }},
		"close":          {mode: log.SyncManual, notice: func(s *log.Store, _ *log.Partition) error { return s.Close() }},
		"close idle":     {mode: log.SyncAlways, before: time.Minute, notice: func(s *log.Store, _ *log.Partition) error { return s.Close() }},
		"cut the start":  {mode: log.SyncAlways, notice: func(_ *log.Store, p *log.Partition) error { return p.TruncateBefore(2) }},
		"cut the end":    {mode: log.SyncAlways, notice: func(_ *log.Store, p *log.Partition) error { return p.TruncateAfter(1) }},
		"roll": {mode: log.SyncManual, notice: func(_ *log.Store, p *log.Partition) error {
			return errOf(p.Append(log.Record{Value: make([]byte, 2<<20)}))
		}},
	}
	for when, m := range moments {
		for what, mishap := range mishaps {
			t.Run(when+"/"+what, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					parent := t.TempDir()
					dir := filepath.Join(parent, "store")
					spyOn(t, dir, nil)
					s, p := create(t, dir, log.Config{Sync: m.mode, SegmentBytes: 2 << 20})
					for i := 0; i < 4 || m.mapped && i < 600; i++ {
						must(p.Append(log.Record{Value: make([]byte, 1000)}))
					}
					pass(m.before)
					mishap(t, filepath.Join(dir, logFile(0)))
					left := readTree(t, parent)
					pass(m.after)

					wantFailedByOthers(t, m.notice(s, p))
					pass(time.Minute)
					_ = s.Close() // it fails too, unless it was the call above
					if strings.HasPrefix(what, "store") {
						wantTree(t, parent, left)
					} else {
						wantTreeButOwner(t, parent, left)
					}
				})
			})
		}
	}
}

func TestCommitsStopWhenTheStatePartitionIsTakenAway(t *testing.T) {
	t.Parallel()
	for what, mishap := range mishaps {
		t.Run(what, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "store")
			s, p := create(t, dir, log.Config{})
			update := func() error {
				return s.Update(func(tx *log.Tx) error { return tx.Append(p, value("v")) })
			}
			check(t, update())
			mishap(t, filepath.Join(dir, "__furrow_state-0", filepath.Base(logFile(0))))
			wantFailedByOthers(t, update())
		})
	}
}

func TestAStoreChangesNothingInACopyThatTookItsPlace(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "store")
	s, p := create(t, dir, log.Config{})
	appendAll(t, p, value("a"), value("b"))
	check(t, p.TruncateBefore(1)) // so that Close has a start to save for Kafka
	restore(t, dir)
	left := readTree(t, dir)
	wantFailedByOthers(t, errOf(s.EnsureTopic("new", log.Config{})))
	wantFailedByOthers(t, s.DeleteTopic("t"))
	_ = s.Close() // what it has to say depends on how far the deletion got
	wantTree(t, dir, left)
}

func TestAStoreChangesNothingInACopyThatTookADisksPlace(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disks := newShelf(t, 1<<30, 1<<30)
		s := disks.open(t)
		labelPartitions(t, must(s.CreateTopic("old", log.Config{Partitions: 2})))
		disks.wantSpread(t, "old", 1, 1)
		pass(time.Minute) // so that no partition needs the journal, and Close removes it
		restore(t, disks.dirs[1])
		left := readTree(t, disks.dirs[1])
		labelPartitions(t, must(s.CreateTopic("new", log.Config{Partitions: 2})))
		disks.wantSpread(t, "new", 2, 0)
		wantFailedByOthers(t, s.DeleteTopic("old"))
		_ = s.Close() // what it has to say depends on how far the deletion got
		wantTree(t, disks.dirs[1], left)
	})
}

func TestATopicDeletedWhileItsDiskIsAwayStaysDeleted(t *testing.T) {
	t.Parallel()
	for _, comesBack := range []bool{true, false} {
		disks := newShelf(t, 1<<30, 1<<30)
		s := disks.open(t)
		labelPartitions(t, must(s.CreateTopic("t", log.Config{Partitions: 2})))
		disk, away := disks.dirs[1], filepath.Join(t.TempDir(), "away")
		check(t, os.Rename(disk, away))
		check(t, os.Mkdir(disk, 0o777)) // the bare mount point
		wantFailedByOthers(t, s.DeleteTopic("t"))
		wantFailedByOthers(t, errOf(s.CreateTopic("t", log.Config{Partitions: 2})))
		_ = s.Close() // what it has to say depends on how far the deletion got
		if comesBack {
			check(t, os.Remove(disk))
			check(t, os.Rename(away, disk))
		} else { // it is given up
			check(t, os.Rename(filepath.Join(away, "furrow.disk"), filepath.Join(disk, "furrow.disk")))
		}
		s = disks.open(t)
		disks.wantSpread(t, "t", 0, 0)
		labelPartitions(t, must(s.CreateTopic("t", log.Config{Partitions: 2})))
	}
}

func TestARestoreDuringTheLastSyncIsLeftAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	partition := filepath.Join(dir, "t-0")
	var closing atomic.Bool
	var left tree
	spyOn(t, dir, func(c fileCall) error {
		if c.op == "sync" && c.path == filepath.Join(dir, logFile(0)) && closing.Load() {
			restore(t, partition)
			left = readTree(t, partition)
		}
		return nil
	})
	s, p := create(t, dir, log.Config{Sync: log.SyncManual})
	must(p.Append(value("v")))
	closing.Store(true)
	wantFailedByOthers(t, s.Close())
	wantTree(t, partition, left)
}

// Copying over a file keeps its inode, so only the size tells.
func TestAnOlderCopyWrittenOverAnIdlePartitionIsLeftAlone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, p := create(t, dir, log.Config{})
		must(p.Append(value("older")))
		pass(time.Minute)
		partition := filepath.Join(dir, "t-0")
		older := readTree(t, partition)
		must(p.Append(value("newer")))
		pass(time.Minute)
		for name, data := range older {
			check(t, os.WriteFile(filepath.Join(partition, name), data, 0o600))
		}
		wantFailedByOthers(t, s.Close())
		wantTree(t, partition, older)
	})
}

func TestAnIdleReadOnlyStoreLetsGoOfItsFiles(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(s *log.Store, p *log.Partition, dir string) error{
		"nothing":        func(*log.Store, *log.Partition, string) error { return nil },
		"TruncateBefore": func(_ *log.Store, p *log.Partition, _ string) error { return p.TruncateBefore(9) },
		"TruncateAfter":  func(_ *log.Store, p *log.Partition, _ string) error { return p.TruncateAfter(1) },
		"DeleteTopic":    func(s *log.Store, _ *log.Partition, _ string) error { return s.DeleteTopic("t") },
		"rm":             func(_ *log.Store, _ *log.Partition, dir string) error { return os.RemoveAll(dir) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, _ := twelveBatches(t)
				s, p := reopen(t, dir, log.Options{})
				check(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, value("v")) }))
				files := spyOn(t, dir, nil)
				reader, followed := reopen(t, dir, log.Options{ReadOnly: true})
				for range 2 { // the second round needs the timer to start again
					if got := must(drain(followed.Records(log.Oldest))); len(got) != 13 || len(files.stillOpen()) == 0 {
						t.Fatalf("read %d records, and holds %v", len(got), files.stillOpen())
					}
					pass(3 * time.Second)
				}
				must(drain(followed.Records(5)))
				check(t, remove(s, p, dir))
				reader.Topics()
				pass(3 * time.Second)
				if open := files.stillOpen(); len(open) > 0 {
					t.Errorf("still open: %v", open)
				}
			})
		})
	}
}
