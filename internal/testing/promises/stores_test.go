package promises

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
)

// producer has made one idempotent append to the topic "cut", whose records are gone.
const producer = 7

// In stores from format 2 on, pausedGroup has a note in the topic "jobs".
const pausedGroup, note = "workers", "a note"

func TestEveryReleasedStoreOpensWhole(t *testing.T) {
	t.Parallel()
	stores := must(filepath.Glob(filepath.Join("testdata", "stores", "*")))
	if len(stores) == 0 {
		t.Fatal("there are no stores")
	}
	for _, dir := range stores {
		t.Run(filepath.Base(dir), func(t *testing.T) { opensWhole(t, dir) })
	}
}

// opensWhole tries copies of a store and of its backup, at the time of their writing.
func opensWhole(t *testing.T, stored string) {
	top := t.TempDir()
	check(t, os.CopyFS(top, os.DirFS(stored)))
	synctest.Test(t, func(t *testing.T) {
		for name, opts := range map[string]log.Options{"main": optionsIn(top), "backup": {Logger: optionsIn(top).Logger}} {
			dir, want := filepath.Join(top, name), string(must(os.ReadFile(filepath.Join(top, name+".txt"))))
			for _, opts.ReadOnly = range []bool{true, false, true} {
				store := must(log.Open(dir, opts))
				if got := describe(store); got != want {
					t.Fatalf("%s, read-only %t, holds\n%s\nand not\n%s", name, opts.ReadOnly, got, want)
				}
				if !opts.ReadOnly {
					if first, err := must(store.Topic("cut")).Partitions()[0].AppendOnce(producer, 0, log.Record{}); first != 1<<40 || err != nil {
						t.Errorf("a repeat goes to %d: %v", first, err)
					}
					keepsTheNote(t, store)
				}
				check(t, store.Close())
			}
			check(t, errOf(log.Verify(t.Context(), dir, log.VerifyOptions{})))
		}
	})
}

func keepsTheNote(t *testing.T, store *log.Store) {
	jobs, err := store.Topic("jobs")
	if errors.Is(err, log.ErrNotFound) {
		return
	}
	claim := must(must(store.Group(pausedGroup)).Claim(jobs.Partitions()[0]))[0]
	defer claim.Release()
	if got := string(claim.Note()); got != note {
		t.Errorf("the note is %q", got)
	}
}

// describe returns all that a program can find in a store.
func describe(store *log.Store) string {
	var out strings.Builder
	for _, topic := range store.Topics() {
		fmt.Fprintf(&out, "topic %s:%s\n", topic.Name(), settings(topic.Config()))
		for _, p := range topic.Partitions() {
			start, _ := p.Bounds()
			fmt.Fprintf(&out, "%v starts at %d\n", p, start)
			for _, open := range p.OpenTransactions() {
				fmt.Fprintf(&out, "\ta transaction is open at %d\n", open.First)
			}
			for rec, err := range p.Records(log.Oldest) {
				must(0, err)
				fmt.Fprintf(&out, "\t%d at %s: %s %s", rec.Offset, rec.Time.UTC().Format(time.RFC3339Nano), field(rec.Key), field(rec.Value))
				for _, h := range rec.Headers {
					fmt.Fprintf(&out, " %s=%s", h.Key, field(h.Value))
				}
				must(p.Get(rec.Offset))
				if rec.Key != nil {
					fmt.Fprintf(&out, ", latest at %d", must(p.Latest(rec.Key)).Offset)
				}
				fmt.Fprintln(&out)
			}
			for _, g := range must(store.Groups()) {
				if progress, err := g.Progress(p); !errors.Is(err, log.ErrNotFound) {
					fmt.Fprintf(&out, "\tgroup %s is at %d, with %v finished\n", g.Name(), must(progress, err).Offset, progress.Finished)
					for _, r := range progress.Retries {
						fmt.Fprintf(&out, "\t\tand %d tried %d times, due at %d\n", r.Offset, r.Attempts, r.Due.UnixMilli())
					}
				}
			}
		}
	}
	for _, g := range must(store.Groups()) {
		if must(g.Paused()) {
			fmt.Fprintf(&out, "group %s is paused\n", g.Name())
		}
	}
	for e, err := range must(schedule.Open(store, schedule.Options{})).Pending() {
		must(0, err)
		fmt.Fprintf(&out, "entry %q is due at %d, by %q and policy %d: %s %s for %s\n",
			e.ID, e.At.UnixMilli(), e.Cron, e.Missed, field(e.Record.Key), field(e.Record.Value), e.Topic)
	}
	return out.String()
}

// settings leaves out those that are zero, as all are that a later release adds.
func settings(cfg log.Config) (text string) {
	for f, v := range reflect.ValueOf(cfg).Fields() {
		if !v.IsZero() {
			text += fmt.Sprintf(" %s=%v", f.Name, v)
		}
	}
	return text
}

func field(b []byte) string {
	if b == nil {
		return "null"
	}
	return fmt.Sprintf("%q", b)
}
