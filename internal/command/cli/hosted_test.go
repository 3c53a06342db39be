package cli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/internal/command/link"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/schedule"
)

// serve is a program that has the store open and calls admin.Serve, until stop or the test's end.
func (o operator) serve() (store *log.Store, stop func()) {
	o.Helper()
	store, err := log.Open(o.dir, log.Options{Logger: slog.New(slog.DiscardHandler)})
	check(o.T, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- admin.Serve(ctx, store, admin.Options{}) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(o.T, errors.Join(<-done, store.Close()))
	})
	o.Cleanup(stop)
	o.await("the socket", func() bool {
		_, err := os.Stat(filepath.Join(o.dir, link.SocketName))
		return err == nil
	})
	return store, stop
}

func (o operator) await(what string, there func() bool) {
	o.Helper()
	for began := time.Now(); !there(); time.Sleep(time.Millisecond) {
		if time.Since(began) > patience {
			o.Fatalf("waited in vain for %s", what)
		}
	}
}

func firstPartition(t *testing.T, store *log.Store) *log.Partition {
	t.Helper()
	topic, err := store.Topic("t")
	check(t, err)
	return topic.Partitions()[0]
}

func (o operator) schedule() {
	o.Helper()
	withTopic(o.T, o.dir, log.Config{}, func(topic *log.Topic) {
		s, err := schedule.Open(topic.Store(), schedule.Options{})
		check(o.T, err)
		at := time.Date(2200, 1, 2, 0, 0, 0, 0, time.UTC)
		check(o.T, s.Add(
			schedule.Entry{ID: "yearly", At: at, Cron: "@yearly", Topic: "t"},
			schedule.Entry{ID: "once", At: at, Topic: "t", Record: log.Record{Key: []byte("\xff"), Value: []byte("abc")}},
			schedule.Entry{At: at.Add(time.Hour), Topic: "t", Record: log.Record{Key: []byte("k")}},
		))
	})
}

func TestScheduleListsAndCancels(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\n")
	o.prints("schedule list DIR --json", `{"entries":[]}`)
	o.schedule()
	o.unchanged(func() {
		o.prints("schedule list DIR", `t once \xff 3 -`, "t - k 0 -", "t yearly - 0 @yearly")
		o.prints("schedule list DIR --count 1 --json", `{"entries":[{"id":"once","due":7258204800000,"topic":"t","key_base64":"/w==","value_bytes":3}]}`)
		o.prints("schedule list DIR --topic other --json", `{"entries":[]}`)
		o.exits(1, "schedule cancel DIR once never --yes", `no entry "never" is pending`)
	})
	o.needsConsent("schedule cancel DIR yearly once once", "once, which is due in t at 2200-01-02T00:00:00Z", "yearly, which recurs in t by @yearly")
	o.prints("schedule list DIR --json", `{"entries":[{"id":"","due":7258208400000,"topic":"t","key":"k","value_bytes":0}]}`)
}

func TestNothingIsAppendedToTheSchedule(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\n")
	o.schedule()
	o.prints("topics list DIR", "furrow.schedule")
	o.unchanged(func() {
		o.exits(2, "produce DIR furrow.schedule "+writeFile(t, "lines", "x\n"), "the scheduler's own")
		o.exits(2, "redrive DIR t --to furrow.schedule --yes", "the scheduler's own")
	})
}

