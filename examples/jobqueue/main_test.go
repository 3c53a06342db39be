package main

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// What a run with the samples prints, in sorted order.
var samplesOutput = []string{
	"0 pending",
	"ada@ok.example, attempt 1: sent",
	"bo@busy.example, attempt 1: try again later",
	"bo@busy.example, attempt 2: try again later",
	"bo@busy.example, attempt 3: sent",
	"cy@down.example, attempt 1: connection refused",
	"cy@down.example, attempt 2: connection refused",
	"cy@down.example, attempt 3: connection refused",
	"cy@down.example, attempt 4: connection refused",
	"di@ok.example, attempt 1: sent",
	"gave up on cy@down.example at attempt 4: connection refused",
	"gave up on nobody at attempt 1: not an address",
	"nobody, attempt 1: not an address",
}

// runFor runs the program, interrupts it after a time, and returns its lines, sorted.
func runFor(t *testing.T, limit time.Duration, dir string, jobs ...string) []string {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	defer time.AfterFunc(limit, stop).Stop()
	var out strings.Builder
	if err := run(ctx, dir, jobs, &out); err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(strings.SplitSeq(strings.TrimSpace(out.String()), "\n"))
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("it printed:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestJobsAreDoneRetriedOrGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantLines(t, runFor(t, time.Minute, t.TempDir()), samplesOutput...)
	})
}

func TestARestartNeitherRepeatsNorForgetsAnAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first := runFor(t, 1200*time.Millisecond, dir) // two jobs wait for their third attempt
		wantLines(t, first[:1], "2 pending")
		// The second run lists the first one's dead letter again.
		first = slices.DeleteFunc(first[1:], func(line string) bool { return strings.HasPrefix(line, "gave up") })
		both := slices.Concat(first, runFor(t, time.Minute, dir))
		slices.Sort(both)
		wantLines(t, both, samplesOutput...)
	})
}

func TestAnInterruptedJobKeepsItsAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		wantLines(t, runFor(t, 100*time.Millisecond, dir, "ada@ok.example"),
			"1 pending", "ada@ok.example, attempt 1: context canceled")
		wantLines(t, runFor(t, time.Minute, dir), "0 pending", "ada@ok.example, attempt 1: sent")
	})
}

func TestFinishedJobsDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		job := strings.Repeat("x", segmentBytes/4) + "@ok.example"
		// Each run ends as soon as its jobs are done, and together they write twelve segments.
		for range 12 {
			runFor(t, time.Minute, dir, job, job, job, job)
		}
		var size int64
		err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				size += info.Size()
			}
			return err
		})
		if err != nil || size > 4*segmentBytes {
			t.Fatalf("the empty queue takes %d bytes: %v", size, err)
		}
	})
}
