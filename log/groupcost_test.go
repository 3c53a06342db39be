package log_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/furrow/furrow/log"
)

// allocatedBy counts the whole process, so its callers are not parallel.
func allocatedBy(do func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func wantFlat(t *testing.T, what string, few, many int64) {
	t.Helper()
	t.Logf("%s: %d beside few, %d beside many", what, few, many)
	if few == 0 || many > few*3/2 {
		t.Errorf("%s grow", what)
	}
}

func isStateLog(path string) bool {
	return strings.Contains(path, "__furrow_state") && strings.HasSuffix(path, ".log")
}

// stateBytes leaves out the space allocated ahead.
func stateBytes(t *testing.T, dir string) (total int64) {
	for path, data := range readTree(t, dir) {
		if isStateLog(path) {
			total += int64(len(bytes.TrimRight(data, "\x00")))
		}
	}
	return total
}

func TestACommitCostsTheSameBesideWaitingRecords(t *testing.T) {
	const commits = 50
	cost := func(waiting int64) (allocated, written int64) {
		dir := t.TempDir()
		s, p := create(t, dir, log.Config{})
		for range 3 {
			must(p.Append(make([]log.Record, 70_000)...))
		}
		c, outage := claim(t, s, "g", p), log.Progress{}
		for i := range waiting {
			outage.Retries = append(outage.Retries, log.RetryState{Offset: 1000 + 2*i, Attempts: 1, Due: time.Now()})
			outage.Finished = append(outage.Finished, log.OffsetRange{First: 1001 + 2*i, Next: 1002 + 2*i})
		}
		check(t, c.Commit(outage))
		before := stateBytes(t, dir)
		allocated = allocatedBy(func() {
			for i := range int64(commits) {
				one := log.OffsetRange{First: 1000 + 2*i, Next: 1001 + 2*i}
				check(t, c.Commit(log.Progress{Retries: []log.RetryState{{Offset: one.First, Attempts: 2, Due: time.Now()}}}))
				unfinished := !c.Finished(one)
				check(t, s.Update(func(tx *log.Tx) error { return tx.Consume(c, one) }))
				if !unfinished || !c.Finished(one) {
					t.Fatalf("Finished is wrong about %v", one)
				}
			}
		})
		return allocated / commits, (stateBytes(t, dir) - before) / commits
	}
	fewAllocated, fewWritten := cost(0)
	manyAllocated, manyWritten := cost(100_000)
	wantFlat(t, "the bytes allocated", fewAllocated, manyAllocated)
	wantFlat(t, "the bytes written", fewWritten, manyWritten)
}

func TestAGroupCostsTheSameAmongMany(t *testing.T) {
	sweep(t)
	cost := func(groups int64) (joining, listing, read int64) {
		dir := t.TempDir()
		var reads atomic.Int64
		spyOn(t, dir, func(c fileCall) error {
			if c.op == "read" && isStateLog(c.path) {
				reads.Add(c.bytes)
			}
			return nil
		})
		s, p := create(t, dir, log.Config{})
		joining = allocatedBy(func() {
			for i := range groups {
				check(t, must(s.Group(fmt.Sprint("g", i))).Reset(p, 0))
			}
		})
		check(t, s.Close())
		s, _ = reopen(t, dir, log.Options{ReadOnly: true})
		reads.Store(0)
		listing = allocatedBy(func() {
			for _, g := range must(s.Groups()) {
				must(g.Lag())
			}
		})
		return joining / groups, listing / groups, reads.Load() / groups
	}
	fewJoining, fewListing, fewRead := cost(100)
	manyJoining, manyListing, manyRead := cost(1000)
	wantFlat(t, "the bytes allocated to join", fewJoining, manyJoining)
	wantFlat(t, "the bytes allocated to list", fewListing, manyListing)
	wantFlat(t, "the bytes read to list", fewRead, manyRead)
}

func TestAGroupThatNobodyHoldsTakesNoMemory(t *testing.T) {
	s, _ := create(t, t.TempDir(), log.Config{})
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const names = 100_000
	held, before := must(s.Group("held")), live()
	for i := range names {
		must(s.Group(fmt.Sprint("g", i)))
	}
	for collections := 0; live()-before > 2*names; collections++ { // the cleanups follow a collection
		if collections == 200 {
			t.Fatalf("each name holds %d bytes", (live()-before)/names)
		}
	}
	if must(s.Group("held")) != held {
		t.Fatal("a group that is held has changed its identity")
	}
}

func TestAClosedStoreIsCollectedThoughItRefersToAGroup(t *testing.T) {
	closed := func() weak.Pointer[log.Store] {
		program := &struct {
			io.Writer
			group *log.Group
		}{Writer: io.Discard}
		s, err := log.Open(t.TempDir(), log.Options{Logger: slog.New(slog.NewTextHandler(program, nil))})
		check(t, err)
		program.group = must(s.Group("g"))
		check(t, s.Close())
		return weak.Make(s)
	}()
	for collections := 0; closed.Value() != nil; collections++ {
		if collections == 200 {
			t.Fatal("the store is still in memory")
		}
		runtime.GC()
	}
}
