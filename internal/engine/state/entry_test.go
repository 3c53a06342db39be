package state

import (
	"fmt"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/segment/batch"
)

func apply(t *testing.T, table *Table, recs ...batch.Record) {
	t.Helper()
	for _, rec := range recs {
		if err := table.Apply(rec); err != nil {
			t.Fatal(err)
		}
	}
}

func wantProgress(t *testing.T, table *Table, at place, want Progress) {
	t.Helper()
	got, _ := table.Progress(at.group, at.Identity)
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// The entry grows to many chunks, and shrinks to none.
func TestChangesAddUpToWhatMergeGives(t *testing.T) {
	t.Parallel()
	const end = 8000
	rng, table, at, want := seeded.Rand(t), NewTable(), place{group: "g"}, Progress{}
	for step := 0; want.Offset < end; step++ {
		move := Progress{Offset: rng.Int64N(want.Offset + 3)}
		for range 10 {
			first := rng.Int64N(end)
			move.Finished = append(move.Finished, Range{first, min(first+rng.Int64N(2+int64(step/100)), end)})
			move.Retries = append(move.Retries, Retry{rng.Int64N(end), rng.Int64N(2), 7})
		}
		stored, _ := table.entry(at)
		change, changed := stored.news([]Progress{move})
		before := want
		want = want.Merge(move)
		if changed {
			apply(t, table, changeRecord(at, change))
		}
		stored, _ = table.entry(at)
		if _, again := stored.news([]Progress{move, want}); again {
			t.Fatalf("%v is news after it was stored", move)
		}
		first := rng.Int64N(end)
		r := Range{first, first + rng.Int64N(4)}
		if stored.has(first) != want.Has(first) || stored.covers(r) != (want.Unfinished(r.First, r.Next) == 0) || stored.reach() != want.reach() {
			t.Fatalf("a wrong answer about %v, after %v was added to %v", r, move, before)
		}
		if step%50 == 0 {
			wantProgress(t, table, at, want)
			copied := NewTable()
			apply(t, copied, table.records()...)
			wantProgress(t, copied, at, want)
			if copied.bytes != table.bytes {
				t.Fatalf("the table counts %d bytes, and its snapshot %d", table.bytes, copied.bytes)
			}
		}
	}
	wantProgress(t, table, at, want)
	apply(t, table, batch.Record{Key: at.key()})
	if table.bytes != 0 || len(table.topics) != 0 || len(table.groups) != 0 {
		t.Fatalf("left after the removal: %+v", table)
	}
}

// A repair may give up the record that took a group back.
func TestAChangeAfterALostResetSkipsNothing(t *testing.T) {
	t.Parallel()
	table, at := NewTable(), place{group: "g"}
	change := Progress{Offset: 2, Finished: []Range{{4, 5}}}
	apply(t, table, progressRecord(at, Progress{Offset: 50, Finished: []Range{{60, 70}}}), changeRecord(at, change))
	wantProgress(t, table, at, change)
}
