package log_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// eventOf returns a record whose key, value and header all name a person.
func eventOf(person string) log.Record {
	return log.Record{
		Key: []byte(person), Value: []byte("the address of " + person), Time: time.UnixMilli(1_700_000_000_000),
		Headers: []log.Header{{Key: "by", Value: []byte(person)}},
	}
}

var people = []string{"ada-lovelace", "grace-hopper", "alan-turing", "edsger-dijkstra"}

// appendEvents appends batches of one to six events of anybody.
func appendEvents(t *testing.T, p *log.Partition, rng *rand.Rand, batches int) (all []log.Record) {
	t.Helper()
	for range batches {
		recs := make([]log.Record, 1+rng.IntN(2)*rng.IntN(6))
		for i := range recs {
			recs[i] = eventOf(people[rng.IntN(len(people))])
			recs[i].Time = recs[i].Time.Add(time.Duration(rng.IntN(1000)) * time.Millisecond)
		}
		all = append(all, appendAll(t, p, recs...)...)
	}
	return all
}

func withoutPeople(recs []log.Record, gone ...string) []log.Record {
	return slices.DeleteFunc(slices.Clone(recs), func(r log.Record) bool { return slices.Contains(gone, string(r.Key)) })
}

// tracesOf returns the files that hold a person's name or its hash, as they are or inside
// a batch at any position.
func tracesOf(files tree, person string) (names []string) {
	hash := binary.BigEndian.AppendUint64(nil, keyindex.Hash([]byte(person)))
	for name, data := range files {
		if bytes.Contains(data, []byte(person)) || bytes.Contains(data, hash) || inAnyBatch(data, person) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func inAnyBatch(data []byte, person string) bool {
	var d batch.Decoder
	for ; len(data) >= batch.HeaderSize; data = data[1:] {
		b := batch.Batch(data)
		if !b.Plausible() || b.Size() > int64(len(b)) || b[:b.Size()].Check() != nil {
			continue
		}
		var r batch.Record
		for err := d.Reset(b[:b.Size()]); err == nil && d.More(); {
			err = d.Next(&r)
			if strings.Contains(fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers), person) {
				return true
			}
		}
	}
	return false
}

func wantNoTrace(t *testing.T, dir string, gone ...string) {
	t.Helper()
	files := readTree(t, dir)
	for _, person := range gone {
		if names := tracesOf(files, person); len(names) > 0 {
			t.Fatalf("%s is still in %v", person, names)
		}
	}
}

func wantTraceIn(t *testing.T, dir, person, part string) {
	t.Helper()
	if names := tracesOf(readTree(t, dir), person); !strings.Contains(strings.Join(names, " "), part) {
		t.Fatalf("%s is in %v, and not in a file like %q, so the test shows nothing", person, names, part)
	}
}

func erase(t *testing.T, p *log.Partition, want int, gone ...string) {
	t.Helper()
	var keys [][]byte
	for _, person := range gone {
		keys = append(keys, []byte(person))
	}
	removed, err := p.Erase(t.Context(), keys...)
	check(t, err)
	if removed != int64(want) {
		t.Fatalf("Erase removed %d records, want %d", removed, want)
	}
}

func TestEraseLeavesNoTraceAndAllElse(t *testing.T) {
	for _, codec := range allCodecs {
		for _, indexed := range []bool{false, true} {
			t.Run(fmt.Sprint(codec, indexed), func(t *testing.T) {
				t.Parallel()
				dir, rng := t.TempDir(), seeded.Rand(t)
				cfg := log.Config{Compression: codec, KeyIndex: indexed, SegmentBytes: 4000, IndexInterval: 200, Sync: log.SyncManual}
				s, p := create(t, dir, cfg)
				all := appendEvents(t, p, rng, 60)
				all = append(all, appendAll(t, p, log.Record{Time: log.NoTime}, log.Record{Key: []byte{}, Time: log.NoTime})...)
				all = append(all, appendAll(t, p, eventOf(people[0]))...)
				must(p.Latest([]byte(people[0])))
				check(t, s.Close())
				if indexed {
					wantTraceIn(t, dir, people[0], ".keys")
				}

				s, p = reopen(t, dir, log.Options{})
				all = append(all, appendAll(t, p, eventOf(people[1]))...)
				want := withoutPeople(all, people[:2]...)
				erase(t, p, len(all)-len(want), people[:2]...)
				wantNoTrace(t, dir, people[:2]...)
				wantTraceIn(t, dir, people[2], ".log")
				for range 2 {
					wantLog(t, p, want)
					wantLookups(t, p, want)
					wantErr(t, errOf(p.Get(int64(len(all)-1))), log.ErrNotFound)
					wantErr(t, errOf(p.Latest([]byte(people[0]))), log.ErrNotFound)
					theirs := slices.DeleteFunc(slices.Clone(want), func(r log.Record) bool { return string(r.Key) != people[2] })
					wantRecords(t, []log.Record{must(p.Latest([]byte(people[2])))}, theirs[len(theirs)-1:])
					if start, end := p.Bounds(); start != 0 || end != int64(len(all)) {
						t.Fatalf("the bounds are %d and %d, want 0 and %d", start, end, len(all))
					}
					erase(t, p, 0, people[:2]...)
					check(t, s.Close())
					wantNoTrace(t, dir, people[:2]...)
					compactWantSound(t, dir)
					s, p = reopen(t, dir, log.Options{})
				}
			})
		}
	}
}

func TestEraseClearsTheJournal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, p := create(t, dir, log.Config{Sync: log.SyncAlways})
	all := appendEvents(t, p, seeded.Rand(t), 10)
	all = append(all, appendAll(t, p, eventOf(people[0]))...)
	wantTraceIn(t, dir, people[0], "furrow.journal")
	want := withoutPeople(all, people[0])
	erase(t, p, len(all)-len(want), people[0])
	wantNoTrace(t, dir, people[0])

	// The journal is in use again, and keeps what a truncation takes from the log.
	want = append(want, appendAll(t, p, eventOf(people[1]))...)
	appendAll(t, p, eventOf("barbara-liskov"))
	check(t, p.TruncateAfter(want[len(want)-1].Offset))
	wantTraceIn(t, dir, "barbara-liskov", "furrow.journal")
	erase(t, p, 0, "barbara-liskov")
	wantNoTrace(t, dir, "barbara-liskov")
	wantLog(t, p, want)
}