func TestRunningStoreAnswersAsAClosedOne(t *testing.T) {
	t.Parallel()
	closed, served := newOperator(t, "a\n"), newOperator(t, "a\n")
	closed.schedule()
	served.schedule()
	served.serve()
	file := writeFile(t, "lines", "k:1\nk:2\nl:3\n")
	for _, step := range []struct {
		code        int
		line, stdin string
	}{
		{0, "produce DIR t", "b\n\xff\n"},
		{0, "produce DIR t " + file + " -", "c\n"},
		{1, "produce DIR t --format json", "{\"value\":\"d\"}\nnot json\n"},
		{1, "produce DIR t " + file + ".absent", ""},
		{0, "topics create DIR keyed --compact --json", ""},
		{1, "topics create DIR keyed", ""},
		{0, "produce DIR keyed --key-separator : " + file, ""},
		{1, "topics configure DIR keyed --partitions 2", ""},
		{0, "topics configure DIR keyed --partitions 2 --yes", ""},
		{0, "compact DIR keyed --yes", ""},
		{0, "erase DIR keyed --yes -- l -m", ""},
		{0, "consume DIR keyed", ""},
		{0, "consume DIR t --group g --count 2", ""},
		{0, "consume DIR t --group g", ""},
		{2, "consume DIR t --group " + strings.Repeat("g", 300), ""},
		{1, "groups reset DIR g t --to 1", ""},
		{1, "groups reset DIR g t --to 99 -y", ""},
		{0, "groups reset DIR g t --to 2001-01-01 -y", ""},
		{0, "groups pause DIR g", ""},
		{1, "consume DIR t --group g", ""},
		{0, "groups resume DIR g", ""},
		{0, "truncate DIR t --after 5 --yes", ""},
		{0, "truncate DIR t --before 2 --yes --json", ""},
		{0, "truncate DIR t --before 2", ""},
		{1, "consume DIR t --group g", ""},
		{0, "groups delete DIR g --yes", ""},
		{0, "produce DIR dead --format json", `{"value":"e","headers":[{"key":"furrow.topic","value":"t"}]}`},
		{0, "redrive DIR dead --yes", ""},
		{0, "redrive DIR dead", ""},
		{0, "schedule cancel DIR once --yes", ""},
		{1, "schedule cancel DIR once --yes", ""},
		{0, "schedule list DIR", ""},
		{0, "topics delete DIR dead --yes", ""},
		{1, "topics delete DIR dead --yes", ""},
		{0, "consume DIR t", ""},
	} {
		want, got := run(t, step.stdin, closed.args(step.line)...), run(t, step.stdin, served.args(step.line)...)
		want.stderr = strings.ReplaceAll(want.stderr, closed.dir, served.dir)
		if got != want || got.code != step.code {
			t.Errorf("furrow %s, which is to exit with %d\nrunning: %+v\n closed: %+v", step.line, step.code, got, want)
		}
	}
	served.prints("backup DIR DIR.copy", "backed up to "+served.dir+".copy")
	served.exits(0, "verify DIR.copy")
	served.exits(0, "verify DIR")
	wantConsumed(t, succeed(t, "", "consume", closed.dir, "t"), served.dir+".copy")
	if _, err := os.Lstat(filepath.Join(served.dir+".copy", link.SocketName)); err == nil {
		t.Error("the backup has the socket")
	}
	served.exits(0, "truncate DIR t --before newest --yes")
	served.exits(1, "backup DIR DIR.copy", "from the backup", "--yes")
	served.exits(1, "repair DIR --yes", "locked")
}

// member runs a consumer of t in group g, and returns the values that it handles.
func (o operator) member(store *log.Store) (next func() string) {
	o.Helper()
	m, err := consumer.Join(store, "g", "t")
	check(o.T, err)
	ctx, cancel := context.WithCancel(context.Background())
	values, done := make(chan string, 100), make(chan error, 1)
	go func() {
		defer close(values)
		done <- consumer.Run(ctx, m, consumer.Options{Workers: 1}, func(_ context.Context, m consumer.Message) error {
			values <- string(m.Value)
			return nil
		})
	}()
	o.Cleanup(func() {
		cancel()
		check(o.T, errors.Join(<-done, m.Close()))
	})
	return func() string {
		select {
		case value := <-values:
			return value
		case <-time.After(patience):
			return "nothing"
		}
	}
}

func TestResetMovesRunningMembers(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\nb\nc\n")
	store, _ := o.serve()
	next, p := o.member(store), firstPartition(t, store)
	group, err := store.Group("g")
	check(t, err)
	if got := next() + next() + next(); got != "abc" {
		t.Fatalf("got %q", got)
	}
	check(t, group.Wait(t.Context(), p, 3))
	if err := group.Reset(p, 1); !errors.Is(err, log.ErrConflict) {
		t.Fatalf("Group.Reset of a running group: %v", err)
	}
	o.exits(1, "consume DIR t --group g", "a member of the group is consuming")
	o.exits(1, "groups delete DIR g --yes", "a member of the group is consuming")

	o.exits(0, "groups reset DIR g t --to 1 --yes", "gets offsets 1 to 2 of t-0 again")
	if got := next() + next(); got != "bc" {
		t.Fatalf("after going back, got %q", got)
	}

	check(t, group.Pause())
	succeed(t, "d\ne\nf\n", "produce", o.dir, "t")
	o.exits(0, "groups reset DIR g t --to 5 --yes", "skips")
	check(t, group.Resume())
	if got := next(); got != "f" {
		t.Fatalf("after skipping, got %q", got)
	}
}

