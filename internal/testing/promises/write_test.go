package promises

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
	"github.com/furrow/furrow/segment/batch"
)

var newStore = flag.String("write", "", "add stores with names that begin so to testdata/stores")

// written is what a store is made in.
type written struct {
	*testing.T
	disk  *simfs.Disk
	top   string
	store *log.Store
	last  string // what the store held when its writer ended
}

// TestWriteAStore uses every feature on a simulated disk, and ends the writer in each
// of three ways. What the writer saw last is what the store must hold.
func TestWriteAStore(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*written) *simfs.Disk{
		"closed": (*written).close, "killed": (*written).killInACommit, "cut": (*written).cutPowerInACommit,
	} {
		t.Run(name, func(t *testing.T) {
			into := t.TempDir()
			if *newStore != "" {
				into = filepath.Join("testdata", "stores", *newStore+"-"+name)
				check(t, os.Mkdir(into, 0o777))
			}
			write(t, into, end)
			opensWhole(t, into)
		})
	}
}

func write(t *testing.T, into string, end func(*written) *simfs.Disk) {
	synctest.Test(t, func(t *testing.T) {
		w := &written{T: t, disk: simfs.New(simfs.Traits{Plain: true}, 0)}
		var unmount func()
		w.top, unmount = w.disk.Mount()
		defer unmount()
		for _, stage := range []func(){w.records, w.removals, w.transactions, w.copies, w.rewrites, w.queue} {
			w.store = must(log.Open(filepath.Join(w.top, "main"), optionsIn(w.top)))
			stage()
			check(t, w.store.Close())
		}
		w.store = must(log.Open(filepath.Join(w.top, "main"), optionsIn(w.top)))
		defer w.store.Close()
		must(w.store.Backup(t.Context(), filepath.Join(w.top, "backup"), log.BackupOptions{}))
		check(t, os.WriteFile(filepath.Join(into, "backup.txt"), []byte(describe(w.store)), 0o666))
		w.lastChanges()
		left := end(w)
		check(t, os.WriteFile(filepath.Join(into, "main.txt"), []byte(w.last), 0o666))
		top, unmountLeft := left.Mount()
		defer unmountLeft()
		export(t, left, top, into)
	})
}

func optionsIn(top string) log.Options {
	return log.Options{Dirs: []string{filepath.Join(top, "extra")}, FileMode: 0o660, Logger: slog.New(slog.DiscardHandler)}
}

func (w *written) partition(name string, cfg log.Config) *log.Partition {
	return must(w.store.EnsureTopic(name, cfg)).Partitions()[0]
}

func keyed(key, value string) log.Record { return log.Record{Key: []byte(key), Value: []byte(value)} }

func (w *written) records() {
	for codec := range log.Zstd + 1 {
		p := w.partition("codecs", log.Config{
			Compression: codec, Sync: log.SyncPeriodic, SyncInterval: time.Minute, SegmentBytes: 600, IndexInterval: 100,
			MaxAppendBytes: 1 << 20, RetainAge: 1000 * time.Hour, RetainBytes: 1 << 30, SegmentAge: 100 * time.Hour,
		})
		must(p.Append(keyed(codec.String(), strings.Repeat("furrow ", 9)), log.Record{Time: log.NoTime}, log.Record{
			Key: []byte{}, Value: []byte{0xff}, Time: time.UnixMilli(int64(codec)), Headers: []log.Header{{Key: "h"}, {Key: "h", Value: []byte{}}},
		}))
	}
	spread := must(w.store.EnsureTopic("spread", log.Config{Sync: log.SyncManual}))
	check(w.T, spread.AddPartitions(1))
	must(spread.Append(keyed("a", "1"), keyed("b", "2"), keyed("d", "3"), keyed("e", "4")))
}

func (w *written) removals() {
	table := w.partition("table", log.Config{Compact: true, KeyIndex: true, TombstoneAge: time.Hour})
	for _, rec := range []log.Record{keyed("a", "1"), keyed("b", "1"), keyed("c", "1"), keyed("b", "2"), {Key: []byte("c")}} {
		must(table.Append(rec))
	}
	check(w.T, table.Compact(w.Context()), errOf(table.Latest([]byte("a"))))

	cut := w.partition("cut", log.Config{})
	check(w.T, cut.Reset(1<<40))
	must(cut.AppendOnce(producer, 0, keyed("once", "gone")))
	check(w.T, cut.TruncateBefore(log.Newest))
	first := must(cut.Append(keyed("k", "before"), keyed("k", "kept"), keyed("k", "after")))
	check(w.T, cut.TruncateBefore(first+1), cut.TruncateAfter(first+1))
	w.partition("deleted", log.Config{})
	check(w.T, w.store.DeleteTopic("deleted"))
}

func (w *written) commit(value string, more func(*log.Tx) error) error {
	ledger := must(w.store.EnsureTopic("ledger", log.Config{Partitions: 2, RetainUntilConsumed: true}))
	return w.store.Update(func(tx *log.Tx) error {
		return errors.Join(tx.Append(ledger.Partitions()[0], keyed("debit", value)), tx.Append(ledger.Partitions()[1], keyed("credit", value)), more(tx))
	})
}

func nothingMore(*log.Tx) error { return nil }

