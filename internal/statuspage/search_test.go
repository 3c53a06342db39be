package statuspage_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/statuspage"
	"github.com/furrow/furrow/log"
)

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

// stopped is a clock by which no request runs out of time.
func stopped() time.Time { return noon }

// racing returns a clock by which every request runs out of time at its first step.
func racing() func() time.Time {
	now := noon
	return func() time.Time {
		now = now.Add(2 * time.Second)
		return now
	}
}

func offsets(partition, from, to, step int) (all []string) {
	for i := from; i != to+step; i += step {
		all = append(all, fmt.Sprintf("%d/%d", i, partition))
	}
	return all
}

func TestRecordsByOffsetKeyAndTime(t *testing.T) {
	t.Parallel()
	for _, indexed := range []bool{false, true} {
		s := open(t, t.TempDir(), log.Options{})
		topic := must(s.EnsureTopic("t", log.Config{Partitions: 2, KeyIndex: indexed}))
		var recs []log.Record
		for i := range 120 {
			recs = append(recs, log.Record{Key: fmt.Append(nil, "k", i%2), Time: noon.Add(time.Duration(i-120) * time.Minute)})
		}
		for _, p := range topic.Partitions() {
			must(p.Append(recs...))
		}
		home := topic.PartitionFor([]byte("k0")).ID()
		from := func(text string) string { return "&partition=1&time=" + url.QueryEscape(text) }
		for search, want := range map[string][]string{
			"":                                {"119/0", "119/1"},
			"&partition=1":                    offsets(1, 119, 0, -1),
			"&partition=1&offset=7":           offsets(1, 7, 119, 1),
			"&partition=1&offset=120":         nil,
			"&time=10m":                       {"110/0", "110/1"},
			from("2026-01-31 11:00"):          offsets(1, 60, 119, 1),
			from("2026-01-31 11:57:00.001"):   {"118/1", "119/1"},
			from("2026-01-31T12:59:00+01:00"): {"119/1"},
			from("2026-02-01"):                nil,
			"&key=k0":                         slices.Concat(offsets(home, 118, 0, -2), offsets(1-home, 118, 0, -2)),
			"&key=6b31&hex=1&partition=0":     offsets(0, 119, 1, -2),
			"&key=k2":                         nil,
		} {
			pages := follow(t, statuspage.New(s, statuspage.Options{Now: stopped}), "?page=records&topic=t"+search)
			if got := offsetsIn(pages...); !slices.Equal(got, want) || len(offsetsIn(pages[0])) != min(len(want), 50) {
				t.Errorf("%q, indexed %t: %d pages with %v, want %v", search, indexed, len(pages), got, want)
			}
		}

		pages := follow(t, statuspage.New(s, statuspage.Options{Now: racing()}), "?page=records&topic=t&key=k1&partition=0")
		wantText(t, pages[0], "Look further")
		if got := offsetsIn(pages...); !slices.Equal(got, offsets(0, 119, 1, -2)) {
			t.Errorf("out of time, indexed %t: %v", indexed, got)
		}
	}
}

func TestASearchReadsOnlySoManyBytes(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), log.Options{})
	p := must(s.EnsureTopic("t", log.Config{Sync: log.SyncManual, Compression: log.Snappy})).Partitions()[0]
	must(p.Append(keyed("needle", "")))
	for range 40 {
		must(p.Append(log.Record{Value: make([]byte, 1<<20)}))
	}
	pages := follow(t, statuspage.New(s, statuspage.Options{Now: stopped}), "?page=records&topic=t&key=needle")
	if got := offsetsIn(pages...); len(pages) != 2 || !slices.Equal(got, []string{"0/0"}) {
		t.Errorf("%d pages with %v", len(pages), got)
	}
}

func TestDamageIsNamedAmongTheRecords(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir, log.Options{})
	p := must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
	for _, value := range []string{"first", "second", "third"} {
		must(p.Append(keyed("k", value)))
	}
	check(t, s.Close())
	path := must(filepath.Glob(filepath.Join(dir, "t-0", "*.log")))[0]
	check(t, os.WriteFile(path, []byte(strings.Replace(string(must(os.ReadFile(path))), "second", "SECOND", 1)), 0o600))

	h := statuspage.New(open(t, dir, log.Options{ReadOnly: true}), statuspage.Options{Now: stopped})
	wantText(t, get(t, h, "?page=records&topic=t"), "first", "third", filepath.Base(path))
	wantText(t, get(t, h, "?page=records&topic=t&offset=0"), "first", filepath.Base(path))
}
