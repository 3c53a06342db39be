package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) (streams, balances) {
	t.Helper()
	store, err := log.Open(dir, log.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	events, err := openStreams(store)
	must(t, err)
	table, err := openBalances(store)
	must(t, err)
	return events, table
}

func wantStream(t *testing.T, events streams, stream string, want ...event) {
	t.Helper()
	if got, err := events.load(stream); err != nil || !slices.Equal(got, want) {
		t.Fatalf("%s is %v, %v; want %v", stream, got, err, want)
	}
}

func TestASecondRunGoesOnFromTheFirst(t *testing.T) {
	dir := t.TempDir()
	for _, want := range []string{
		"3 of 8 clerks could withdraw 30 from ada\nada has 10 at version 4\nbo has 25 at version 1\n",
		"3 of 8 clerks could withdraw 30 from ada\nada has 20 at version 8\nbo has 50 at version 2\n",
	} {
		var out strings.Builder
		must(t, run(t.Context(), dir, &out))
		if out.String() != want {
			t.Fatalf("it printed:\n%swant:\n%s", &out, want)
		}
	}
}

func TestOnlyTheExpectedVersionIsAppendedTo(t *testing.T) {
	events, _ := open(t, t.TempDir())
	must(t, events.append("ada", 0, event{Type: "a"}, event{Type: "b"}))
	must(t, events.append("bo", 0, event{Type: "c"}))
	for _, wrong := range []int{0, 1, 3} {
		if err := events.append("ada", wrong, event{Type: "x"}); !errors.Is(err, log.ErrConflict) {
			t.Fatalf("at version %d: %v", wrong, err)
		}
	}
	must(t, events.append("ada", 2, event{Type: "d"}))
	wantStream(t, events, "ada", event{1, "a", 0}, event{2, "b", 0}, event{3, "d", 0})
	wantStream(t, events, "bo", event{1, "c", 0})
	wantStream(t, events, "cy")
}

func TestTheLoserOfARaceDecidesAgain(t *testing.T) {
	events, _ := open(t, t.TempDir())
	must(t, events.update("ada", func(history []event) ([]event, error) {
		if len(history) == 0 {
			return []event{{Type: "stale"}}, deposit(events, "ada", 5)
		}
		return []event{{Type: "fresh"}}, nil
	}))
	wantStream(t, events, "ada", event{1, "deposited", 5}, event{2, "fresh", 0})
}

func TestAnEventCountsOnceAcrossACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, crashed := t.TempDir(), t.TempDir()
		events, table := open(t, dir)
		must(t, errors.Join(deposit(events, "ada", 1), deposit(events, "ada", 10)))

		// A copy of the files is what a killed process leaves: here, after the table was
		// written and before the handler returned.
		member, err := consumer.Join(table.store, table.group.Name(), events.topic.Name())
		must(t, err)
		defer member.Close()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var applied, copied error
		must(t, consumer.RunBatches(ctx, member, consumer.Options{}, func(ctx context.Context, batch consumer.Batch) error {
			applied = table.apply(ctx, batch)
			synctest.Wait()
			copied = os.CopyFS(crashed, os.DirFS(dir))
			stop()
			return ctx.Err()
		}))
		must(t, errors.Join(applied, copied))

		events, table = open(t, crashed)
		if got, err := table.get("ada"); err != nil || got == 0 {
			t.Fatalf("the table has lost its balance: %v", err)
		}
		must(t, deposit(events, "ada", 100))
		must(t, table.catchUp(t.Context(), events))
		if got, err := table.get("ada"); err != nil || got != 111 {
			t.Fatalf("the balance is %d, %v", got, err)
		}
	})
}

func TestAnUnreadableEventStopsTheProjection(t *testing.T) {
	events, table := open(t, t.TempDir())
	_, err := events.topic.Append(log.Record{Key: []byte("ada"), Value: []byte("?")})
	must(t, err)
	if err := table.catchUp(t.Context(), events); err == nil || !strings.Contains(err.Error(), "event at offset 0") {
		t.Fatalf("got %v", err)
	}
}
