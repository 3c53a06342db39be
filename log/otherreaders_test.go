package log_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

// These tests are for Windows, where an open file is hard to delete or replace.

// removal is a way to take files from under a reader, and how many records of
// [twoKeys] it leaves.
type removal struct {
	do   func(*testing.T, *log.Store, *log.Partition) error
	left int
}

var removals = map[string]removal{
	"the start": {func(_ *testing.T, _ *log.Store, p *log.Partition) error { return p.TruncateBefore(25) }, 5},
	"the end":   {func(_ *testing.T, _ *log.Store, p *log.Partition) error { return p.TruncateAfter(9) }, 10},
	"compact":   {func(t *testing.T, _ *log.Store, p *log.Partition) error { return p.Compact(t.Context()) }, 2},
	"erase": {func(t *testing.T, _ *log.Store, p *log.Partition) error {
		return errOf(p.Erase(t.Context(), []byte("0")))
	}, 15},
	"the topic": {func(_ *testing.T, s *log.Store, _ *log.Partition) error {
		if err := s.DeleteTopic("t"); err != nil {
			return err
		}
		return errOf(s.EnsureTopic("t", log.Config{}))
	}, 0},
}

// twoKeys returns a store with 30 records in several segments.
func twoKeys(t *testing.T, dir string, compact bool) (*log.Store, *log.Partition) {
	t.Helper()
	s, p := create(t, dir, log.Config{SegmentBytes: 64 << 10, Compact: compact})
	for i := range 30 {
		check(t, errOf(p.Append(log.Record{Key: fmt.Append(nil, i%2), Value: make([]byte, 8<<10)})))
	}
	return s, p
}

// readUntilStopped reads p again and again. What is removed meanwhile may end a pass.
func readUntilStopped(p *log.Partition) (stop func()) {
	var stopped atomic.Bool
	var reading sync.WaitGroup
	reading.Go(func() {
		for !stopped.Load() {
			_, _ = drain(p.Records(log.Oldest))
			runtime.Gosched()
		}
	})
	return func() {
		stopped.Store(true)
		reading.Wait()
	}
}

func TestOtherReadersHoldUpNoRemoval(t *testing.T) {
	t.Parallel()
	for name, removal := range removals {
		for _, state := range []string{"idle", "busy"} {
			t.Run(name+"/"+state, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				s, p := twoKeys(t, dir, name == "compact")
				_, observed := reopen(t, dir, log.Options{ReadOnly: true})
				check(t, errOf(drain(observed.Records(log.Oldest))))
				if state == "busy" {
					defer readUntilStopped(observed)()
				}
				check(t, removal.do(t, s, p))
				check(t, s.Close())

				_, p = reopen(t, dir, log.Options{})
				left, err := drain(p.Records(log.Oldest))
				check(t, err)
				if len(left) != removal.left {
					t.Errorf("%d records are left, want %d", len(left), removal.left)
				}
				check(t, errOf(p.Append(log.Record{Key: []byte("k")})))
			})
		}
	}
}

func TestOtherReadersDoNotFillACappedStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := openStore(t, dir, log.Options{MaxBytes: 4 << 20, WhenFull: log.DropOldest})
	topic := must(s.EnsureTopic("t", log.Config{SegmentBytes: 256 << 10, Sync: log.SyncManual}))
	large := log.Record{Value: make([]byte, 64<<10)}
	check(t, errOf(topic.Append(large)))
	_, observed := reopen(t, dir, log.Options{ReadOnly: true})
	check(t, errOf(observed.Get(0)))
	for range 150 {
		check(t, errOf(topic.Append(large)))
	}
	wantErr(t, errOf(os.Stat(filepath.Join(dir, "t-0", "00000000000000000000.log"))), os.ErrNotExist)
}

func TestOtherReadersThatShareNothingAreWaitedFor(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, _ := create(t, dir, log.Config{})
	check(t, s.Close())
	scanned := must(os.Open(filepath.Join(dir, "furrow.json")))
	time.AfterFunc(100*time.Millisecond, func() { _ = scanned.Close() })
	s, _ = reopen(t, dir, log.Options{})
	check(t, errOf(s.EnsureTopic("u", log.Config{})))
	check(t, s.Close())
}

// wantUsableOrRefused creates a topic that some systems cannot hold.
func wantUsableOrRefused(t *testing.T, name string, refusal error) {
	t.Helper()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	want := appendAll(t, p, log.Record{Value: []byte("kept"), Time: time.UnixMilli(1)})
	topic, err := s.EnsureTopic(name, log.Config{})
	if runtime.GOOS == "linux" || !errors.Is(err, refusal) {
		check(t, err)
		check(t, errOf(topic.Append(value("another topic's"))))
	}
	check(t, s.Close())
	_, p = reopen(t, dir, log.Options{})
	wantLog(t, p, want)
}

func TestDeviceNamesWorkOrAreRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"con", "nul", "aux.events", "COM1.readings", "lpt9.a.b"} {
		wantUsableOrRefused(t, name, log.ErrInvalid)
	}
}

func TestNamesThatDifferInCaseWorkOrAreRefused(t *testing.T) {
	t.Parallel()
	wantUsableOrRefused(t, "T", log.ErrConflict)
}