func (w *written) transactions() {
	claim := must(must(w.store.Group("billing")).Claim(must(w.store.Topic("codecs")).Partitions()[0]))[0]
	check(w.T, claim.Commit(log.Progress{Offset: 2, Retries: []log.RetryState{{Offset: 3, Attempts: 2, Due: time.Now().Add(time.Hour)}}}))
	check(w.T, w.commit("consumed", func(tx *log.Tx) error { return tx.Consume(claim, log.OffsetRange{First: 5, Next: 7}) }))
	w.disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Write && strings.Contains(call.Path, "ledger-1") {
			return simfs.ErrNoSpace
		}
		return nil
	})
	if err := w.commit("aborted", nothingMore); !errors.Is(err, log.ErrFull) {
		w.Fatalf("got %v", err)
	}
	w.disk.Intercept(nil)
	check(w.T, w.commit("committed", nothingMore))
}

// copies mirrors a partition with gaps, and another up to the middle of a transaction.
func (w *written) copies() {
	for name, maxBytes := range map[string]int64{"table": math.MaxInt64, "ledger": 1} {
		var stream bytes.Buffer
		must(must(w.store.Topic(name)).Partitions()[0].CopyTo(&stream, log.Oldest, maxBytes))
		must(w.partition(name+"-mirror", log.Config{Compact: name == "table"}).AppendBatches(&stream))
	}
}

// rewrites leaves repacked batches, erased ones, and a topic that is compacted by time.
func (w *written) rewrites() {
	events := w.partition("events", log.Config{KeyIndex: true, NeverDrop: true, SegmentBytes: 1000, Repack: log.Zstd})
	for i := range 20 {
		must(events.Append(keyed(fmt.Sprint("user-", i%3), strings.Repeat("event ", 9))))
	}
	check(w.T, w.store.Update(func(tx *log.Tx) error { return tx.Append(events, keyed("user-0", "last")) }))
	lagged := w.partition("lagged", log.Config{Compact: true, MaxCompactionLag: time.Minute})
	must(lagged.Append(keyed("a", "old"), keyed("a", "new")))
	time.Sleep(2 * time.Minute)
	var stored bytes.Buffer
	must(events.CopyTo(&stored, log.Oldest, 1))
	if batch.Batch(stored.Bytes()).Codec() != log.Zstd {
		w.Fatal("nothing was repacked")
	}
	must(events.Erase(w.Context(), []byte("user-1")))
}

// queue leaves timers, and a paused group whose progress is stored as changes.
func (w *written) queue() {
	jobs := w.partition("jobs", log.Config{})
	timers, later := must(schedule.Open(w.store, schedule.Options{})), time.Now().Add(time.Hour)
	check(w.T, timers.Add(
		schedule.Entry{At: time.Now(), Topic: "jobs", Record: keyed("timer", "delivered")},
		schedule.Entry{ID: "cancelled", At: later, Topic: "jobs"},
		schedule.Entry{ID: "once", At: later, Topic: "jobs", Record: keyed("timer", "pending")},
		schedule.Entry{ID: "nightly", Cron: "30 2 * * *", Missed: schedule.DeliverAll, Topic: "jobs", Record: keyed("timer", "recurring")},
	), timers.Cancel("cancelled"))
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	check(w.T, timers.Run(ctx))

	must(jobs.Append(make([]log.Record, 40)...))
	group := must(w.store.Group(pausedGroup))
	claim := must(group.Claim(jobs))[0]
	for offset := int64(1); offset < 40; offset += 2 {
		check(w.T, claim.Commit(log.Progress{Retries: []log.RetryState{{Offset: offset, Attempts: 1, Due: later}}}))
	}
	check(w.T, claim.SetNote([]byte(note)), group.RetryNow(jobs, 3), group.Discard(jobs, 5), group.Pause())
}

// lastChanges makes some that only furrow.changes and the journal are sure to hold.
func (w *written) lastChanges() {
	for i := range 3 {
		p := w.partition(fmt.Sprint("late-", i), log.Config{})
		must(p.Append(keyed("k", "first")))
		must(p.Append(keyed("k", "second")))
	}
}

func (w *written) close() *simfs.Disk {
	w.last = describe(w.store)
	check(w.T, w.store.Close())
	return w.disk.Kill()
}

func (w *written) killInACommit() *simfs.Disk { return w.endInACommit(w.disk.Kill) }

func (w *written) cutPowerInACommit() *simfs.Disk { return w.endInACommit(w.disk.SyncedOnly) }

// endInACommit returns the disk as end leaves it when a decision is stored and no marker is.
func (w *written) endInACommit(end func() *simfs.Disk) (left *simfs.Disk) {
	synctest.Wait()
	decided := false
	w.disk.Intercept(func(call simfs.Call) error {
		decided = decided || call.Op == simfs.Write && strings.Contains(call.Path, "__furrow_state")
		if call.Op == simfs.Write && strings.Contains(call.Path, "ledger-") && decided && left == nil {
			left = end()
		}
		return nil
	})
	defer w.disk.Intercept(nil)
	check(w.T, w.commit("decided", nothingMore))
	w.last = describe(w.store)
	return left
}

// export leaves out the reserve, which is large and means nothing.
func export(t *testing.T, disk *simfs.Disk, from, to string) {
	for _, entry := range must(disk.List(from)) {
		if path := filepath.Join(to, entry.Name); entry.IsDir {
			check(t, os.Mkdir(path, 0o777))
			export(t, disk, filepath.Join(from, entry.Name), path)
		} else if entry.Name != ".reserve" {
			check(t, os.WriteFile(path, disk.Files(from)[entry.Name], 0o666))
		}
	}
}

func errOf[T any](_ T, err error) error { return err }
