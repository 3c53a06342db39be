package cli_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/log"
)

func TestGroupIsWatchedMovedAndDeleted(t *testing.T) {
	o := newOperator(t, timedLines, "--format", "json")
	wantConsumed(t, "a\nb\n", o.dir, "--group", "g", "--count", "2")
	o.prints("groups lag DIR g --json", `{"partitions":[{"group":"g","topic":"t","partition":0,"offset":2,"end":6,"lag":4,"missed":0}]}`)
	o.prints("groups list DIR --json", `{"groups":[{"name":"g","topics":["t"],"lag":4,"missed":0}]}`)
	o.exits(1, "groups lag DIR h", `no group "h"`, "which has g")

	o.needsConsent("groups reset DIR g t --to newest", "skips offsets 2 to 5")
	wantConsumed(t, "", o.dir, "--group", "g")
	o.needsConsent("groups reset DIR g t --to 1970-01-01T00:00:05Z", "gets offsets 4 to 5 of t-0 again")
	wantConsumed(t, "e\nf\n", o.dir, "--group", "g")
	o.exits(1, "groups reset DIR g t --to 7 --yes", "out of range")
	wantIn(t, o.needsConsent("groups reset DIR h t --to 1 --json", "h is new"), `"old_offset":null,"offset":1`)

	o.exits(0, "truncate DIR t --before 3 --yes")
	o.prints("groups lag DIR", "g t 0 6 6 0 0", "h t 0 1 6 3 2")
	o.exits(1, "consume DIR t --group h", "missed offsets 1 to 2", "--to oldest")
	o.exits(0, "groups reset DIR h t --to oldest --yes")
	wantConsumed(t, "d\ne\nf\n", o.dir, "--group", "h")

	o.needsConsent("groups delete DIR g", "offset 6 of t-0")
	wantConsumed(t, "d\ne\nf\n", o.dir, "--group", "g")
}

func TestGroupGetsEachRecordOnceOverManyRuns(t *testing.T) {
	const lines = "a\nb\nc\nd\ne\nf\ng\n"
	o := newOperator(t, lines, "--partitions", "3")
	var got string
	want := o.exits(0, "consume DIR t") // in the order of the partitions' times
	for _, count := range []string{"0", "2", "1", "3", "5", "1"} {
		got += o.exits(0, "consume DIR t --group g --count "+count)
	}
	if got != want || len(got) != len(lines) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGroupPassesWhatItHasFinishedAndMarkers(t *testing.T) {
	o := newOperator(t, "a\nb\nc\n")
	store, topic := o.open(log.Options{})
	p := topic.Partitions()[0]
	check(t, store.Update(func(tx *log.Tx) error { return tx.Append(p, log.Record{Value: []byte("d")}) }))
	g, err := store.Group("g")
	check(t, err)
	claims, err := g.Claim(p)
	check(t, err)
	check(t, claims[0].Commit(log.Progress{Finished: []log.OffsetRange{{First: 1, Next: 3}}}))
	check(t, store.Close())

	wantConsumed(t, "a\nd\n", o.dir, "--group", "g")
	o.prints("groups lag DIR", "g t 0 5 5 0 0")
}

// brittle takes some bytes, and then fails.
type brittle struct {
	room int
}

func (b *brittle) Write(p []byte) (int, error) {
	if len(p) <= b.room {
		b.room -= len(p)
		return len(p), nil
	}
	return b.room, errors.New("the disk is full")
}

func TestGroupCommitsOnlyWholeRecordsWritten(t *testing.T) {
	o := newOperator(t, "aaa\nbbb\nccc\n")
	var stderr strings.Builder
	out := &brittle{len("aaa\nbbb")}
	code := app.Run(t.Context(), o.args("consume DIR t --group g"), cli.Streams{Out: out, Err: &stderr})
	result{code: code, stderr: stderr.String()}.wantExit(t, 1, "the disk is full")
	wantConsumed(t, "bbb\nccc\n", o.dir, "--group", "g")
}

// On the real clock, a slow machine could use up the interrupt's grace.
func TestInterruptedGroupSkipsNothing(t *testing.T) { synctest.Test(t, interruptGroup) }

func interruptGroup(t *testing.T) {
	var lines strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&lines, i)
	}
	o := newOperator(t, lines.String())
	consumer := start(t, o.args("consume DIR t --group g")...)
	consumer.wantLine(t, "0")
	consumer.interrupt()
	rest, err := io.ReadAll(consumer.stdout)
	check(t, err)
	(<-consumer.done).wantExit(t, 1, "interrupted")
	if got := "0\n" + string(rest) + o.exits(0, "consume DIR t --group g"); got != lines.String() {
		t.Errorf("the two runs printed %d bytes, want %d", len(got), lines.Len())
	}
}