func TestConsumingGivesWayToAMemberThatStarts(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\n"+strings.Repeat("b", 1<<17)+"\n")
	store, _ := o.serve()
	r := start(t, o.args("consume DIR t --group g")...)
	r.wantLine(t, "a")
	o.exits(1, "consume DIR t --group g", "a member of the group is consuming")
	if got := o.member(store)(); got != "a" {
		t.Fatalf("the member got %.20q", got)
	}
	_, err := io.Copy(io.Discard, r.stdout)
	check(t, err)
	(<-r.done).wantExit(t, 1, "a member of the group is consuming")
}

func TestEitherSideCanStopAHostedProduce(t *testing.T) {
	t.Parallel()
	for _, programStops := range []bool{false, true} {
		t.Run(fmt.Sprint("program=", programStops), func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, "a\n")
			store, stop := o.serve()
			r, p := start(t, "produce", o.dir, "t"), firstPartition(t, store)
			r.send(t, "b\nhalf a li")
			o.await("the record", func() bool { _, end := p.Bounds(); return end == 2 })
			messages := []string{"line 2: interrupted", "1 record stored before that line"}
			if programStops {
				stop()
				messages = append(messages, "has stopped taking commands")
			} else {
				r.interrupt()
			}
			(<-r.done).wantExit(t, 1, messages...)
			wantConsumed(t, "a\nb\n", o.dir)
		})
	}
}

func TestHostedGroupCommitsNothingThatWasNotWritten(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\nb\n")
	o.serve()
	if code := app.Run(t.Context(), o.args("consume DIR t --group g"), cli.Streams{Out: fullDisk{}, Err: io.Discard}); code != 1 {
		t.Errorf("exit %d, want 1", code)
	}
	out, err := os.Create(o.dir + ".txt")
	check(t, err)
	code := app.Run(t.Context(), o.args("consume DIR t --group g"), cli.Streams{Out: out, Err: io.Discard})
	check(t, out.Close())
	if got, err := os.ReadFile(out.Name()); string(got) != "a\nb\n" || code != 0 {
		t.Fatalf("exit %d with %q, %v", code, got, err)
	}
	wantConsumed(t, "", o.dir, "--group", "g")
}

// The handler's transactions tell exactly where the group goes on.
func TestResetsOfABusyGroupSkipNothing(t *testing.T) {
	t.Parallel()
	const records = 60
	o := newOperator(t, strings.Repeat("a\n", records), "--partitions", "1")
	store, _ := o.serve()
	handled, err := store.EnsureTopic("handled", log.Config{})
	check(t, err)
	m, err := consumer.Join(store, "g", "t")
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- consumer.Run(ctx, m, consumer.Options{Workers: 4}, func(_ context.Context, m consumer.Message) error {
			return store.Update(func(tx *log.Tx) error {
				return errors.Join(m.Commit(tx), tx.Append(handled.Partitions()[0], log.Record{Value: m.Value}))
			})
		})
	}()
	count := func() int { return strings.Count(succeed(t, "", "consume", o.dir, "handled"), "\n") }
	for range 3 {
		before := count()
		o.await("the member", func() bool { return count() > before || before >= records || ctx.Err() != nil })
		o.exits(0, "groups reset DIR g t --to oldest --yes")
	}
	group, err := store.Group("g")
	check(t, errors.Join(err, group.Pause()))
	o.exits(0, "groups reset DIR g t --to 10 --yes")
	before := count()
	check(t, group.Resume())
	waitErr := group.Wait(ctx, firstPartition(t, store), records)
	cancel()
	check(t, errors.Join(<-done, waitErr, m.Close()))
	if got := count() - before; got != records-10 {
		t.Errorf("%d records handled since the last reset, want %d", got, records-10)
	}
}
