package main

import (
	"context"
	"errors"
	"io/fs"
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

func load(t *testing.T, events streams, name string) account {
	t.Helper()
	a, err := events.load(name)
	must(t, err)
	return a
}

func wantAccount(t *testing.T, events streams, name string, version int, balance int64) {
	t.Helper()
	if got := load(t, events, name); got.Version != version || got.Balance != balance {
		t.Fatalf("%s is %+v; want %d at version %d", name, got, balance, version)
	}
}

// depositMany pays 1 into an account count times.
func depositMany(t *testing.T, events streams, name string, count int) {
	t.Helper()
	must(t, events.append(name, load(t, events, name), slices.Repeat([]event{{Type: "deposited", Amount: 1}}, count)...))
}

func TestASecondRunGoesOnFromTheFirst(t *testing.T) {
	dir := t.TempDir()
	for _, want := range []string{
		"3 of 8 clerks could withdraw 30 from ada\nlive: cy deposited 7\nada has 10 at version 4\nbo has 25 at version 1\ncy has 0 at version 0\n",
		"3 of 8 clerks could withdraw 30 from ada\nlive: cy deposited 7\nada has 20 at version 8\nbo has 50 at version 2\ncy has 0 at version 0\n",
	} {
		var out strings.Builder
		must(t, run(t.Context(), dir, &out))
		if out.String() != want {
			t.Fatalf("it printed:\n%swant:\n%s", &out, want)
		}
	}
}

func TestOnlyAStreamThatIsAsLoadedIsAppendedTo(t *testing.T) {
	events, _ := open(t, t.TempDir())
	empty := load(t, events, "ada")
	must(t, events.append("ada", empty, event{Amount: 1}, event{Amount: 2}))
	current := load(t, events, "ada")
	must(t, deposit(events, "bo", 4))
	must(t, events.append("ada", current, event{Amount: 8}))
	for _, stale := range []account{empty, current} {
		if err := events.append("ada", stale, event{Amount: 16}); !errors.Is(err, log.ErrConflict) {
			t.Fatalf("at version %d: %v", stale.Version, err)
		}
	}
	wantAccount(t, events, "ada", 3, 11)
	wantAccount(t, events, "bo", 1, 4)
}

func TestTheLoserOfARaceDecidesAgain(t *testing.T) {
	events, _ := open(t, t.TempDir())
	must(t, events.update("ada", func(a account) ([]event, error) {
		if a.Version == 0 {
			return []event{{Type: "stale", Amount: 100}}, deposit(events, "ada", 5)
		}
		return []event{{Type: "fresh", Amount: 1}}, nil
	}))
	wantAccount(t, events, "ada", 2, 6)
}

func TestALoadGoesOnFromTheSnapshot(t *testing.T) {
	events, _ := open(t, t.TempDir())
	depositMany(t, events, "ada", snapshotEvery)
	must(t, deposit(events, "ada", 5))
	// Only the snapshot still knows of the events before its last.
	must(t, events.topic.Partitions()[0].TruncateBefore(snapshotEvery-1))
	wantAccount(t, events, "ada", snapshotEvery+1, snapshotEvery+5)
}

func TestASubscriberMissesNothingSinceItsLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, _ := open(t, t.TempDir())
		must(t, deposit(events, "ada", 1))
		loaded := load(t, events, "ada")
		must(t, deposit(events, "ada", 2))
		var got []int64
		ended := make(chan error)
		go func() {
			ended <- events.subscribe(t.Context(), "ada", loaded, func(e event) bool {
				got = append(got, e.Amount)
				return len(got) < 2
			})
		}()
		synctest.Wait()
		must(t, errors.Join(deposit(events, "bo", 3), deposit(events, "ada", 4)))
		must(t, <-ended)
		if !slices.Equal(got, []int64{2, 4}) {
			t.Fatalf("got %v", got)
		}
	})
}

func TestNoFileNamesAnErasedAccount(t *testing.T) {
	const name = "grace-hopper"
	dir := t.TempDir()
	events, table := open(t, dir)
	naming := func() (paths []string) {
		files := os.DirFS(dir)
		must(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(path, ".lock") {
				return err
			}
			data, err := fs.ReadFile(files, path)
			if strings.Contains(string(data), name) {
				paths = append(paths, path)
			}
			return err
		}))
		return paths
	}
	depositMany(t, events, name, snapshotEvery)
	must(t, errors.Join(deposit(events, name, 5), deposit(events, "bo", 3), table.catchUp(t.Context(), events)))
	if paths := naming(); len(paths) < 3 {
		t.Fatalf("the events, the snapshot and the row are in %v", paths)
	}
	must(t, erase(t.Context(), events, table, name))
	if paths := naming(); len(paths) > 0 {
		t.Fatalf("the name is still in %v", paths)
	}
	wantAccount(t, events, name, 0, 0)
	wantAccount(t, events, "bo", 1, 3)
}

func TestASnapshotOfErasedEventsIsVoid(t *testing.T) {
	events, _ := open(t, t.TempDir())
	depositMany(t, events, "ada", snapshotEvery)
	wantAccount(t, events, "ada", snapshotEvery, snapshotEvery)
	_, err := events.topic.Partitions()[0].Erase(t.Context(), []byte("ada"))
	must(t, err)
	wantAccount(t, events, "ada", 0, 0)
}

func TestTheGuideShowsThisProgram(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		must(t, err)
		return strings.ReplaceAll(string(text), "\r", "")
	}
	guide, names := read("../../docs/eventstore.md"), []string{"streams.go", "snapshots.go", "projection.go", "erase.go", "main.go"}
	for _, name := range names {
		if !strings.Contains(guide, "```go file="+name+"\n"+read(name)+"```\n") {
			t.Errorf("docs/eventstore.md does not hold %s as it is", name)
		}
	}
	if got := strings.Count(guide, "```go file="); got != len(names) {
		t.Errorf("docs/eventstore.md shows %d files, of which this test knows %d", got, len(names))
	}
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
