package log_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

// workOnTopics returns the calls on the file system and the bytes allocated for each of
// n topics, by each step of their lives.
func workOnTopics(t *testing.T, n int) map[string]int64 {
	var calls atomic.Int64
	top := t.TempDir()
	spyOn(t, top, func(fileCall) error {
		calls.Add(1)
		return nil
	})
	dir := filepath.Join(top, "main")
	s := openStore(t, dir, log.Options{Dirs: []string{filepath.Join(top, "extra")}})
	work := map[string]int64{}
	step := func(what string, do func(name string)) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		calls.Store(0)
		for i := range n {
			do(fmt.Sprint("t", i))
		}
		runtime.ReadMemStats(&after)
		work[what+": calls"], work[what+": bytes"] = calls.Load()/int64(n), int64(after.TotalAlloc-before.TotalAlloc)/int64(n)
	}
	step("create", func(name string) { must(s.EnsureTopic(name, log.Config{RetainBytes: 1 << 20})) })
	step("configure", func(name string) { must(s.EnsureTopic(name, log.Config{RetainBytes: 1 << 21, RetainAge: time.Hour})) })
	step("grow", func(name string) { check(t, must(s.Topic(name)).AddPartitions(1)) })
	step("reset", func(name string) { check(t, must(s.Topic(name)).Partitions()[0].Reset(5)) })
	reader := openStore(t, dir, log.Options{ReadOnly: true})
	step("look up in a read-only store", func(name string) { must(reader.Topic(name)) })
	step("delete", func(name string) { check(t, s.DeleteTopic(name)) })
	check(t, s.Close())
	return work
}

// It counts the allocations of the whole process, so it runs alone.
func TestATopicCostsTheSameAmongMany(t *testing.T) {
	sweep(t)
	few, many := workOnTopics(t, 100), workOnTopics(t, 1000)
	for what, cost := range many {
		t.Logf("%s: %d among 100 topics, and %d among 1,000", what, few[what], cost)
		if cost > 2*few[what] {
			t.Errorf("%s have more than doubled", what)
		}
	}
}

// It measures the heap of the whole process, so it runs alone.
func TestTopicsThatWereOnlyAskedForHoldNoMemory(t *testing.T) {
	const names = 50_000
	s, _ := create(t, t.TempDir(), log.Config{})
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for i := range names {
		name := fmt.Sprint("missing", i)
		wantErr(t, errOf(s.Topic(name)), log.ErrNotFound)
		wantErr(t, s.DeleteTopic(name), log.ErrNotFound)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if held := int64(after.HeapAlloc) - int64(before.HeapAlloc); held > 8*names {
		t.Fatalf("%d names hold %d bytes", names, held)
	}
}

// crashedWithChanges returns the files of a store that was not closed, in which the last
// changes, the limits of the topics t0 and t1, are only in furrow.changes.
func crashedWithChanges(t *testing.T) tree {
	dir := t.TempDir()
	s := openStore(t, dir, log.Options{})
	for i := range 5 {
		labelPartitions(t, must(s.EnsureTopic(fmt.Sprint("t", i), log.Config{})))
	}
	check(t, s.Close())
	s = openStore(t, dir, log.Options{})
	must(s.EnsureTopic("t0", log.Config{RetainBytes: 1 << 30}))
	must(s.EnsureTopic("t1", log.Config{RetainBytes: 1 << 31}))
	return readTree(t, dir)
}

func wantLimits(t *testing.T, dir string, limits ...int64) {
	t.Helper()
	for _, readOnly := range []bool{true, false, true} {
		s := openStore(t, dir, log.Options{ReadOnly: readOnly})
		for i, want := range limits {
			name := fmt.Sprint("t", i)
			if got := must(s.Topic(name)).Config().RetainBytes; got != want {
				t.Fatalf("%s has the limit %d, want %d", name, got, want)
			}
			wantLabelled(t, s, name, 1)
		}
		check(t, s.Close())
	}
	wantErr(t, errOf(os.Stat(filepath.Join(dir, catalog.ChangesName))), os.ErrNotExist)
}

func TestChangesToTopicsOutliveACrash(t *testing.T) {
	t.Parallel()
	dir := crashedWithChanges(t).write(t)
	must(log.Verify(t.Context(), dir, log.VerifyOptions{}))
	wantLimits(t, dir, 1<<30, 1<<31)
}

func TestAGarbledChangeIsRefusedUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	files := crashedWithChanges(t)
	files[catalog.ChangesName] = bytes.Replace(files[catalog.ChangesName], []byte("1073741824"), []byte("1073741"), 1)
	dir := files.write(t)
	for _, readOnly := range []bool{true, false} {
		wantErr(t, errOf(log.Open(dir, log.Options{ReadOnly: readOnly})), log.ErrCorrupt)
	}
	report, _ := log.Verify(t.Context(), dir, log.VerifyOptions{})
	if len(report.Damage) != 1 || filepath.Base(report.Damage[0].File) != catalog.ChangesName {
		t.Fatalf("the damage is %v", report.Damage)
	}
	must(log.Repair(t.Context(), dir, log.RepairOptions{}))
	wantLimits(t, dir, 0, 1<<31)
}

func TestABackupHasTheSourcesChangesAndNotItsOwn(t *testing.T) {
	t.Parallel()
	s, dest := openStore(t, crashedWithChanges(t).write(t), log.Options{}), t.TempDir()
	must(s.Backup(t.Context(), dest, log.BackupOptions{}))
	must(openStore(t, dest, log.Options{}).EnsureTopic("t0", log.Config{RetainBytes: 1 << 20}))
	crashed := readTree(t, dest).write(t)
	must(os.Stat(filepath.Join(crashed, catalog.ChangesName)))

	must(s.EnsureTopic("t1", log.Config{RetainBytes: 1 << 32}))
	must(s.Backup(t.Context(), crashed, log.BackupOptions{}))
	wantLimits(t, crashed, 1<<30, 1<<32)
}

func TestAReadOnlyStoreSeesEachChangeToATopic(t *testing.T) {
	t.Parallel()
	dir := crashedWithChanges(t).write(t)
	s, reader := openStore(t, dir, log.Options{}), openStore(t, dir, log.Options{ReadOnly: true})
	for limit := int64(1 << 30); limit < 1<<30+30; limit++ {
		must(s.EnsureTopic("t0", log.Config{RetainBytes: limit}))
		if got := must(reader.Topic("t0")).Config().RetainBytes; got != limit {
			t.Fatalf("the limit is %d, want %d", got, limit)
		}
	}
	check(t, s.DeleteTopic("t0"))
	wantErr(t, errOf(reader.Topic("t0")), log.ErrNotFound)
}
