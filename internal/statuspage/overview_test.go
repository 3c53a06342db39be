package statuspage_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/statuspage"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/schedule"
)

func TestPlotsOfRateAndLag(t *testing.T) {
	t.Parallel()
	s, now := open(t, t.TempDir(), log.Options{}), noon
	p := must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
	check(t, must(s.Group("g")).Reset(p, 0))
	h := statuspage.New(s, statuspage.Options{Now: func() time.Time { return now }})
	page := get(t, h, "")
	for _, n := range []int{100, 300} {
		must(p.Append(make([]log.Record, n)...))
		now = now.Add(5 * time.Second)
		page = get(t, h, "")
	}
	wantText(t, page, "60 At most 60 in the last 10s", "400 At most 400 in the last 10s")
	want := []string{"0.0,15.7 60.0,15.7 120.0,1.0", "0.0,23.0 60.0,17.5 120.0,1.0"}
	if got := matches(`polyline points="([^"]*)"`, page); !slices.Equal(got, want) {
		t.Errorf("the lines are %q, want %q", got, want)
	}

	check(t, p.TruncateAfter(9))
	now = now.Add(5 * time.Second)
	wantText(t, get(t, h, ""), " 0 At most 60 in the last 15s")
	now = now.Add(time.Hour)
	if strings.Contains(get(t, h, ""), "<svg") {
		t.Error("samples from an hour ago are plotted")
	}
	for query, want := range map[string]string{"": "2; url=?", "?still=1": ""} {
		if got := ask(h, http.MethodGet, query).Header().Get("Refresh"); got != want {
			t.Errorf("%q reloads by %q, want %q", query, got, want)
		}
	}
}

func TestGroupsTakeTurnsWhenTimeRunsOut(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), log.Options{})
	p := must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
	for _, name := range []string{"a", "b", "c"} {
		check(t, must(s.Group(name)).Reset(p, 0))
	}
	h := statuspage.New(s, statuspage.Options{Now: racing()})
	for want := 2; want >= 0; want-- {
		if got := strings.Count(get(t, h, ""), "Not measured yet"); got != want {
			t.Errorf("%d groups are not measured, want %d", got, want)
		}
	}
}

func TestEveryListIsPagedAndComplete(t *testing.T) {
	t.Parallel()
	const n = 120
	s := inMemory(t)
	wide := must(s.EnsureTopic("wide", log.Config{Partitions: 3}))
	scheduler := must(schedule.Open(s, schedule.Options{}))
	failures := new(statuspage.Failures)
	for i := range 2000 {
		failures.Add("g", &consumer.HandlerError{Topic: "other", Offset: int64(i), Err: fmt.Errorf("error %d of many", i)})
	}
	for i := range n {
		name := fmt.Sprintf("item%03d", i)
		dead := must(s.EnsureTopic(name, log.Config{})).Partitions()[0]
		letter := log.Record{Key: []byte(name), Headers: []log.Header{{Key: consumer.HeaderTopic, Value: []byte("wide")}}}
		must(dead.Append(letter))
		check(t, scheduler.Add(schedule.Entry{ID: name, At: noon.Add(time.Duration(i) * time.Hour), Topic: "wide"}))

		p := wide.Partitions()[i/40]
		offset := must(p.Append(letter))
		claim := must(must(s.Group("g")).Claim(p))[0]
		check(t, claim.Commit(log.Progress{Retries: []log.RetryState{{Offset: offset, Attempts: 1, Due: noon}}}))
		claim.Release()
	}
	failures.Add("g", &consumer.HandlerError{Topic: "other", Err: errors.New("the newest")})
	h := statuspage.New(s, statuspage.Options{Now: stopped, Failures: failures})
	for _, query := range []string{"", "?page=failing", "?page=dead", "?page=letters&topic=wide", "?page=scheduled"} {
		pages := follow(t, h, query)
		items := matches(`>(item\d+)\s*<`, strings.Join(pages, ""))
		if different := slices.Compact(slices.Sorted(slices.Values(items))); len(pages) != 3 || len(items) != n || len(different) != n {
			t.Errorf("%q has %d pages with %d items, %d of them different", query, len(pages), len(items), len(different))
		}
	}
	wantText(t, get(t, h, "?page=failing"), "the newest", "error 1999 of", "error 1981 of")
	if items := matches(`>(item\d+)<`, get(t, h, "?name=m11")); len(items) != 10 {
		t.Errorf("the filter leaves %v", items)
	}
}

func TestTenThousandPartitions(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it takes seconds to make the partitions")
	}
	s := inMemory(t)
	last := must(s.EnsureTopic("wide", log.Config{Partitions: 10_000})).Partitions()[9999]
	must(last.Append(keyed("k", "the only one")))
	check(t, must(s.Group("g")).Reset(last, 0))
	h := statuspage.New(s, statuspage.Options{Now: stopped})
	for query, text := range map[string]string{
		"":                                 "wide 10,000 1 ",
		"?page=topic&topic=wide":           "1 to 50 of 10,000",
		"?page=group&group=g&from=9950":    "wide-9999 0 1 1",
		"?page=records&topic=wide":         "the only one",
		"?page=records&topic=wide&key=k":   "the only one",
		"?page=records&topic=wide&time=1h": "first in each partition",
		"?page=failing":                    "No record waits",
		"?page=dead":                       "None found",
	} {
		page := get(t, h, query)
		wantText(t, page, text)
		if len(page) > 20<<10 {
			t.Errorf("%q has %d bytes", query, len(page))
		}
	}
}

func TestTheStoresOwnTroubleShowsOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir, log.Options{})
	must(must(s.EnsureTopic("t", log.Config{Partitions: 3})).Append(log.Record{Value: make([]byte, 8<<20)}))
	check(t, s.Close())
	s = open(t, dir, log.Options{MaxBytes: 4 << 20, Logger: slog.New(slog.DiscardHandler)})
	if _, err := must(s.Topic("t")).Append(keyed("k", "v")); !errors.Is(err, log.ErrFull) {
		t.Fatalf("the append gave %v", err)
	}
	h := statuspage.New(s, statuspage.Options{})
	wantText(t, get(t, h, ""), "The store has trouble.", "t failing")
	wantText(t, get(t, h, "?page=failing"), "t-0 and 2 more:", "lower the retention")
}
